//! `triggerfish user`.

use std::sync::Arc;

use anyhow::Result;
use triggerfish_gateway::{Gateway, User};
use triggerfish_sandbox::Name;

use super::table;
use crate::args::UserCommand;
use crate::console::Console;

pub async fn run(gateway: &Arc<Gateway>, console: &Console, command: UserCommand) -> Result<()> {
    match command {
        UserCommand::Add { name, level, admin, rate } => {
            gateway.add_user(&name, level, admin, rate).await?
        }
        UserCommand::Unlink { name, channel } => gateway.unlink_user(&name, &channel).await?,
        UserCommand::Link { name, channel, id } => gateway.link_user(&name, &channel, &id).await?,
        UserCommand::Disable { name } => gateway.disable_user(&name).await?,
        UserCommand::List => {}
    }
    let users = gateway.users();
    let text = table::headed(
        ["NAME", "LEVEL", "ROLE", "RATE", "KNOWN AS"],
        users.iter().map(row),
        "There is only the owner.",
    );
    console.show(&users, &text).await
}

fn row((name, user): (&Name, &User)) -> [String; 5] {
    let role = match user {
        User { disabled: true, .. } => "disabled",
        User { admin: true, .. } => "admin",
        _ => "user",
    };
    let links: Vec<_> =
        user.links.iter().map(|(channel, id)| format!("{id} on {channel}")).collect();
    [
        name.to_string(),
        user.level.to_string(),
        role.to_owned(),
        format!("{}/min", user.rate),
        links.join(", "),
    ]
}
