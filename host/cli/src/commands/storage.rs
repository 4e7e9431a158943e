//! `triggerfish storage`, but for `import`, which needs storage closed.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use tokio::sync::watch;
use triggerfish_gate::Pass;
use triggerfish_gateway::{Gateway, Migrated, Pruned};

use crate::args::StorageCommand;
use crate::console::Console;
use crate::progress;

pub async fn run(gateway: &Arc<Gateway>, console: &Console, command: StorageCommand) -> Result<()> {
    let (sender, passes) = watch::channel(Pass::default());
    let report = |pass| _ = sender.send_replace(pass);
    let tell = |text: String| async move { console.note(&text).await };
    match command {
        StorageCommand::Migrate(options) => {
            let to = options.destination();
            let migrating = gateway.migrate(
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
            let records = progress::shown(passes, tell, gateway.export(&file, &report)).await?;
            let text = format!(
                "Wrote {records} records to {}. Restoring them takes the recovery key.\nThe config, secrets, users and \
                 added components are files in the home, and are not in it.",
                file.display()
            );
            console.show(&json!({ "file": file, "records": records }), &text).await
        }
        StorageCommand::RecoveryKey => {
            let key = gateway.recovery_key().await?;
            console.show(&json!({ "recovery_key": *key }), &key).await
        }
        StorageCommand::Prune => {
            let pruned @ Pruned { sessions, usage, audit } = gateway.prune().await?;
            let text = format!(
                "Dropped {sessions} sessions, {usage} records of usage and {audit} of the audit."
            );
            console.show(&pruned, &text).await
        }
    }
}
