//! The turn loop, and all that surrounds it: the home, its config, keys and components,
//! sessions, channels and approvals.
//!
//! Nothing here decides whether data may flow. It asks the gate, and sends with the permit
//! that it is given.

mod approvals;
mod channel;
mod config;
mod doctor;
mod gateway;
mod home;
mod installation;
mod keychain;
mod records;
mod registry;
mod retry;
mod review;
mod sessions;
mod terminal;
mod text;
mod turn;
mod vault;
mod wiring;

pub use approvals::PendingApproval;
pub use config::Config;
pub use doctor::{Finding, Severity};
pub use gateway::{Gateway, StorageNotReady};
pub use home::{Home, HomeLock};
pub use installation::Installation;
pub use registry::Standing;
pub use review::{Listing, Review};
pub use terminal::{DEFAULT_CONVERSATION, Outcome, ToolRequest};
pub use text::visible;
