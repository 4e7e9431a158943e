//! The one way out to the network.

mod address;
mod credential;
mod exit;
mod grant;
mod request;
mod scrub;

pub(crate) use address::Clients;
pub use address::is_local;
pub use credential::{Auth, Secret, SecretRef};
pub(crate) use exit::{Authority, Exit};
pub(crate) use grant::base_url;
pub use grant::{Grant, Method, Service};
