//! Starting a backend, and moving a store: to another backend, to a file, or back from one.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::{BACKUP_START, Backup, Destination, MasterKey, Pass, Progress, StoreError};
use triggerfish_sandbox::{Configured, Device, Name};
use zeroize::Zeroizing;

use crate::config::edit;
use crate::gateway::audit_storage;
use crate::home::replace;
use crate::installation::audit_owner;
use crate::vault::Vault;
use crate::wiring::Parts;
use crate::{Config, Gateway, Installation, StorageNotReady};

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
                .then(|| home.path().join(format!("audit-head.{}", manifest.name))),
            overwrite: false,
        })
    }

    /// Restores a backup into the configured storage, and opens it. `ask` is for the recovery
    /// key, which a home with no key of its own then keeps.
    pub async fn import(
        self: &Arc<Self>,
        file: &Path,
        overwrite: bool,
        ask: impl FnOnce() -> Result<String>,
        progress: Progress<'_>,
    ) -> Result<(Arc<Gateway>, Pass)> {
        self.ensure_no_cluster()?;
        let storage = self.wiring().storage.clone()?;
        let name = &storage.package.manifest.name;
        ensure!(
            !storage.package.manifest.ephemeral,
            "`{name}` would forget it at once; name another storage in triggerfish.toml"
        );
        File::open(file).with_context(|| format!("could not read {}", file.display()))?;
        let key = match self.vault.get() {
            Some(vault) => vault.key.clone(),
            None => MasterKey::from_text(&Zeroizing::new(ask()?))
                .context("that is not a recovery key")?,
        };
        let backup = match (Backup::check(file, &key).await, self.vault.get()) {
            (Err(StoreError::WrongKey), None) => bail!(
                "{} was sealed with another key; give the recovery key of the home that it came \
                 from",
                file.display()
            ),
            (Err(StoreError::WrongKey), Some(Vault { key_source, .. })) => bail!(
                "{} was sealed with another key than this home's, in {key_source}. Import it into \
                 a new home (TRIGGERFISH_HOME) before anything else is done there",
                file.display()
            ),
            (checked, _) => checked?,
        };
        // Kept before storage starts, so that a secret which storage needs is sealed with it.
        self.vault.get_or_try_init(|| Vault::keep(self.home(), key)).await?;
        let restore = async {
            let to = Destination { overwrite, ..self.start_storage(&storage).await? };
            anyhow::Ok(backup.restore(to, progress).await?)
        };
        let restored = restore.await.with_context(|| format!("could not import into `{name}`"))?;
        let gateway = Gateway::open(self.clone()).await?;
        audit_owner(
            Some(&gateway.gate),
            "imported",
            format!("a backup of {} records", restored.records),
        )
        .await?;
        Ok((gateway, restored))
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

        let written = Config::read(home, to)?;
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
        home.write_config(&Config::read(home, to)?.text)?;
        let copied = migration.copied;
        migration.switch().await;
        installation.adopt(running).await;

        audit_owner(
            Some(&self.gate),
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

    /// Writes a backup, in place of any earlier one once it is whole, and counts its records.
    pub async fn export(&self, path: &Path, progress: Progress<'_>) -> Result<u64> {
        self.installation.ensure_no_cluster()?;
        let could_not = || format!("could not write {}", path.display());
        if path.exists() {
            let mut start = Vec::new();
            let is_file = path.is_file()
                && File::open(path)?
                    .take(BACKUP_START.len() as u64)
                    .read_to_end(&mut start)
                    .is_ok();
            ensure!(
                is_file && BACKUP_START.starts_with(&start),
                "{} is not a backup, and was left alone; name another file",
                path.display()
            );
        }
        let folder = path.parent().unwrap_or(path);
        let file = tempfile::NamedTempFile::new_in(folder).with_context(could_not)?;
        audit_owner(Some(&self.gate), "exported", "a backup".to_owned()).await?;
        let records = self.gate.export(file.as_file(), progress).await?;
        file.as_file().sync_all().with_context(could_not)?;
        file.persist(path).with_context(could_not)?;
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(could_not)?;
        Ok(records)
    }

    /// The storage key, for a person to keep.
    pub async fn recovery_key(&self) -> Result<Zeroizing<String>> {
        audit_owner(Some(&self.gate), "was shown", "the recovery key".to_owned()).await?;
        Ok(self.installation.open_vault().await?.key.to_text())
    }
}
