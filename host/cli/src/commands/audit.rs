//! `triggerfish audit`.

use anyhow::Result;
use serde_json::{Value, json};
use triggerfish_gate::{ApprovalOutcome, AuditEvent, AuditRecord, Audited};
use triggerfish_gateway::doctor::verify_audit;
use triggerfish_gateway::{Gateway, Owner};

use super::table;
use crate::args::AuditCommand;
use crate::console::Console;

pub async fn run(gateway: &Gateway, console: &Console, command: AuditCommand) -> Result<()> {
    match command {
        AuditCommand::Tail { count, search, session, before } => {
            let search = search.map(|text| text.trim().to_lowercase());
            let is_wanted = |record: &AuditRecord| {
                let is_in = |id: &String| {
                    record
                        .body
                        .session
                        .as_ref()
                        .is_some_and(|found| found.id.as_str().starts_with(id.trim()))
                };
                session.as_ref().is_none_or(is_in)
                    && search.as_ref().is_none_or(|text| words(record).contains(text))
            };
            let records = Owner::of(gateway)
                .await?
                .audit_tail(count, before.unwrap_or(u64::MAX), is_wanted)
                .await?;
            let none = if session.is_some() {
                "No record matches. --session takes an id, as `triggerfish session list` shows it."
            } else {
                "No record matches."
            };
            let text =
                table::headed(["#", "TIME", "SESSION", "EVENT", ""], records.iter().map(row), none);
            console.show(&records.iter().map(to_json).collect::<Vec<_>>(), &text).await
        }
        AuditCommand::Verify => {
            let (records, expired) = verify_audit(&gateway.gate).await?;
            let earlier = if expired > 0 {
                format!(", after {expired} that have expired")
            } else {
                String::new()
            };
            let text = format!("The audit log is intact: {records} records verified{earlier}.");
            console
                .show(&json!({ "intact": true, "records": records, "expired": expired }), &text)
                .await
        }
    }
}

/// What a search looks in, in lower case.
fn words(record: &AuditRecord) -> String {
    let session = record
        .body
        .session
        .iter()
        .map(|session| format!("{} {} {}", session.id, session.user, session.channel));
    row(record).into_iter().chain(session).collect::<Vec<_>>().join(" ").to_lowercase()
}

fn to_json(record: &AuditRecord) -> Value {
    let mut value = json!(record);
    if let Some(time) = value.get_mut("time") {
        *time = table::rfc_3339(record.time).into();
    }
    value
}

fn row(AuditRecord { sequence, time, body, .. }: &AuditRecord) -> [String; 5] {
    let Audited { session, event } = body;
    let (kind, what) = match event {
        AuditEvent::Hook { hook, subject, action, rule_id, detail, .. } => {
            let detail = detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
            let rule = rule_id.as_ref().map(|rule| format!(", by rule {rule}")).unwrap_or_default();
            (hook.name(), format!("{action} {subject}{detail}{rule}"))
        }
        AuditEvent::TaintRaised { to, source, .. } => {
            ("taint raised", format!("to {to}, by {source}"))
        }
        AuditEvent::SessionReset => ("session reset", String::new()),
        AuditEvent::SessionExpired => ("session expired", String::new()),
        AuditEvent::AuditExpired { records } => {
            ("audit expired", format!("the oldest {records} records"))
        }
        AuditEvent::Approval { subject, outcome } => match outcome {
            ApprovalOutcome::Approved => ("approved", subject.clone()),
            ApprovalOutcome::Standing => ("approved", format!("{subject}, by a standing approval")),
            ApprovalOutcome::Denied => ("denied", subject.clone()),
            ApprovalOutcome::Expired => ("approval expired", subject.clone()),
        },
        AuditEvent::GuestStopped { component, cause } => {
            ("guest stopped", format!("`{component}`, because {cause}"))
        }
        AuditEvent::AdapterStarted { component, grants, .. } if grants.is_empty() => {
            ("adapter started", format!("`{component}`"))
        }
        AuditEvent::AdapterStarted { component, grants, .. } => {
            ("adapter started", format!("`{component}`, with {}", grants.join("; ")))
        }
        AuditEvent::ToolFailed { tool } => ("tool failed", format!("`{tool}`")),
        AuditEvent::OwnerAction { action, subject } => ("owner", format!("{action} {subject}")),
    };
    let session = session.as_ref().map(|session| format!("{:.8}", session.id)).unwrap_or_default();
    [sequence.to_string(), table::local_time(*time), session, kind.to_owned(), what]
}
