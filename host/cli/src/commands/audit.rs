//! `triggerfish audit`.

use anyhow::Result;
use serde_json::{Value, json};
use triggerfish_gate::{ApprovalOutcome, AuditEvent, AuditRecord};
use triggerfish_gateway::doctor::verify_audit;
use triggerfish_gateway::{Gateway, Owner};

use super::format::{self, cells, or_blank};
use crate::args::AuditCommand;
use crate::output::Output;

pub async fn run(gateway: &Gateway, command: AuditCommand) -> Result<Output> {
    let AuditCommand::Tail { count, search, session, before } = command else {
        return verify(gateway).await;
    };
    let search = search.map(|text| text.trim().to_lowercase());
    let is_wanted = |record: &AuditRecord| {
        let id = record.body.session.as_ref().map(|session| session.id.as_str());
        session.as_ref().is_none_or(|start| id.is_some_and(|id| id.starts_with(start.trim())))
            && search.as_ref().is_none_or(|text| searchable_text(record).contains(text))
    };
    let owner = Owner::of(gateway).await?;
    let records = owner.audit_tail(count, before.unwrap_or(u64::MAX), is_wanted).await?;
    let mut if_empty = "No record matches.".to_owned();
    if session.is_some() {
        if_empty += " --session takes an id, as `triggerfish session list` shows it.";
    }
    let heading = ["#", "TIME", "SESSION", "EVENT", ""];
    let text = format::table(heading, records.iter().map(row).collect(), &if_empty);
    Ok(Output::new(&Vec::from_iter(records.iter().map(to_json)), text))
}

async fn verify(gateway: &Gateway) -> Result<Output> {
    let (records, expired) = verify_audit(&gateway.gate).await?;
    let earlier = if expired > 0 { &format!(", after {expired} that have expired") } else { "" };
    let text = format!("The audit log is intact: {records} records verified{earlier}.");
    Ok(Output::new(&json!({ "intact": true, "records": records, "expired": expired }), text))
}

fn searchable_text(record: &AuditRecord) -> String {
    let mut words = row(record).to_vec();
    if let Some(session) = &record.body.session {
        words.extend(cells![session.id, session.user, session.channel]);
    }
    words.join(" ").to_lowercase()
}

fn to_json(record: &AuditRecord) -> Value {
    let mut value = json!(record);
    if let Some(time) = value.get_mut("time") {
        *time = format::rfc_3339(record.time).into();
    }
    value
}

fn row(AuditRecord { sequence, time, body, .. }: &AuditRecord) -> [String; 5] {
    let (kind, what) = match &body.event {
        AuditEvent::Hook { hook, subject, action, rule_id, detail, .. } => {
            let detail = detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
            let rule = rule_id.as_ref().map(|rule| format!(", by rule {rule}")).unwrap_or_default();
            (hook.name(), format!("{action} {subject}{detail}{rule}"))
        }
        AuditEvent::TaintRaised { to, source, .. } => {
            ("taint raised", format!("to {to}, by {source}"))
        }
        AuditEvent::SideSession { id, reason, tool } => {
            ("side session", format!("{id:.8}, for `{tool}`, because {reason}"))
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
        AuditEvent::AdapterStarted { component, grants, .. } => {
            let with = if grants.is_empty() { "" } else { ", with " };
            ("adapter started", format!("`{component}`{with}{}", grants.join("; ")))
        }
        AuditEvent::ToolFailed { tool } => ("tool failed", format!("`{tool}`")),
        AuditEvent::OwnerAction { action, subject } => ("owner", format!("{action} {subject}")),
    };
    let session = body.session.as_ref().map(|session| format!("{:.8}", session.id));
    cells![sequence, format::local_time(*time), or_blank(&session), kind, what]
}
