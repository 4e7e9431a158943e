//! The webhook. Meta sends an event again until it is answered with 200.

use std::cell::RefCell;

use triggerfish_sdk::channel::route::{self, Request};
use triggerfish_sdk::channel::{ChannelStatus, Listener, deliver, report_undelivered};
use triggerfish_sdk::{Failure, settings};

use crate::events::Events;
use crate::verification::{challenge, is_signed, secret};
use crate::{Settings, WhatsApp};

const ROUND_MS: u32 = 60_000;
const PLAIN_TEXT: (&str, &str) = ("content-type", "text/plain; charset=utf-8");

thread_local! {
    static WEBHOOK: RefCell<Option<Webhook>> = const { RefCell::new(None) };
}

struct Webhook {
    phone_number_id: String,
    app_secret: String,
    verify_token: String,
}

impl Listener for WhatsApp {
    fn connect(_: Option<String>) -> Result<(), Failure> {
        WEBHOOK.set(Some(Webhook {
            phone_number_id: settings::<Settings>()?.phone_number_id,
            app_secret: secret("app_secret")?,
            verify_token: secret("verify_token")?,
        }));
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        WEBHOOK.with_borrow(|webhook| {
            let webhook = webhook.as_ref().ok_or_else(|| Failure::other("not connected"))?;
            let mut requests = route::accept(ROUND_MS);
            // Refusals come first, so that none waits for storage.
            requests.retain(|request| webhook.admit(request));
            // Every request is answered before any failure is reported.
            let outcomes: Vec<_> = requests.iter().map(|request| webhook.take(request)).collect();
            outcomes.into_iter().collect::<Result<(), _>>().map(|()| true)
        })
    }

    fn status() -> ChannelStatus {
        let connected = WEBHOOK.with_borrow(Option::is_some);
        ChannelStatus { connected, channel_type: "whatsapp".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {
        WEBHOOK.set(None);
    }
}

impl Webhook {
    /// Whether it holds events that Meta signed. Any other request is answered here.
    fn admit(&self, request: &Request) -> bool {
        match (request.method.as_str(), request.path.as_str()) {
            ("POST", "" | "/") if is_signed(request, &self.app_secret) => return true,
            ("POST", "" | "/") => answer(request, 401, "The signature is wrong."),
            ("GET", "" | "/") => match challenge(request, &self.verify_token) {
                Some(challenge) => answer(request, 200, &challenge),
                None => answer(request, 403, "The verify token is wrong."),
            },
            (_, "" | "/") => route::answer(&request.id, 405, &[("allow", "GET, POST")], &[]),
            _ => answer(request, 404, "There is nothing here."),
        }
        false
    }

    fn take(&self, request: &Request) -> Result<(), Failure> {
        let Ok(events) = Events::read(&request.body, &self.phone_number_id) else {
            answer(request, 400, "This is not a WhatsApp event.");
            return Ok(());
        };
        store(&events).inspect_err(|_| answer(request, 503, "Try again."))?;
        answer(request, 200, "");
        // The host shows the owner what a listener logs.
        events.problems.iter().for_each(|problem| eprintln!("{problem}"));
        Ok(())
    }
}

/// Failures are reported first, because a message from the person triggers a resend of what failed.
fn store(Events { messages, undelivered, .. }: &Events) -> Result<(), Failure> {
    for (conversation, key) in undelivered {
        report_undelivered(conversation, key.as_deref())?;
    }
    if messages.is_empty() { Ok(()) } else { deliver(messages, None) }
}

fn answer(request: &Request, status: u16, text: &str) {
    route::answer(&request.id, status, &[PLAIN_TEXT], text.as_bytes());
}
