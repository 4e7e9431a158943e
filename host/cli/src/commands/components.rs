//! `triggerfish component`.

use anyhow::Result;
use serde_json::json;
use triggerfish_gateway::{Listing, Review, Standing};

use super::{Held, table};
use crate::args::ComponentCommand;
use crate::console::Console;

pub async fn run(held: &Held, console: &Console, command: ComponentCommand) -> Result<()> {
    let (installation, gate) = (&held.installation, held.gate());
    match command {
        ComponentCommand::Add { path } => {
            let added = installation.add(gate, &path).await?;
            let (name, standing) = (&added.name, added.standing);
            let text = match standing {
                Standing::Untrusted => format!(
                    "Added `{name}`. It is UNTRUSTED, and none of its code runs until you classify it:\n  \
                     triggerfish component inspect {name}\n  triggerfish component classify {name} LEVEL"
                ),
                _ => format!(
                    "Added `{name}`. It is exactly what you marked {standing} before, and stays so."
                ),
            };
            console.show(&added, &text).await
        }
        ComponentCommand::List => {
            let components = installation.components().await;
            let heading = ["NAME", "KIND", "VERSION", "STATUS", "DESCRIPTION"];
            console.show(&components, &table::headed(heading, components.iter().map(row), "")).await
        }
        ComponentCommand::Inspect { name } => {
            let review = installation.review(&name).await?;
            console.show(&review, &describe(&review)).await
        }
        ComponentCommand::Classify { name, level } => {
            installation.set_standing(gate, &name, Standing::Classified(level)).await?;
            let review = installation.review(&name).await?;
            for warning in &review.warnings {
                console.note(&format!("warning: {warning}")).await;
            }
            let grants = section("It can use", &review.grants, "");
            console.show(&review.listing, &format!("`{name}` is classified {level}.{grants}")).await
        }
        ComponentCommand::Block { name } => {
            installation.set_standing(gate, &name, Standing::Blocked).await?;
            console
                .show(&installation.review(&name).await?.listing, &format!("`{name}` is blocked."))
                .await
        }
        ComponentCommand::Remove { name } => {
            installation.remove(gate, &name).await?;
            console.show(&json!({ "removed": name }), &format!("Removed `{name}`.")).await
        }
    }
}

fn row(listing: &Listing) -> [String; 5] {
    let status = match listing.standing {
        Standing::Classified(_) if listing.bundled => "bundled".to_owned(),
        standing => standing.to_string(),
    };
    [
        listing.name.to_string(),
        listing.kind.map(|kind| kind.to_string()).unwrap_or_default(),
        listing.version.clone().unwrap_or_default(),
        status,
        listing.description.clone(),
    ]
}

fn describe(review: &Review) -> String {
    let [name, kind, version, status, description] = row(&review.listing);
    let digest = review.listing.digest.as_deref().unwrap_or_default();
    [
        format!("{name} {version} ({kind}, {status}): {description}\n{digest}"),
        section("It can use only", &review.grants, "\nIt has no network and no files."),
        section("Tools", &review.tool_details, ""),
        section("Settings", &review.settings, ""),
        section("Warnings", &review.warnings, ""),
    ]
    .concat()
}

fn section(title: &str, lines: &[String], if_empty: &str) -> String {
    if lines.is_empty() {
        if_empty.to_owned()
    } else {
        format!("\n{title}:\n{}", table::indented(&lines.join("\n")))
    }
}
