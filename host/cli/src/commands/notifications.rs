//! `triggerfish notification`.

use anyhow::Result;
use serde_json::json;
use triggerfish_abilities::notifications::Draft;
use triggerfish_gateway::{Gateway, Owner, PendingNotification};
use triggerfish_policy::{Label, UserId};

use super::format;
use crate::args::NotificationCommand;
use crate::output::Output;

pub async fn run(gateway: &Gateway, command: NotificationCommand) -> Result<Output> {
    Ok(match command {
        NotificationCommand::List { user } => {
            let user = user.unwrap_or_else(|| UserId::owner().to_string());
            format::pending(
                &Owner::of(gateway).await?.pending_notifications(&user).await?,
                describe,
            )
        }
        NotificationCommand::Ack { id } => {
            gateway.abilities.notifications.acknowledge(&id).await?;
            Output::new(&json!({ "acknowledged": id }), "Acknowledged.")
        }
        NotificationCommand::Send { message, user, priority, level } => {
            let (user, label) = (UserId::new(user), Label::trusted(level));
            let draft =
                Draft { user, from: None, message, priority, label, is_approval_notice: false };
            let id = gateway.abilities.notifications.deliver(draft).await?;
            Output::new(&json!({ "id": id }), format!("Queued as {id}."))
        }
    })
}

fn describe(notification: &PendingNotification) -> String {
    let PendingNotification { id, message, priority, created, level, .. } = notification;
    let message = format::indented(&format::quoted(message));
    format!("{id}  {}, {priority}, {level}\n{message}\n", format::in_system_zone(*created))
}
