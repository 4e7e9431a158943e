//! A WebSocket client, over a connection that the host opens and encrypts.

use std::io::{self, Cursor, Read, Write};
use std::time::{Duration, Instant};

use serde_json::Value;
use tungstenite::client::client_with_config;
use tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tungstenite::{Error, HandshakeError, Message};
use url::Url;

use crate::network::Connection;
use crate::{Failure, FailureKind};

/// Many times the largest event that a chat platform sends, and a small part of a guest's memory.
const MESSAGE_BYTES: usize = 4 << 20;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(15);

pub enum Received {
    Text(String),
    /// The server closed the socket, with this code if it gave one.
    Closed(Option<u16>),
}

/// A socket is unusable after a failure or [`Received::Closed`]. Dropping it closes the connection
/// with no closing handshake.
pub struct WebSocket(tungstenite::WebSocket<Transport>);

impl WebSocket {
    /// Opens a `url` that the manifest's `service` returned. Its host must be one that `stream`
    /// allows, and the stream's port is used. It may be `ws://` only if the service is `http://`.
    ///
    /// Failures never include the URL, which often contains a ticket.
    pub fn open(stream: &str, service: &str, url: &str) -> Result<WebSocket, Failure> {
        let url = Url::parse(url).map_err(|error| broken(format!("bad URL: {error}")))?;
        let uses_tls = uses_tls(&url, &crate::service_url(service).unwrap_or_default())?;
        let mut connection = Connection::open_at(stream, url.host_str().unwrap_or_default())?;
        if uses_tls {
            connection.start_tls(&["http/1.1"])?;
        }

        let now = Instant::now();
        let transport = Transport {
            connection,
            unread: Cursor::default(),
            deadline: now + HANDSHAKE_PATIENCE,
            last_heard: now,
        };
        let config = WebSocketConfig::default()
            .max_message_size(Some(MESSAGE_BYTES))
            .max_frame_size(Some(MESSAGE_BYTES));
        match client_with_config(url.as_str(), transport, Some(config)) {
            Ok((socket, _)) => Ok(WebSocket(socket)),
            Err(HandshakeError::Interrupted(_)) => Err(broken("the handshake timed out")),
            Err(HandshakeError::Failure(error)) => Err(failure(error)),
        }
    }

    /// The next text message, or none on timeout, after which the socket is still usable. It
    /// answers pings while it waits, and skips binary messages.
    pub fn receive(&mut self, timeout: Duration) -> Result<Option<Received>, Failure> {
        self.0.get_mut().deadline = Instant::now() + timeout;
        loop {
            match self.0.read() {
                Ok(Message::Text(text)) => return Ok(Some(Received::Text(text.to_string()))),
                Ok(Message::Close(frame)) => {
                    // The server may disconnect without waiting for the close frame.
                    self.0.flush().ok();
                    return Ok(Some(Received::Closed(frame.map(|frame| frame.code.into()))));
                }
                Ok(_) => {}
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Ok(None);
                }
                Err(error) => return Err(failure(error)),
            }
        }
    }

    pub fn send(&mut self, message: &Value) -> Result<(), Failure> {
        self.0.send(Message::text(message.to_string())).map_err(failure)
    }

    /// How long it is since anything was received, pings included.
    pub fn silence(&self) -> Duration {
        self.0.get_ref().last_heard.elapsed()
    }

    /// Sends a close frame if possible, and does not wait for the reply.
    pub fn close(mut self, code: u16) {
        self.0.close(Some(CloseFrame { code: code.into(), reason: "".into() })).ok();
    }
}

fn uses_tls(url: &Url, service_url: &str) -> Result<bool, Failure> {
    match url.scheme() {
        "wss" => Ok(true),
        "ws" if service_url.starts_with("http://") => Ok(false),
        _ => Err(Failure::new(
            FailureKind::Misconfigured,
            "the service named a WebSocket that is not wss://. Check the API's address",
        )),
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Capacity(_) => broken(format!("a message was over {} MiB", MESSAGE_BYTES >> 20)),
        Error::Http(response) => broken(format!("the server answered {}", response.status())),
        Error::Io(error) => broken(error),
        Error::Protocol(error) => broken(error),
        // Other errors may include the URL, or received data.
        _ => broken("the server does not keep to the protocol"),
    }
}

fn broken(why: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("the WebSocket failed: {why}"))
}

/// Adapts a connection to a stream that returns `WouldBlock` after its deadline. The library
/// buffers a partial frame across that.
struct Transport {
    connection: Connection,
    unread: Cursor<Vec<u8>>,
    deadline: Instant,
    last_heard: Instant,
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let count @ 1.. = self.unread.read(buffer)? {
            return Ok(count);
        }
        let wait = self.deadline.checked_duration_since(Instant::now());
        let wait = wait.ok_or(io::ErrorKind::WouldBlock)?;
        let bytes = self.connection.read(wait).map_err(io_error)?;
        self.unread = Cursor::new(bytes.ok_or(io::ErrorKind::WouldBlock)?);
        self.last_heard = Instant::now();
        self.unread.read(buffer)
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.connection.write(bytes).map(|()| bytes.len()).map_err(io_error)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn io_error(failure: Failure) -> io::Error {
    io::Error::other(failure.message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unencrypted_service_may_name_an_unencrypted_socket() {
        for (socket, service, expected) in [
            ("wss://chat.example", "https://chat.example", Some(true)),
            ("wss://chat.example", "http://chat.example", Some(true)),
            ("ws://chat.example", "http://chat.example", Some(false)),
            ("ws://chat.example", "https://chat.example", None),
            ("ws://chat.example", "", None),
            ("http://chat.example", "http://chat.example", None),
        ] {
            assert_eq!(uses_tls(&socket.parse().unwrap(), service).ok(), expected, "{socket}");
        }
    }
}
