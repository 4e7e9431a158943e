//! TCP connections that the host opens, for an adapter whose protocol is not HTTP.

use std::time::Duration;

use crate::bindings::shared::triggerfish::api::network;
use crate::{Failure, FailureKind};

pub use network::secret;

/// A TCP connection. Dropping it closes it. It is unusable after any failure.
pub struct Connection(network::Connection);

impl Connection {
    /// Connects to the address of `[streams.NAME]` in the manifest.
    pub fn open(name: &str) -> Result<Connection, Failure> {
        network::Connection::open(name).map(Connection)
    }

    /// Connects to `host`, which must be the stream's own host or one of its granted subdomains.
    pub fn open_at(name: &str, host: &str) -> Result<Connection, Failure> {
        network::Connection::open_at(name, host).map(Connection)
    }

    /// Upgrades the connection to TLS, offering `protocols` by ALPN. The host handles TLS, and
    /// verifies the server's certificate.
    pub fn start_tls(&mut self, protocols: &[&str]) -> Result<(), Failure> {
        self.0.start_tls(&protocols.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    /// The server's certificate, in DER, once TLS has started.
    pub fn certificate(&self) -> Option<Vec<u8>> {
        self.0.certificate()
    }

    /// Returns bytes as soon as any are available. An empty list is the end of the stream. None
    /// means that `timeout` elapsed, and the connection is still usable.
    pub fn read(&mut self, timeout: Duration) -> Result<Option<Vec<u8>>, Failure> {
        self.0.read(timeout.as_millis().try_into().unwrap_or(u32::MAX))
    }

    /// Reads part of an expected response, so a timeout and the end of the stream are both
    /// failures.
    pub fn read_answer(&mut self, timeout: Duration) -> Result<Vec<u8>, Failure> {
        let problem = match self.read(timeout)? {
            Some(bytes) if !bytes.is_empty() => return Ok(bytes),
            Some(_) => "the server closed the connection".to_owned(),
            None => format!("the server sent nothing for {} seconds", timeout.as_secs()),
        };
        Err(Failure::new(FailureKind::Unavailable, problem))
    }

    /// Sends all of `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.0.write(bytes)
    }
}
