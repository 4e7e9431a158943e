//! `triggerfish session`.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use triggerfish_gate::{Datum, Message, Part, SessionRecord, Speaker};
use triggerfish_gateway::{Gateway, Owner};
use triggerfish_policy::{Label, TaintEvent};

use super::table;
use crate::args::SessionCommand;
use crate::console::Console;

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    session: Value,
    /// None if the terminal may not be sent them.
    messages: Option<Vec<Message>>,
    lineage: Vec<Datum>,
}

pub async fn run(gateway: &Gateway, console: &Console, command: SessionCommand) -> Result<()> {
    let owner = Owner::of(gateway).await?;
    match command {
        SessionCommand::List => {
            let records = owner.session_records().await?;
            let heading = ["ID", "CHANNEL", "NAME", "USER", "STARTED", "TAINT"];
            let text =
                table::headed(heading, records.iter().map(row), "There are no sessions yet.");
            console.show(&records.iter().map(to_json).collect::<Vec<_>>(), &text).await
        }
        SessionCommand::Show { session } => {
            // Read first, since showing the conversation sends it to the terminal.
            let live = owner.session(&session).await?;
            let record = live.record();
            let lineage = gateway.gate.lineage(record.session.id()).await?;
            let messages = owner.transcript(&live).await?;
            if let Err(refusal) = &messages {
                console.note(&refusal.to_string()).await;
            }
            let mut messages = messages.ok();
            // It is opaque, so no rule could have been applied to it.
            messages.iter_mut().flatten().for_each(|message| message.provider_data = None);
            let text = describe(&record, &lineage, messages.as_deref().unwrap_or_default());
            console.show(&Shown { session: to_json(&record), messages, lineage }, &text).await
        }
        SessionCommand::Reset { session } => {
            owner.reset_session(&session).await?;
            let text = "The session is PUBLIC again, and its conversation is gone.";
            console.show(&json!({ "reset": session }), text).await
        }
    }
}

fn row(SessionRecord { key, session, .. }: &SessionRecord) -> [String; 6] {
    [
        format!("{:.8}", session.id()),
        key.channel.to_string(),
        key.conversation.clone(),
        session.user().to_string(),
        table::local_time(session.created()),
        session.taint().to_string(),
    ]
}

fn to_json(SessionRecord { key, session, .. }: &SessionRecord) -> Value {
    let history = session.history().iter().map(|TaintEvent { time, from, to, reason, source }| {
        json!({ "time": table::rfc_3339(*time), "from": from, "to": to, "reason": reason, "source": source })
    });
    json!({
        "id": session.id(),
        "channel": key.channel,
        "conversation": key.conversation,
        "sender": key.sender,
        "audience": key.audience,
        "user": session.user(),
        "created": table::rfc_3339(session.created()),
        "taint": session.taint().level,
        "outside_content": session.taint().outside_content,
        "history": history.collect::<Vec<_>>(),
    })
}

fn describe(record: &SessionRecord, lineage: &[Datum], messages: &[Message]) -> String {
    let [_, channel, name, user, started, taint] = row(record);
    let id = record.session.id();
    let mut text = format!(
        "Session {id}: {name:?} on {channel}, with {user}, since {started}\nTaint: {taint}\n"
    );
    for TaintEvent { time, from, to, reason, source } in record.session.history() {
        text +=
            &format!("  {}  {from} to {to}, when it {reason} {source}\n", table::local_time(*time));
    }
    let weighty: Vec<_> = lineage.iter().filter(|datum| datum.label != Label::CLEAN).collect();
    if !weighty.is_empty() {
        text += "What it read above PUBLIC or from outside, and where it sent anything since:\n";
    }
    for Datum { time, source, label, went_to, .. } in weighty {
        let places = if went_to.is_empty() { "nowhere".to_owned() } else { went_to.join(", ") };
        text += &format!("  {}  {source}, {label}: {places}\n", table::on_the_clock(*time));
    }
    for message in messages {
        for part in &message.parts {
            let (who, what) = match part {
                Part::Text(words) if message.speaker == Speaker::User => (user.clone(), words),
                Part::Text(words) => ("agent".to_owned(), words),
                Part::ToolCall(call) => (format!("agent calls {:?}", call.name), &call.arguments),
                Part::ToolResult(result) => {
                    (if result.is_error { "error" } else { "result" }.to_owned(), &result.content)
                }
            };
            text += &format!("\n{who}:\n{}\n", table::indented(what));
        }
    }
    text
}
