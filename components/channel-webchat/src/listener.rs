//! Serves the page, and takes its messages.

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use triggerfish_sdk::channel::route::{self, Request};
use triggerfish_sdk::channel::{ChannelStatus, Incoming, Listener, deliver};
use triggerfish_sdk::{Failure, FailureKind};

use crate::exchange::Exchange;
use crate::page::Page;
use crate::{MAX_MESSAGE_CHARACTERS, Webchat};

const ROUND_MS: u32 = 60_000;
const SECRET_BYTES: usize = 32;

thread_local! {
    static PAGE: RefCell<Option<Page>> = const { RefCell::new(None) };
}

#[derive(Deserialize)]
struct Posted {
    secret: String,
    text: String,
}

/// A status, and a message for the visitor.
struct Rejection(u16, &'static str);

impl Listener for Webchat {
    fn connect(_: Option<String>) -> Result<(), Failure> {
        PAGE.set(Some(Page::from_settings()?));
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        PAGE.with_borrow(|page| {
            let page = page.as_ref().ok_or_else(|| Failure::other("it is not connected"))?;
            for request in route::accept(ROUND_MS) {
                if let Err(Rejection(status, message)) = serve(page, &request) {
                    let body = json!({ "error": { "message": message } }).to_string();
                    let headers = [("content-type", "application/json")];
                    route::answer(&request.id, status, &headers, body.as_bytes());
                }
            }
            Ok(true)
        })
    }

    fn status() -> ChannelStatus {
        let connected = PAGE.with_borrow(Option::is_some);
        ChannelStatus { connected, channel_type: "webchat".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {}
}

fn serve(page: &Page, request: &Request) -> Result<(), Rejection> {
    match (request.method.as_str(), request.path.as_str()) {
        ("GET" | "HEAD", "" | "/") => page.serve(&request.id),
        ("POST", "/messages") => receive(request)?,
        _ => return Err(Rejection(404, "There is nothing here.")),
    }
    Ok(())
}

fn receive(request: &Request) -> Result<(), Rejection> {
    // Another site's page can post this type only after a preflight, and none is granted.
    let media_type = request.header("content-type").and_then(|value| value.split(';').next());
    if media_type != Some("application/json") {
        return Err(Rejection(415, "A message must be sent as application/json."));
    }
    let Posted { secret, text } = serde_json::from_slice(&request.body)
        .map_err(|_| Rejection(400, "A message must have `secret` and `text`."))?;
    let visitor =
        visitor_id(&secret).ok_or(Rejection(400, "`secret` must be 64 hexadecimal digits."))?;
    if text.chars().count() > MAX_MESSAGE_CHARACTERS {
        return Err(Rejection(413, "That message is too long. Send a shorter one."));
    }

    let exchange = Exchange::new(&request.id, text.trim().is_empty());
    let message =
        Incoming { id: exchange.message_id(), ..Incoming::direct(visitor.clone(), visitor, text) };
    deliver(&[message], None).map_err(|failure| match failure.kind {
        FailureKind::RateLimited => Rejection(429, "The chat is busy. Try again in a moment."),
        _ => Rejection(503, "The chat is out of order. Try again later."),
    })?;
    exchange.accept();
    Ok(())
}

/// A hash, so that an id seen in a list of sessions lets nobody pose as its visitor.
fn visitor_id(secret: &str) -> Option<String> {
    let mut bytes = [0; SECRET_BYTES];
    hex::decode_to_slice(secret, &mut bytes).ok()?;
    Some(format!("visitor-{}", hex::encode(Sha256::digest(bytes).get(..16)?)))
}
