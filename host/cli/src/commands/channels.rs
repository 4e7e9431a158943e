//! `triggerfish channel`.

use anyhow::Result;
use serde_json::json;
use triggerfish_channels::{ChannelListing, PAIRING_LASTS};
use triggerfish_gateway::Gateway;

use super::table;
use crate::args::ChannelCommand;
use crate::console::Console;

pub async fn run(gateway: &Gateway, console: &Console, command: ChannelCommand) -> Result<()> {
    match command {
        ChannelCommand::List => {
            let channels = gateway.channels.statuses.listings(&gateway.installation.resolved())?;
            let heading = ["NAME", "COMPONENT", "LEVEL", "STATE", "URL", "LAST ERROR"];
            let text =
                table::headed(heading, channels.iter().map(row), "There is only the terminal.");
            console.show(&channels, &text).await
        }
        ChannelCommand::Configure(channel) => {
            let name = channel.name.clone();
            let pairing = if gateway.installation.current().await?.add_channel(channel).await? {
                format!(", and then `triggerfish channel pair {name}`")
            } else {
                String::new()
            };
            let text = format!(
                "Added [channels.{name}]. Next: `triggerfish serve`, unless it is running{pairing}."
            );
            console.show(&json!({ "added": name }), &text).await
        }
        ChannelCommand::Pair { name, user } => {
            let (code, seconds) =
                (gateway.channels.pair(&name, &user).await?, PAIRING_LASTS.as_secs());
            let command = format!("/pair {code}");
            let text = format!(
                "Within {} minutes, send this in a direct chat on `{name}`. Whoever does is `{user}` there.\n  {command}",
                seconds / 60
            );
            console
                .show(
                    &json!({ "code": code, "command": command, "expires_in_seconds": seconds }),
                    &text,
                )
                .await
        }
    }
}

fn row(
    ChannelListing { name, component, classification, status, url }: &ChannelListing,
) -> [String; 6] {
    let error = status
        .last_error
        .as_ref()
        .map(|error| format!("{}  {}", table::on_the_clock(error.time), error.message));
    [
        name.to_string(),
        component.to_string(),
        classification.to_string(),
        format!("{:?}", status.state).to_lowercase(),
        url.clone().unwrap_or_default(),
        error.unwrap_or_default(),
    ]
}
