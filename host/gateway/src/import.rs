//! Bringing a store back from a backup, without repeating what was done after that was made.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use triggerfish_gate::{
    Backup, Destination, MasterKey, Pass, Progress, Restoration, StoreError, now,
};
use triggerfish_policy::Timestamp;
use zeroize::Zeroizing;

use crate::owner_audit::audit_owner;
use crate::vault::{SECRETS_FILE, Vault};
use crate::{Gateway, Installation};

impl Installation {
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
        ensure!(
            !storage.package.manifest.ephemeral,
            "`{}` would forget it at once; name another storage in triggerfish.toml",
            storage.package.manifest.name
        );
        let (backup, key) = match self.vault.get() {
            None => check_with_recovery_key(file, ask).await?,
            Some(Vault { key, key_source, .. }) => match Backup::check(file, key).await {
                Err(StoreError::WrongKey) => bail!(
                    "{} was sealed with another key than this home's, in {key_source}. Import it \
                     into a new home (TRIGGERFISH_HOME) before anything else is done there",
                    file.display()
                ),
                checked => (checked?, key.clone()),
            },
        };
        // Kept before storage starts, so that a secret which storage needs is sealed with it.
        self.vault.get_or_try_init(|| Vault::keep(self.home(), key)).await?;
        let restored = self.import_records(&backup, overwrite, progress).await?;
        let gateway = Gateway::open(self.clone()).await?;
        let subject = format!("a backup of {} records", restored.records);
        audit_owner(&gateway.gate, "imported", subject).await?;
        Ok((gateway, restored))
    }

    pub(crate) async fn import_records(
        &self,
        backup: &Backup,
        overwrite: bool,
        progress: Progress<'_>,
    ) -> Result<Pass> {
        let storage = self.wiring().storage.clone()?;
        let restore = async {
            let mut has_home = true;
            for piece in backup.home()? {
                let path = piece?.path;
                // Secrets may be in the keychain.
                has_home &= path == SECRETS_FILE || self.home().path().join(path).exists();
            }
            let to = Destination { overwrite, ..self.start_storage(&storage).await? };
            anyhow::Ok(backup.restore(to, has_home, progress).await?)
        };
        let name = &storage.package.manifest.name;
        restore.await.with_context(|| format!("could not import into `{name}`"))
    }
}

pub(crate) async fn check_with_recovery_key(
    file: &Path,
    ask: impl FnOnce() -> Result<String>,
) -> Result<(Backup, MasterKey)> {
    File::open(file).with_context(|| format!("could not read {}", file.display()))?;
    let key =
        MasterKey::from_text(&Zeroizing::new(ask()?)).context("that is not a recovery key")?;
    match Backup::check(file, &key).await {
        Err(StoreError::WrongKey) => bail!(
            "{} was sealed with another key; give the recovery key of the home that it came from",
            file.display()
        ),
        checked => Ok((checked?, key)),
    }
}

impl Gateway {
    /// Marks all that the backup had waiting.
    pub(crate) async fn settle(&self, restoration: Restoration) -> Result<(), StoreError> {
        self.mark_inbox_restored().await?;
        self.mark_jobs_restored(restoration.time).await?;
        self.gate.note_settled(restoration).await
    }

    /// Whether a message that a platform took in the second `sent` may have been answered by the
    /// store that the backup was made from.
    pub(crate) fn is_before_restore(&self, sent: Timestamp) -> bool {
        // A time that has yet to come was noted under a wrong clock.
        self.restored.is_some_and(|time| sent.0.saturating_add(1000) <= time.0 && time <= now())
    }
}
