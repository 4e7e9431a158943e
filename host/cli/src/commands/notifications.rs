//! `triggerfish notification`.

use anyhow::Result;
use serde_json::json;
use triggerfish_abilities::notifications::Draft;
use triggerfish_gateway::{Gateway, Owner, PendingNotification};
use triggerfish_policy::{Label, UserId};

use super::table;
use crate::args::NotificationCommand;
use crate::console::Console;

pub async fn run(gateway: &Gateway, console: &Console, command: NotificationCommand) -> Result<()> {
    match command {
        NotificationCommand::List { user } => {
            let user = user.unwrap_or_else(|| UserId::owner().to_string());
            let pending = Owner::of(gateway).await?.pending_notifications(&user).await?;
            let text = if pending.is_empty() {
                "Nothing is waiting.".to_owned()
            } else {
                pending.iter().map(describe).collect()
            };
            console.show(&pending, &text).await
        }
        NotificationCommand::Ack { id } => {
            gateway.abilities.notifications.acknowledge(&id).await?;
            console.show(&json!({ "acknowledged": id }), "Acknowledged.").await
        }
        NotificationCommand::Send { message, user, priority, level } => {
            let draft = Draft {
                user: UserId::new(user),
                from: None,
                message,
                priority,
                label: Label::trusted(level),
            };
            let id = gateway.abilities.notifications.deliver(draft).await?;
            console.show(&json!({ "id": id }), &format!("Queued as {id}.")).await
        }
    }
}

fn describe(
    PendingNotification { id, message, priority, created, level, .. }: &PendingNotification,
) -> String {
    let message = table::indented(&table::quoted(message.as_deref().unwrap_or(table::UNSHOWN)));
    format!("{id}  {}, {priority}, {level}\n{message}\n", table::on_the_clock(*created))
}
