//! One Socket Mode connection.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::channel::websocket::{Received, WebSocket};
use triggerfish_sdk::{Failure, FailureKind};

use crate::api;

/// Slack pings several times within this, so a socket that is silent for as long is dead.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const NORMAL_CLOSURE: u16 = 1000;

pub enum News {
    Hello,
    /// Slack is about to close this socket, as it does every few hours.
    Expiring,
    Envelope(Envelope),
}

#[derive(Deserialize)]
pub struct Envelope {
    envelope_id: String,
    #[serde(default)]
    pub payload: Value,
}

pub struct Socket(WebSocket);

impl Socket {
    pub fn open() -> Result<Socket, Failure> {
        let mut socket = Socket(WebSocket::open("socket", api::CONNECTIONS, &api::socket_url()?)?);
        match socket.receive(MAX_SILENCE)? {
            Some(News::Hello) => Ok(socket),
            _ => Err(unavailable("Slack opened a socket, but sent no `hello`")),
        }
    }

    /// Waits no longer than it would take to tell that the socket is dead.
    pub fn next(&mut self) -> Result<Option<News>, Failure> {
        match self.receive(MAX_SILENCE.saturating_sub(self.0.silence()))? {
            None if self.0.silence() >= MAX_SILENCE => Err(unavailable("Slack stopped pinging")),
            news => Ok(news),
        }
    }

    /// None if nothing came, or nothing that is understood.
    pub fn receive(&mut self, timeout: Duration) -> Result<Option<News>, Failure> {
        let frame: Value = match self.0.receive(timeout)? {
            Some(Received::Text(text)) => serde_json::from_str(&text).unwrap_or_default(),
            Some(Received::Closed(_)) => return Err(unavailable("Slack closed the socket")),
            None => return Ok(None),
        };
        let field = |name| frame.get(name).and_then(Value::as_str).unwrap_or_default();
        match (field("type"), field("reason")) {
            ("hello", _) => Ok(Some(News::Hello)),
            ("disconnect", "warning" | "refresh_requested") => Ok(Some(News::Expiring)),
            ("disconnect", "link_disabled") => Err(Failure::new(
                FailureKind::Misconfigured,
                "Socket Mode is off. Turn it on in the Slack app's settings",
            )),
            ("disconnect", "too_many_websockets") => Err(unavailable(
                "the Slack app has ten sockets open. Stop whatever else uses `app_token`",
            )),
            ("disconnect", reason) => Err(unavailable(format!("Slack disconnected: {reason:.80}"))),
            _ => Ok(serde_json::from_value(frame).ok().map(News::Envelope)),
        }
    }

    /// Slack redelivers an event until it is acknowledged.
    pub fn acknowledge(&mut self, envelope: &Envelope) -> Result<(), Failure> {
        self.0.send(&json!({ "envelope_id": envelope.envelope_id }))
    }

    pub fn close(self) {
        self.0.close(NORMAL_CLOSURE);
    }
}

fn unavailable(message: impl ToString) -> Failure {
    Failure::new(FailureKind::Unavailable, message)
}
