//! The one way out to the network.

mod address;
mod auth;
mod credential;
mod exit;
mod grant;
mod request;
mod scrub;
mod wire;

pub(crate) use address::Clients;
pub use address::is_local;
pub use auth::Auth;
pub use credential::{Secret, SecretRef, SecretSource};
pub(crate) use exit::{Authority, Exit, credential_handle};
pub(crate) use grant::base_url;
pub use grant::{Endpoint, Grant, Method, Service};
pub(crate) use request::Request;
pub(crate) use wire::explain;
