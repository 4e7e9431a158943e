//! Checks of a whole installation, each naming the fix for what it finds.

mod warnings;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use triggerfish_agent::Prompt;
use triggerfish_channels::{ChannelListing, ChannelState};
use triggerfish_gate::{Gate, Message, Part, Speaker};
use triggerfish_registry::{Installation, OpenError, Persona, Provider, ResolvedConfig};
use triggerfish_store::Verification;

use crate::{Gateway, Owner, http};
pub use warnings::{awaiting_review, warnings};

/// Long enough for a local server to load a large model from disk.
const PROBE_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
}

impl Finding {
    fn of(result: Result<String>) -> Finding {
        match result {
            Ok(message) => Finding { severity: Severity::Ok, message },
            Err(error) => Finding { severity: Severity::Problem, message: format!("{error:#}") },
        }
    }

    fn warning(message: String) -> Finding {
        Finding { severity: Severity::Warning, message }
    }
}

/// What can be checked while storage does not open.
pub fn check_closed(installation: &Installation, cause: &OpenError) -> Vec<Finding> {
    let problems = [anyhow!("{cause}")].into_iter().chain(problems_in_files(installation));
    problems.map(|problem| Finding::of(Err(problem))).collect()
}

pub async fn check(gateway: &Gateway) -> Result<Vec<Finding>> {
    let (installation, resolved) = (&gateway.installation, gateway.installation.resolved());
    let mut results = Vec::from_iter(problems_in_files(installation).into_iter().map(Err));
    if let Ok(storage) = &resolved.storage {
        let (name, source) = (&storage.package.manifest.name, installation.secrets.key_source());
        results.push(Ok(format!("storage `{name}` opens with the key in {source}")));
    }
    let audit = verify_audit(&gateway.gate).await;
    results.push(audit.map(|(records, _)| format!("the audit log's {records} records verify")));
    for provider in resolved.providers.iter() {
        let model = probe(gateway, provider).await;
        results.push(model.map(|model| format!("{} answers ({model})", provider.sink)));
    }
    for channel in &resolved.channels {
        let grants = installation.secrets.grants(&channel.configured).await;
        let finding = format!("channel `{}` may carry {}", channel.id, channel.level);
        results.push(grants.map(|_| finding));
    }
    results.extend(serving_problems(gateway, &resolved).await.into_iter().map(Err));
    let warnings = warnings(installation.current().await?).await.into_iter().map(Finding::warning);
    Ok(results.into_iter().map(Finding::of).chain(warnings).collect())
}

fn problems_in_files(installation: &Installation) -> Vec<anyhow::Error> {
    let personas = Persona::ALL.into_iter().filter_map(|one| one.read(installation.home()).err());
    installation.resolved().problems.iter().cloned().map(Into::into).chain(personas).collect()
}

/// What would keep a plugin, a channel or the metrics from working.
async fn serving_problems(gateway: &Gateway, resolved: &ResolvedConfig) -> Vec<anyhow::Error> {
    let Gateway { installation, channels, .. } = gateway;
    let mut problems = Vec::new();
    let mut packages = Vec::from_iter(resolved.tools.values().map(|tool| &tool.configured.package));
    packages.sort_by_key(|package| &package.digest);
    packages.dedup_by_key(|package| &package.digest);
    packages.extend(resolved.channels.iter().map(|setup| &setup.configured.package));
    for package in packages {
        problems.extend(installation.sandbox.validate(package, &drop).await.err().map(Into::into));
    }
    if let Some(token) = &resolved.config.metrics_token {
        problems.extend(installation.secrets.resolve(token).await.err());
    }
    if resolved.needs_to_listen() && !channels.is_serving() {
        problems.extend(http::bind(resolved.config.listen).err());
    }
    let listings = channels.statuses.listings(resolved).unwrap_or_default();
    for ChannelListing { name, status, .. } in listings {
        if let (ChannelState::Failed, Some(incident)) = (status.state, status.last_error) {
            problems.push(anyhow!("channel `{name}` is down: {}", incident.message));
        }
    }
    problems
}

/// Walks the whole audit log, and says how many records it checked and how many have expired.
pub async fn verify_audit(gate: &Gate) -> Result<(u64, u64)> {
    match gate.store().verify_log().await? {
        Verification::Intact { records, expired } => Ok((records, expired)),
        Verification::Broken { sequence, problem } => Err(anyhow!(
            "the audit log was tampered with or damaged: record {sequence} {problem}. Keep a \
                 copy of the storage as evidence"
        )),
    }
}

/// Has a model answer once, and returns its name.
pub async fn probe(gateway: &Gateway, provider: &Provider) -> Result<String> {
    let Provider { configured, sink, .. } = provider;
    let (guard, installation) = (Owner::of(gateway).await?.one_off_guard()?, &gateway.installation);
    let question = Part::Text("Reply with the one word: ready".to_owned());
    let messages = vec![Message::new(Speaker::User, question)];
    let prompt = Prompt { system: "You are terse.", messages, ..Prompt::default() };
    let ask = async {
        let grants = installation.secrets.grants(configured).await?;
        let prompt = guard.output("a test message", None, sink, prompt).without_waiting()?;
        let completion =
            installation.sandbox.complete(configured, grants, &guard, sink, prompt, None);
        let completion = tokio::time::timeout(PROBE_DEADLINE, completion).await;
        anyhow::Ok(completion.ok().context("it did not answer within two minutes")??.model)
    };
    ask.await.with_context(|| sink.to_string())
}
