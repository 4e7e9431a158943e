//! Starting a backend, and moving a store to another.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::{Destination, Pass, Progress};
use triggerfish_sandbox::{Configured, Device, Name};

use crate::config::edit;
use crate::gateway::audit_storage;
use crate::home::replace;
use crate::owner_audit::audit_owner;
use crate::wiring::Parts;
use crate::{Config, Gateway, Installation, StorageNotReady};

/// In the home, with a storage component's name after it.
pub(crate) const HEAD_NOTE: &str = "audit-head.";
/// Ends the names of the files that going back to the storage that was left would take.
const EARLIER: &str = "before-migration";

/// A `[storage]` section, as the command line gives one.
#[derive(Clone, Serialize, Deserialize)]
pub struct StorageChoice {
    pub component: String,
    pub settings: Vec<(String, String)>,
}

#[derive(Serialize)]
pub struct Migrated {
    pub from: Name,
    pub to: Name,
    /// Whether the new storage forgets it all when the gateway stops.
    pub ephemeral: bool,
    #[serde(flatten)]
    pub copied: Pass,
}

impl Installation {
    pub(crate) async fn start_storage(&self, storage: &Arc<Configured>) -> Result<Destination> {
        let grants = self
            .adapter_grants(storage)
            .await
            .map_err(|error| StorageNotReady(format!("{error:#}")))?;
        let (home, manifest) = (self.home(), &storage.package.manifest);
        let folder = manifest.grants.iter().find_map(|device| match device {
            Device::Directory => Some(home.folder(format!("storage/{}", manifest.name))),
            Device::DataDirectory => Some(home.folder("data")),
            _ => None,
        });
        Ok(Destination {
            backend: Arc::new(self.sandbox.storage(
                storage.clone(),
                grants,
                folder.transpose()?,
            )?),
            head_note: (!manifest.ephemeral)
                .then(|| home.path().join(format!("{HEAD_NOTE}{}", manifest.name))),
            overwrite: false,
        })
    }
}

impl Gateway {
    /// Copies the store to `to`, or to what the config file now names, and goes on there.
    /// `from` must be the storage that is open. If `stop` comes first, nothing has changed here.
    pub async fn migrate(
        &self,
        (from, to): (Option<&str>, Option<&StorageChoice>),
        overwrite: bool,
        stop: impl Future,
        progress: Progress<'_>,
    ) -> Result<Migrated> {
        let (installation, _changing) = (&self.installation, self.reconfiguring.lock().await);
        installation.ensure_no_cluster()?;
        let (home, wiring) = (installation.home(), installation.wiring());
        let source = wiring.storage.clone()?;
        let name = &source.package.manifest.name;
        ensure!(
            from.is_none_or(|from| from == name.as_str()),
            "the gateway that is running uses `{name}`; stop it, or leave out --from"
        );

        let written = installation.written_config(to)?;
        let running = Config::parse(
            &home.config_file(),
            edit::storage_from(&written.text, &wiring.config.text)?,
        )?;
        let target =
            Parts { config: Arc::new(written), registry: &*installation.registry.lock().await }
                .storage()
                .map_err(|error| match to {
                    Some(_) => error.said_by("--to and --set"),
                    None => error,
                })?;
        let manifest = &target.package.manifest;
        // Whatever its settings, one with a folder would have the same files open twice.
        let is_same =
            target.is_like(&source) || (manifest.name == *name && !manifest.grants.is_empty());
        ensure!(
            !is_same,
            "the data is in `{name}` already; name another storage with --to, or the one that \
             holds the data with --from"
        );

        let destination = Destination { overwrite, ..installation.start_storage(&target).await? };
        let shared_note = destination.head_note.clone().filter(|_| manifest.name == *name);
        let migration = tokio::select! {
            migration = self.gate.migrate(destination, progress) => migration,
            _ = stop => bail!("stopped, with `{name}` still in use; the same command resumes"),
        };
        let migration = migration.with_context(|| {
            format!("could not copy `{name}`, which is still in use, to `{}`", manifest.name)
        })?;
        replace(&home.config_file().with_added_extension(EARLIER), wiring.config.text.as_bytes())?;
        if let Some(note) = shared_note {
            replace(&note.with_added_extension(EARLIER), &std::fs::read(&note)?)?;
        }
        home.write_config(&installation.written_config(to)?.text)?;
        let copied = migration.copied;
        migration.switch().await;
        installation.adopt(running).await;

        audit_owner(
            &self.gate,
            "migrated",
            format!("storage from `{name}` to `{}`", manifest.name),
        )
        .await?;
        audit_storage(&self.gate, &target).await?;
        Ok(Migrated {
            from: name.clone(),
            to: manifest.name.clone(),
            ephemeral: manifest.ephemeral,
            copied,
        })
    }
}
