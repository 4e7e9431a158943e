//! `triggerfish provider` and `triggerfish usage`.

use anyhow::{Context, Result};
use triggerfish_agent::Tally;
use triggerfish_gateway::Gateway;
use triggerfish_registry::{Current, ProviderListing};

use super::table;
use crate::args::{Grouping, ProviderCommand};
use crate::console::Console;

const NO_MODEL: &str = "no model is configured; run `triggerfish init`";

pub async fn provider(
    current: Current<'_>,
    console: &Console,
    command: ProviderCommand,
) -> Result<()> {
    let ProviderCommand::Default { name } = command else {
        let (providers, heading) = (
            current.resolved().provider_listings(),
            ["NAME", "COMPONENT", "MODEL", "UP TO", "CONTEXT", "ROLE"],
        );
        return console
            .show(&providers, &table::headed(heading, providers.iter().map(row), NO_MODEL))
            .await;
    };
    if let Some(name) = &name {
        current.set_default_provider(name).await?;
    }
    let default = current.resolved().provider_listings().into_iter().next().context(NO_MODEL)?;
    let text = match name {
        Some(name) => {
            format!("`{name}` now answers every session up to {}.", default.classification)
        }
        None => default.name.clone(),
    };
    console.show(&default, &text).await
}

fn row(provider: &ProviderListing) -> [String; 6] {
    let role = match (provider.default, provider.fallback) {
        (true, _) => "default",
        (false, true) => "fallback",
        (false, false) => "",
    };
    [
        provider.name.clone(),
        provider.component.to_string(),
        provider.model.clone().unwrap_or_default(),
        provider.classification.to_string(),
        provider.context_tokens.to_string(),
        role.to_owned(),
    ]
}

pub async fn usage(
    gateway: &Gateway,
    console: &Console,
    days: u16,
    by: Option<Grouping>,
) -> Result<()> {
    let report = gateway.agent.usage.report(days).await?;
    if report.total.requests == 0 {
        return console.show(&report, "No model was asked in that time.").await;
    }
    let mut rows = Vec::new();
    for (grouping, title, group) in [
        (Grouping::Day, "DAY", &report.by_day),
        (Grouping::Provider, "PROVIDER", &report.by_provider),
        (Grouping::User, "USER", &report.by_user),
        (Grouping::Session, "SESSION", &report.by_session),
    ] {
        if by.is_none_or(|by| by == grouping) {
            // The start of a session's id is enough for `session show`.
            let width = if grouping == Grouping::Session { 8 } else { 80 };
            rows.push([title, "REQUESTS", "INPUT", "CACHED", "OUTPUT"].map(str::to_owned));
            rows.extend(group.iter().map(|(name, tally)| counts(format!("{name:.width$}"), tally)));
            rows.push(Default::default());
        }
    }
    rows.push(counts("Total".to_owned(), &report.total));
    let mut text = table::aligned(rows);
    if let estimated @ 1.. = report.total.estimated_requests {
        text += &format!(
            "For {estimated} of the requests the service gave no count, and this is an estimate."
        );
    }
    console.show(&report, &text).await
}

fn counts(name: String, tally: &Tally) -> [String; 5] {
    let Tally { requests, input_tokens, cached_input_tokens, output_tokens, .. } = tally;
    [
        name,
        requests.to_string(),
        input_tokens.to_string(),
        cached_input_tokens.to_string(),
        output_tokens.to_string(),
    ]
}
