//! OpenAI's Chat Completions protocol, which most model servers also speak.
//!
//! [`body`] holds what they all accept. A provider adds what its own service calls the length
//! limit, and tells the [`ChatReader`] which reasoning that service wants back.

mod reply;
mod request;

pub use reply::ChatReader;
pub use request::body;

/// Its name, for [`Prompt::new`](super::Prompt::new).
pub const API: &str = "chat";

pub const PATH: &str = "chat/completions";
