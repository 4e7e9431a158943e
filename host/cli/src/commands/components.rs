//! `triggerfish component`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::mpsc;
use triggerfish_policy::Trust;
use triggerfish_registry::{Current, Listing, Review};

use super::table;
use crate::args::ComponentCommand;
use crate::console::Console;
use crate::sources;

const REMINDER: Duration = Duration::from_secs(5);

pub async fn run(
    current: Current<'_>,
    is_lasting: bool,
    console: &Console,
    command: ComponentCommand,
) -> Result<()> {
    match command {
        ComponentCommand::Add { source, fetching } => {
            let arrival = sources::read(source, fetching)?;
            let (report, steps) = reporter();
            let added =
                shown(console, steps, async move { current.add(arrival, &report).await }).await?;
            show_arrival(current, is_lasting, console, "Added", added).await
        }
        ComponentCommand::Update { name, source, fetching } => {
            current.components().await.find(&name, None)?;
            let source = source.with_context(|| {
                format!(
                    "`{name}` came with the program or was made here; say where its new version is"
                )
            })?;
            let (arrival, (report, steps), name) =
                (sources::read(source, fetching)?, reporter(), &name);
            match shown(console, steps, async move { current.update(name, arrival, &report).await })
                .await?
            {
                Some(updated) => {
                    show_arrival(current, is_lasting, console, "Updated", updated).await
                }
                None => {
                    console
                        .show(&current.review(name).await?, &format!("`{name}` is up to date."))
                        .await
                }
            }
        }
        ComponentCommand::Rollback { name } => {
            let (report, steps) = reporter();
            let review =
                shown(console, steps, async move { current.rollback(&name, &report).await })
                    .await?;
            let Listing { name, version, trust, .. } = &review.listing;
            let text = format!(
                "`{name}` is back at version {}, and is {trust}.{}",
                version.as_deref().unwrap_or_default(),
                review.reach()
            );
            console.show(&review, &text).await
        }
        ComponentCommand::List => {
            let components = Listing::of_all(&*current.components().await);
            let heading = ["NAME", "KIND", "VERSION", "STATUS", "DESCRIPTION"];
            console.show(&components, &table::headed(heading, components.iter().map(row), "")).await
        }
        ComponentCommand::Inspect { name } => {
            let review = current.review(&name).await?;
            console.show(&review, &review.to_string()).await
        }
        ComponentCommand::Classify { name, level, digest } => {
            let trust = Trust::Classified(level);
            current.set_trust(&name, trust, digest.as_deref().map(str::trim)).await?;
            let review = current.review(&name).await?;
            for warning in &review.warnings {
                console.note(&format!("warning: {warning}")).await;
            }
            console
                .show(
                    &review.listing,
                    &format!("`{name}` is classified {level}.{}", review.reach()),
                )
                .await
        }
        ComponentCommand::Block { name } => {
            current.set_trust(&name, Trust::Blocked, None).await?;
            console
                .show(&current.review(&name).await?.listing, &format!("`{name}` is blocked."))
                .await
        }
        ComponentCommand::Remove { name } => {
            current.remove(&name).await?;
            if let Err(problem) = current.check() {
                console
                    .note(&format!("warning: edit the config before the next start: {problem}"))
                    .await;
            }
            console.show(&json!({ "removed": name }), &format!("Removed `{name}`.")).await
        }
    }
}

fn row(listing: &Listing) -> [String; 5] {
    [
        listing.name.to_string(),
        listing.kind.map(|kind| kind.to_string()).unwrap_or_default(),
        listing.version.clone().unwrap_or_default(),
        listing.status(),
        listing.description.clone(),
    ]
}

async fn show_arrival(
    current: Current<'_>,
    is_lasting: bool,
    console: &Console,
    verb: &str,
    review: Review,
) -> Result<()> {
    let (name, trust) = (&review.listing.name, review.listing.trust);
    let text = match trust {
        Trust::Untrusted => format!(
            "{verb} `{name}`. It is UNTRUSTED, and none of its code runs until you classify it:\n  \
 triggerfish component inspect {name}\n  triggerfish component classify {name} LEVEL{}{}",
            review.provenance(),
            review.news()
        ),
        _ => {
            format!("{verb} `{name}`. It is exactly what you marked {trust} before, and stays so.")
        }
    };
    if trust == Trust::Untrusted && is_lasting && current.runs_earlier_version(name).await {
        console.note("Until then the gateway that is running keeps the last version.").await;
    }
    console.show(&review, &text).await
}

fn reporter() -> (impl Fn(String) + Sync, mpsc::UnboundedReceiver<String>) {
    let (report, steps) = mpsc::unbounded_channel();
    (move |step| drop(report.send(step)), steps)
}

/// Names each slow step of `work`, which owns the reporter, and repeats it while it lasts.
async fn shown<T>(
    console: &Console,
    mut steps: mpsc::UnboundedReceiver<String>,
    work: impl Future<Output = T>,
) -> T {
    let showing = async {
        let mut current = None;
        loop {
            match (tokio::time::timeout(REMINDER, steps.recv()).await, &current) {
                (Ok(None), _) => return,
                (Ok(Some(step)), _) => {
                    console.note(&format!("{step}...")).await;
                    current = Some((step, Instant::now()));
                }
                (Err(_), Some((step, since))) => {
                    console.note(&format!("{step}... {} s", since.elapsed().as_secs())).await
                }
                (Err(_), None) => {}
            }
        }
    };
    tokio::join!(work, showing).0
}
