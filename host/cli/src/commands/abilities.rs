//! `triggerfish skill`, `schedule`, `mcp` and `policy`.

use anyhow::{Context, Result};
use serde_json::json;
use triggerfish_gateway::{Gateway, Heading, Job, Outcome, Ruling, Standing, Supposition};
use triggerfish_policy::{Action, Audience, Label};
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
            gateway.add_skill(skill).await?;
            let text = format!(
                "Added `{}`. The agent can load it if the `skills` plugin is classified: \
                 `triggerfish component classify skills LEVEL`.",
                heading.name
            );
            console.show(&heading, &text).await
        }
        SkillCommand::Remove { name } => {
            gateway.remove_skill(&name).await?;
            console.show(&json!({ "removed": name }), "Removed.").await
        }
        SkillCommand::List => {
            let skills = gateway.skills().await?;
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
    match command {
        ScheduleCommand::Add { when, prompt, user, level } => {
            let job = gateway.schedule(&user, when, prompt, level).await?;
            let text = format!(
                "Added {}. It first runs at {}, if `triggerfish serve` is running.",
                job.id,
                table::in_zone(job.next_run, gateway.zone_of_job(&job))
            );
            console.show(&job, &text).await
        }
        ScheduleCommand::Run { id } => {
            gateway.bring_forward(&id).await?;
            console
                .show(
                    &json!({ "due": id }),
                    "It is due now, and runs if `triggerfish serve` is running.",
                )
                .await
        }
        ScheduleCommand::Remove { id } => {
            gateway.unschedule(&id).await?;
            console.show(&json!({ "removed": id }), "Removed.").await
        }
        ScheduleCommand::List => {
            let jobs = gateway.jobs().await?;
            let row = |job: &Job| {
                [
                    job.id.clone(),
                    job.user.to_string(),
                    job.when.clone(),
                    table::in_zone(job.next_run, gateway.zone_of_job(job)),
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

pub async fn mcp(gateway: &Gateway, console: &Console, command: McpCommand) -> Result<()> {
    let (name, url) = match &command {
        McpCommand::Add { name, url } => (name, Some(url.trim())),
        McpCommand::Refresh { name } => (name, None),
    };
    let (review, problem) = gateway.add_server(MCP, name, url).await?;
    if let Some(problem) = &problem {
        console.note(&format!("warning: {problem:#}")).await;
    }
    let (count, standing) = (review.listing.tools.len(), review.listing.standing);
    let next = match standing {
        Standing::Untrusted => format!(
            "\n  triggerfish component inspect {name}\n  triggerfish component classify {name} LEVEL{}",
            review.news()
        ),
        _ => String::new(),
    };
    console.show(&review, &format!("`{name}` has {count} tools, and is {standing}.{next}")).await
}

pub async fn check(gateway: &Gateway, console: &Console, options: CheckOptions) -> Result<Outcome> {
    let CheckOptions { tool, arguments, session, level, outside, user, channel, typed } = options;
    let arguments = serde_json::from_str(&quote_long_integers(&arguments))
        .context("the arguments are not valid JSON")?;
    let label = Label { level, outside_content: outside };
    let mut supposed =
        Supposition { tool, arguments, label, user, channel, audience: Audience::Direct, typed };
    if let Some(name) = session {
        let record = gateway.session_named(&name).await?;
        (supposed.label, supposed.user) =
            (record.session.taint(), record.session.user().to_string());
        (supposed.channel, supposed.audience) =
            (record.key.channel.to_string(), record.key.audience);
    }
    let rulings = gateway.dry_run(supposed)?;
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
