//! Writes each answer to the request that asked for it.

use std::cell::RefCell;

use serde_json::json;
use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::text::Text;
use triggerfish_sdk::channel::{Choice, Outgoing, Purpose, Sender};

use crate::Webchat;
use crate::absent::Absentees;
use crate::exchange::Exchange;

thread_local! {
    static ABSENTEES: RefCell<Absentees> = RefCell::default();
}

impl Sender for Webchat {
    fn send(message: Outgoing) -> Result<(), Failure> {
        ABSENTEES.with_borrow_mut(|absentees| send(&message, absentees))
    }
}

fn send(message: &Outgoing, absentees: &mut Absentees) -> Result<(), Failure> {
    let visitor = &message.conversation;
    if message.purpose == Purpose::Idle {
        absentees.replace_stand_in(visitor, None);
        return Ok(());
    }
    let exchange = message.in_reply_to.as_deref().and_then(Exchange::from_message_id);
    let exchange = exchange
        .ok_or_else(|| Failure::other("a visitor can be sent only the answer to their message"))?;
    absentees.catch_up(visitor, &exchange);

    match message.purpose {
        Purpose::Done if exchange.is_catching_up => {
            absentees.replace_stand_in(visitor, Some(exchange));
        }
        Purpose::Done => exchange.finish(),
        // These are of no use later, so it does not matter if the page has gone.
        Purpose::Typing | Purpose::Activity => _ = exchange.write(r#"{"kind":"working"}"#),
        Purpose::Chunk => {
            let key = &message.idempotency_key;
            let chunk = json!({ "kind": "chunk", "key": key, "text": message.content });
            exchange.write(&chunk.to_string());
        }
        _ => {
            let event = whole(message);
            if !exchange.write(&event) {
                absentees.forward(visitor, event);
            }
        }
    }
    Ok(())
}

fn whole(message: &Outgoing) -> String {
    let kind = match message.purpose {
        Purpose::Reply | Purpose::Answer | Purpose::Approval => "reply",
        Purpose::Refusal | Purpose::Error => "problem",
        _ => "notice",
    };
    let offer = |Choice { title, command }: &Choice| json!({ "title": title, "command": command });
    let choices: Vec<_> = message.choices.iter().map(offer).collect();
    let html = Text::of(message).to_html();
    json!({ "kind": kind, "key": message.idempotency_key, "html": html, "choices": choices })
        .to_string()
}
