//! A page's open request. Its id is passed from the listener to the sender as the message id.

use triggerfish_sdk::channel::route;

#[derive(Clone)]
pub struct Exchange {
    request_id: String,
    /// The request had no text: the page lost an earlier response, and wants what it missed.
    pub is_catching_up: bool,
}

impl Exchange {
    pub fn new(request_id: &str, is_catching_up: bool) -> Exchange {
        Exchange { request_id: request_id.to_owned(), is_catching_up }
    }

    pub fn message_id(&self) -> String {
        format!("{}:{}", if self.is_catching_up { "catch-up" } else { "say" }, self.request_id)
    }

    pub fn from_message_id(id: &str) -> Option<Exchange> {
        id.split_once(':').map(|(kind, request_id)| Exchange::new(request_id, kind == "catch-up"))
    }

    /// Sends the headers, unless they were already sent.
    pub fn accept(&self) {
        let headers = [
            ("content-type", "application/x-ndjson"),
            ("cache-control", "no-store"),
            ("x-accel-buffering", "no"),
            ("x-content-type-options", "nosniff"),
        ];
        route::begin(&self.request_id, 200, &headers);
    }

    /// False if the page has disconnected.
    pub fn write(&self, event: &str) -> bool {
        self.accept();
        route::write(&self.request_id, format!("{event}\n").as_bytes())
    }

    pub fn finish(&self) {
        self.accept();
        route::finish(&self.request_id);
    }
}
