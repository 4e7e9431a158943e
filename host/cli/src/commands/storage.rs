//! `triggerfish backup` and `storage`, but for `import`, which needs storage closed.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use tokio::sync::watch;
use triggerfish_gateway::Gateway;
use triggerfish_gateway::retention::Pruned;
use triggerfish_registry::{Current, Migrated};
use triggerfish_store::Pass;

use crate::args::StorageCommand;
use crate::console::Console;
use crate::progress;

pub async fn run(gateway: &Gateway, console: &Console, command: StorageCommand) -> Result<()> {
    let (sender, passes) = watch::channel(Pass::default());
    let report = |pass| _ = sender.send_replace(pass);
    let tell = |text: String| async move { console.note(&text).await };
    let current = gateway.installation.current().await?;
    match command {
        StorageCommand::Migrate(options) => {
            let to = options.destination();
            let migrating = current.migrate(
                (options.from.as_deref(), to.as_ref()),
                options.overwrite,
                console.next_input(),
                &report,
            );
            let migrated = progress::shown(passes, tell, migrating).await?;
            let Migrated { from, to, ephemeral, copied } = &migrated;
            if *ephemeral {
                console
                    .note(&format!("warning: `{to}` forgets it all when the gateway stops"))
                    .await;
            }
            let text = format!(
                "All {} records are in `{to}`, verified, and the config now names it. `{from}` still holds what it held.",
                copied.records
            );
            console.show(&migrated, &text).await
        }
        StorageCommand::Export { file } => {
            let records = progress::shown(passes, tell, current.export(&file, &report)).await?;
            let text = format!(
                "Wrote {records} records to {}. Restoring them takes the recovery key.\nThat is \
                 storage alone; `triggerfish backup` takes the config, secrets, users and components too.",
                file.display()
            );
            console.show(&json!({ "file": file, "records": records }), &text).await
        }
        StorageCommand::RecoveryKey => {
            let key = current.recovery_key().await?;
            console.show(&json!({ "recovery_key": *key }), &key).await
        }
        StorageCommand::Prune { trust_clock } => {
            let pruned @ Pruned { sessions, usage, audit, as_of } =
                triggerfish_gateway::retention::prune(gateway, trust_clock).await?;
            if let Some(time) = as_of {
                let day = time.strftime("%F");
                let warning = format!(
                    "warning: the clock has jumped since {day}, so ages were counted to that day. If \
                     the clock is right, add --trust-clock"
                );
                console.note(&warning).await;
            }
            let text = format!(
                "Dropped {sessions} sessions, {usage} records of usage and {audit} of the audit."
            );
            console.show(&pruned, &text).await
        }
    }
}

pub async fn back_up(current: Current<'_>, console: &Console, file: &Path) -> Result<()> {
    let (sender, passes) = watch::channel(Pass::default());
    let report = |pass| _ = sender.send_replace(pass);
    let tell = |text: String| async move { console.note(&text).await };
    let records = progress::shown(passes, tell, current.back_up(file, &report)).await?;
    let text = format!(
        "Wrote the config, secrets, users, personas, components and {records} records to {}.\n\
         `triggerfish restore` needs the recovery key, which `triggerfish storage recovery-key` shows.",
        file.display()
    );
    console.show(&json!({ "file": file, "records": records }), &text).await
}
