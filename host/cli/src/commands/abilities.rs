//! `triggerfish skill`, `schedule`, `mcp` and `policy`.

use anyhow::{Context, Result};
use serde_json::json;
use triggerfish_abilities::schedules::{Job, NewJob};
use triggerfish_abilities::skills::Heading;
use triggerfish_channels::Outcome;
use triggerfish_gate::OwnerAction;
use triggerfish_gateway::{Gateway, Owner, Ruling, Supposition, dry_run};
use triggerfish_policy::{Action, Audience, Label, Trust};
use triggerfish_registry::Current;
use triggerfish_sandbox::quote_long_integers;

use super::table;
use crate::args::{CheckOptions, McpCommand, ScheduleCommand, SkillCommand};
use crate::console::Console;

/// The bundled template that `mcp add` makes plugins from.
const MCP: &str = "mcp";

pub async fn skill(gateway: &Gateway, console: &Console, command: SkillCommand) -> Result<()> {
    match command {
        SkillCommand::Store(skill) => {
            let heading = skill.heading.clone();
            gateway.abilities.skills.add(skill).await?;
            let text = format!(
                "Added `{}`. The agent can load it if the `skills` plugin is classified: \
                 `triggerfish component classify skills LEVEL`.",
                heading.name
            );
            console.show(&heading, &text).await
        }
        SkillCommand::Remove { name } => {
            gateway.abilities.skills.remove(&name).await?;
            console.show(&json!({ "removed": name }), "Removed.").await
        }
        SkillCommand::List => {
            let skills = gateway.abilities.skills.all().await?;
            let row = |Heading { name, description, label }: &Heading| {
                [name.to_string(), label.to_string(), description.clone()]
            };
            console
                .show(
                    &skills,
                    &table::headed(
                        ["NAME", "LEVEL", "DESCRIPTION"],
                        skills.iter().map(row),
                        "There are no skills.",
                    ),
                )
                .await
        }
    }
}

pub async fn schedule(
    gateway: &Gateway,
    console: &Console,
    command: ScheduleCommand,
) -> Result<()> {
    let schedules = &gateway.abilities.schedules;
    match command {
        ScheduleCommand::Add { when, prompt, user, level } => {
            let owner = Owner::of(gateway).await?;
            let (user, authority) = (owner.current.people().id_of(&user)?, owner.scope.recipient());
            let job = NewJob {
                user: user.clone(),
                when,
                prompt,
                label: Label::trusted(level),
                authority,
            };
            let job = schedules.add(job, Some(OwnerAction::AddJob(&user))).await?;
            let text = format!(
                "Added {}. It first runs at {}, if `triggerfish serve` is running.",
                job.id,
                table::in_zone(job.next_run, schedules.zone_of(&job))
            );
            console.show(&job, &text).await
        }
        ScheduleCommand::Run { id } => {
            schedules.bring_forward(&id).await?;
            console
                .show(
                    &json!({ "due": id }),
                    "It is due now, and runs if `triggerfish serve` is running.",
                )
                .await
        }
        ScheduleCommand::Remove { id } => {
            schedules.remove(&id).await?;
            console.show(&json!({ "removed": id }), "Removed.").await
        }
        ScheduleCommand::List => {
            let jobs = Owner::of(gateway).await?.jobs().await?;
            let row = |job: &Job| {
                [
                    job.id.clone(),
                    job.user.to_string(),
                    job.when.clone(),
                    table::in_zone(job.next_run, schedules.zone_of(job)),
                    job.label.to_string(),
                    job.prompt.clone(),
                ]
            };
            console
                .show(
                    &jobs,
                    &table::headed(
                        ["ID", "USER", "WHEN", "NEXT", "LEVEL", "PROMPT"],
                        jobs.iter().map(row),
                        "There are no jobs.",
                    ),
                )
                .await
        }
    }
}

pub async fn mcp(current: Current<'_>, console: &Console, command: McpCommand) -> Result<()> {
    let (name, url) = match &command {
        McpCommand::Add { name, url } => (name, Some(url.trim())),
        McpCommand::Refresh { name } => (name, None),
    };
    let (review, problem) = current.add_server(MCP, name, url).await?;
    if let Some(problem) = &problem {
        console.note(&format!("warning: {problem:#}")).await;
    }
    let (count, trust) = (review.listing.tools.len(), review.listing.trust);
    let next = match trust {
        Trust::Untrusted => format!(
            "\n  triggerfish component inspect {name}\n  triggerfish component classify {name} LEVEL{}",
            review.news()
        ),
        _ => String::new(),
    };
    console.show(&review, &format!("`{name}` has {count} tools, and is {trust}.{next}")).await
}

pub async fn check(gateway: &Gateway, console: &Console, options: CheckOptions) -> Result<Outcome> {
    let CheckOptions { tool, arguments, session, level, outside, user, channel, typed } = options;
    let arguments = serde_json::from_str(&quote_long_integers(&arguments))
        .context("the arguments are not valid JSON")?;
    let label = Label { level, outside_content: outside };
    let mut supposed =
        Supposition { tool, arguments, label, user, channel, audience: Audience::Direct, typed };
    if let Some(name) = session {
        let record = Owner::of(gateway).await?.session(&name).await?.record();
        (supposed.label, supposed.user) =
            (record.session.taint(), record.session.user().to_string());
        (supposed.channel, supposed.audience) =
            (record.key.channel.to_string(), record.key.audience);
    }
    let rulings = dry_run(gateway, supposed).await?;
    let row = |Ruling { hook, subject, action, rule_id, message }: &Ruling| {
        let why = match rule_id {
            Some(rule) if message.is_empty() => format!("by rule {rule}"),
            Some(rule) => format!("by rule {rule}: {message}"),
            None => "no rule applies".to_owned(),
        };
        [action.to_string(), hook.to_string(), format!("{subject}, {why}")]
    };
    console.show(&rulings, &table::aligned(rulings.iter().map(row))).await?;
    let goes_ahead = rulings.first().is_some_and(|call| call.action < Action::RequireApproval);
    Ok(if goes_ahead { Outcome::Clean } else { Outcome::Troubled })
}
