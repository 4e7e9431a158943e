//! The turn loop, and all that surrounds it: the home, its config, keys and components,
//! sessions, channels and approvals.
//!
//! Nothing here decides whether data may flow. It asks the gate, and sends with the permit
//! that it is given.

mod approvals;
mod backup;
mod calls;
mod channel;
mod cluster;
mod config;
mod connections;
mod desk;
mod doctor;
mod dry_run;
mod front;
mod gateway;
mod home;
mod import;
mod installation;
#[cfg_attr(not(feature = "keychain"), path = "no_keychain.rs")]
mod keychain;
mod monitoring;
mod new_channel;
mod notes;
mod notifications;
mod oauth;
mod origins;
mod owner_audit;
mod pairing;
mod persona;
mod providers;
mod records;
mod registry;
mod reload;
mod restore;
mod retention;
mod retry;
mod review;
mod schedules;
mod secrets;
mod servers;
mod sessions;
mod sign_ins;
mod skills;
mod standing;
mod storage;
mod terminal;
mod text;
mod turn;
mod usage;
mod users;
mod vault;
mod wiring;

pub use approvals::{Answer, PendingApproval};
pub use channel::ChannelListing;
pub use config::Config;
pub use connections::Connection;
pub use doctor::{Finding, Severity};
pub use dry_run::{Ruling, Supposition};
pub use gateway::{Gateway, Opening, StorageNotReady};
pub use home::{Home, HomeLock, runtime_folder};
pub use installation::Installation;
pub use new_channel::NewChannel;
pub use notifications::{Draft, PendingNotification};
pub use oauth::{OAuthClient, Tokens};
pub use origins::{Arrival, Origin};
pub use pairing::PAIRING_LASTS;
pub use providers::ProviderListing;
pub use registry::{Bundle, Standing};
pub use restore::{Restore, Restored};
pub use retention::Pruned;
pub use review::{Listing, Review};
pub use schedules::Job;
pub use secrets::grants_from_environment;
pub use skills::{Heading, SKILL_FILE, Skill};
pub use standing::StandingApproval;
pub use storage::{Migrated, StorageChoice};
pub use terminal::{DEFAULT_CONVERSATION, Outcome, ToolRequest};
pub use text::visible;
pub use usage::Tally;
pub use users::{DEFAULT_RATE, User};
