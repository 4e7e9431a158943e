//! Restoring a store from a backup.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use triggerfish_gate::OwnerAction;
use triggerfish_store::{Backup, Destination, MasterKey, Pass, Progress, StoreError};
use zeroize::Zeroizing;

use crate::home::layout::SECRETS_FILE;
use crate::vault::Vault;
use crate::{Installation, Opening};

impl Installation {
    /// Restores a backup into the configured storage. `ask` is for the recovery
    /// key, which a home with no key of its own then keeps.
    pub async fn import(
        self: &Arc<Self>,
        file: &Path,
        overwrite: bool,
        ask: impl FnOnce() -> Result<String>,
        progress: Progress<'_>,
    ) -> Result<Pass> {
        self.ensure_no_cluster()?;
        let storage = self.resolved().storage.clone()?;
        ensure!(
            !storage.package.manifest.ephemeral,
            "`{}` would forget it at once; name another storage in triggerfish.toml",
            storage.package.manifest.name
        );
        let (backup, key) = match self.secrets.vault.get() {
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
        // Saved before storage starts, so that a secret which storage needs is encrypted with it.
        self.secrets.vault.get_or_try_init(|| Vault::keep(self.home(), key)).await?;
        let restored = self.import_records(&backup, overwrite, progress).await?;
        self.audit_and_close(OwnerAction::Import { records: restored.records }).await?;
        Ok(restored)
    }

    /// It fails unless the restored store opens.
    pub(super) async fn audit_and_close(self: &Arc<Self>, action: OwnerAction<'_>) -> Result<()> {
        self.open_storage(Opening::ToUse).await?.audit_owner(action).await?;
        Ok(self.close_storage().await?)
    }

    pub(super) async fn import_records(
        &self,
        backup: &Backup,
        overwrite: bool,
        progress: Progress<'_>,
    ) -> Result<Pass> {
        let storage = self.resolved().storage.clone()?;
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

pub(super) async fn check_with_recovery_key(
    file: &Path,
    ask: impl FnOnce() -> Result<String>,
) -> Result<(Backup, MasterKey)> {
    File::open(file).with_context(|| format!("could not read {}", file.display()))?;
    let text = Zeroizing::new(ask()?);
    let key = MasterKey::from_text(&text).context("that is not a recovery key")?;
    match Backup::check(file, &key).await {
        Err(StoreError::WrongKey) => bail!(
            "{} was sealed with another key; give the recovery key of the home that it came from",
            file.display()
        ),
        checked => Ok((checked?, key)),
    }
}
