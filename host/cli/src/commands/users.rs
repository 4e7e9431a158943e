//! `triggerfish user`.

use anyhow::Result;
use triggerfish_policy::{Name, User};
use triggerfish_registry::Current;

use super::table;
use crate::args::UserCommand;
use crate::console::Console;

pub async fn run(current: Current<'_>, console: &Console, command: UserCommand) -> Result<()> {
    match command {
        UserCommand::Add { name, level, admin, rate } => {
            current.add_user(&name, level, admin, rate).await?
        }
        UserCommand::Unlink { name, channel } => current.unlink_user(&name, &channel).await?,
        UserCommand::Link { name, channel, id } => current.link_user(&name, &channel, &id).await?,
        UserCommand::Disable { name } => current.disable_user(&name).await?,
        UserCommand::List => {}
    }
    let people = current.people();
    let users = people.users();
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
