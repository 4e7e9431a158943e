//! `triggerfish component`.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tokio::sync::mpsc;
use triggerfish_gateway::{Listing, Review, Standing};

use super::{Held, table};
use crate::args::ComponentCommand;
use crate::console::Console;

const REMINDER: Duration = Duration::from_secs(5);

pub async fn run(held: &Held, console: &Console, command: ComponentCommand) -> Result<()> {
    let (installation, gate) = (&held.installation, held.gate());
    match command {
        ComponentCommand::Add { path } => {
            let added = add(held, console, &path).await?;
            let (name, standing, news) =
                (&added.listing.name, added.listing.standing, added.news());
            let text = match standing {
                Standing::Untrusted => format!(
                    "Added `{name}`. It is UNTRUSTED, and none of its code runs until you classify it:\n  \
                     triggerfish component inspect {name}\n  triggerfish component classify {name} LEVEL{news}"
                ),
                _ => format!(
                    "Added `{name}`. It is exactly what you marked {standing} before, and stays so."
                ),
            };
            if standing == Standing::Untrusted
                && held.is_lasting
                && installation.runs_earlier_version(name).await
            {
                console
                    .note("Until then the gateway that is running keeps the last version.")
                    .await;
            }
            console.show(&added, &text).await
        }
        ComponentCommand::List => {
            let components = installation.components().await;
            let heading = ["NAME", "KIND", "VERSION", "STATUS", "DESCRIPTION"];
            console.show(&components, &table::headed(heading, components.iter().map(row), "")).await
        }
        ComponentCommand::Inspect { name } => {
            let review = installation.review(&name).await?;
            console.show(&review, &review.to_string()).await
        }
        ComponentCommand::Classify { name, level, digest } => {
            let standing = Standing::Classified(level);
            match digest {
                Some(digest) => {
                    installation
                        .set_standing_of_digest(gate, &name, standing, digest.trim())
                        .await?
                }
                None => installation.set_standing(gate, &name, standing).await?,
            }
            let review = installation.review(&name).await?;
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
            installation.set_standing(gate, &name, Standing::Blocked).await?;
            console
                .show(&installation.review(&name).await?.listing, &format!("`{name}` is blocked."))
                .await
        }
        ComponentCommand::Remove { name } => {
            installation.remove(gate, &name).await?;
            if let Err(problem) = installation.check() {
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

/// Names each slow step, and repeats it with the time so far while it lasts.
async fn add(held: &Held, console: &Console, path: &Path) -> Result<Review> {
    let (report, mut steps) = mpsc::unbounded_channel();
    let adding = async move {
        held.installation.add(held.gate(), path, &move |step| drop(report.send(step))).await
    };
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
    tokio::join!(adding, showing).0
}
