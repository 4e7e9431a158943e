//! Lines and counted bytes, over a connection that the host opened.

use std::fmt::Display;
use std::time::Duration;

use triggerfish_sdk::network::Connection;
use triggerfish_sdk::{Failure, FailureKind};

/// The timeout for a response.
const PATIENCE: Duration = Duration::from_secs(30);
/// Room for a search that finds a hundred thousand mails.
const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Wire {
    /// The name of the stream, and of its setting.
    name: &'static str,
    connection: Connection,
    received: Vec<u8>,
}

impl Wire {
    pub fn open(name: &'static str) -> Result<Wire, Failure> {
        Ok(Wire { name, connection: Connection::open(name)?, received: Vec::new() })
    }

    pub fn start_tls(&mut self) -> Result<(), Failure> {
        // What came in the clear would otherwise be read as if it had been protected.
        if !self.received.is_empty() {
            return Err(self.fault("it sent more before TLS had started"));
        }
        self.connection.start_tls(&[]).map_err(|failure| self.with_tls_advice(failure))
    }

    /// Waits for a plaintext greeting, which a server that expects implicit TLS never sends.
    pub fn expect_greeting(&mut self) -> Result<(), Failure> {
        self.fill().map_err(|failure| self.with_tls_advice(failure))
    }

    pub fn lacks_starttls(&self) -> Failure {
        let advice = format!(
            "the {} server does not offer STARTTLS, and the password is never sent without TLS. \
             Give `{}` a port that has it",
            self.protocol(),
            self.name
        );
        Failure::new(FailureKind::Misconfigured, advice)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.connection.write(bytes)
    }

    pub fn write_line(&mut self, line: &str) -> Result<(), Failure> {
        self.write(format!("{line}\r\n").as_bytes())
    }

    /// With its line break.
    pub fn read_line(&mut self) -> Result<Vec<u8>, Failure> {
        loop {
            if let Some(end) = self.received.iter().position(|byte| *byte == b'\n') {
                return self.read_exactly(end + 1);
            }
            if self.received.len() > MAX_LINE_BYTES {
                return Err(self.fault("it sent a line that is too long"));
            }
            self.fill()?;
        }
    }

    pub fn read_exactly(&mut self, length: usize) -> Result<Vec<u8>, Failure> {
        while self.received.len() < length {
            self.fill()?;
        }
        Ok(self.received.drain(..length).collect())
    }

    /// Whether the server sends data, or disconnects, within `timeout`.
    pub fn stirs_within(&mut self, timeout: Duration) -> Result<bool, Failure> {
        if !self.received.is_empty() {
            return Ok(true);
        }
        Ok(self.connection.read(timeout)?.map(|bytes| self.received = bytes).is_some())
    }

    /// A transient failure, which reconnecting may fix.
    pub fn fault(&self, cause: impl Display) -> Failure {
        Failure::new(FailureKind::Unavailable, format!("{} failed: {cause}", self.protocol()))
    }

    fn fill(&mut self) -> Result<(), Failure> {
        let bytes = self.connection.read_answer(PATIENCE);
        self.received.extend(bytes.map_err(|failure| self.fault(failure.message))?);
        Ok(())
    }

    fn with_tls_advice(&self, failure: Failure) -> Failure {
        let message =
            format!("{}. Check also that `{}_starttls` suits the port", failure.message, self.name);
        Failure { message, ..failure }
    }

    fn protocol(&self) -> String {
        self.name.to_uppercase()
    }
}
