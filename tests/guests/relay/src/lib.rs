//! A channel whose platform is a test's HTTP server. Asking for the messages after a cursor
//! acknowledges those before it.

use std::cell::Cell;

use serde::Deserialize;
use serde_json::json;
use triggerfish_sdk::channel::{
    Audience, ChannelStatus, Incoming, Listener, Outgoing, Sender, deliver, terminal,
};
use triggerfish_sdk::http::{Method, Request};
use triggerfish_sdk::{Attachment, Failure};

thread_local! {
    static CURSOR: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Posted {
    id: String,
    from: String,
    text: String,
    group: bool,
    forwarded: bool,
    photo: bool,
    sent_at: Option<i64>,
}

struct Relay;

impl Listener for Relay {
    fn connect(state: Option<String>) -> Result<(), Failure> {
        CURSOR.set(state.and_then(|state| state.parse().ok()).unwrap_or_default());
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        let answer =
            Request::to_service(Method::GET, "platform", &format!("after/{}", CURSOR.get()))?
                .send()?
                .text()?;
        if answer == "use the terminal" {
            terminal::write(terminal::Output::Results, "a remote channel wrote this");
        }
        let posted: Vec<Posted> = serde_json::from_str(&answer).map_err(Failure::other)?;
        let cursor = CURSOR.get() + posted.len();
        let incoming = |Posted { id, from, text, group, forwarded, photo, sent_at }| Incoming {
            id,
            attachments: photo
                .then(|| Attachment { name: None, media_type: "image/png".to_owned(), data: None })
                .into_iter()
                .collect(),
            audience: if group { Audience::Group } else { Audience::Direct },
            quotes_others: forwarded,
            ..Incoming::direct("room".to_owned(), from, text).sent_at(sent_at)
        };
        if !posted.is_empty() {
            deliver(
                &posted.into_iter().map(incoming).collect::<Vec<_>>(),
                Some(&cursor.to_string()),
            )?;
        }
        CURSOR.set(cursor);
        Ok(true)
    }

    fn status() -> ChannelStatus {
        ChannelStatus { connected: true, channel_type: "relay".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {}
}

impl Sender for Relay {
    fn send(message: Outgoing) -> Result<(), Failure> {
        let body = json!({
            "purpose": format!("{:?}", message.purpose).trim_start_matches("Purpose::"),
            "text": message.content,
            "key": message.idempotency_key,
            "in_reply_to": message.in_reply_to,
            "choices": message.choices.iter().map(|choice| &choice.command).collect::<Vec<_>>(),
        });
        let response = Request::to_service(Method::POST, "platform", "send")?.json(&body).send()?;
        if response.status.is_success() {
            Ok(())
        } else {
            Err(triggerfish_sdk::llm::failure_of(response))
        }
    }
}

triggerfish_sdk::export_channel!(Relay);
