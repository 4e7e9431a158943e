//! Responding to HTTP requests, for a channel with a `[route]` in its manifest.

pub use crate::channel_world::triggerfish::api::route::{Request, accept, finish, respond, write};

impl Request {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    /// A decoded field of the query.
    pub fn field(&self, name: &str) -> Option<String> {
        let mut fields = url::form_urlencoded::parse(self.query.as_bytes());
        fields.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
    }
}

/// Starts a response. False if it has already started, or the caller has disconnected.
pub fn begin(id: &str, status: u16, headers: &[(&str, &str)]) -> bool {
    let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    respond(id, status, &headers.collect::<Vec<_>>())
}

/// Sends a complete response.
pub fn answer(id: &str, status: u16, headers: &[(&str, &str)], body: &[u8]) {
    if begin(id, status, headers) {
        write(id, body);
    }
    finish(id);
}
