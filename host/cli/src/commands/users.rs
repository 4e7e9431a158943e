//! `triggerfish user`.

use anyhow::Result;
use triggerfish_policy::{Name, User};
use triggerfish_registry::Current;

use super::format::{self, cells};
use crate::args::UserCommand;
use crate::output::Output;

pub async fn run(current: Current<'_>, command: UserCommand) -> Result<Output> {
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
    let heading = ["NAME", "LEVEL", "ROLE", "RATE", "KNOWN AS"];
    let rows = people.users().iter().map(row).collect();
    Ok(Output::new(people.users(), format::table(heading, rows, "There is only the owner.")))
}

fn row((name, user): (&Name, &User)) -> [String; 5] {
    let role = match user {
        User { disabled: true, .. } => "disabled",
        User { admin: true, .. } => "admin",
        _ => "user",
    };
    let links = Vec::from_iter(user.links.iter().map(|(channel, id)| format!("{id} on {channel}")));
    cells![name, user.level, role, format!("{}/min", user.rate), links.join(", ")]
}
