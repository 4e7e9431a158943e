//! Making a home from a backup of a whole installation.
//!
//! It is built in a folder of its own, and replaces the home's contents only once it opens.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use triggerfish_gate::OwnerAction;
use triggerfish_store::{Backup, HomeFile, MasterKey, Progress, StoreError};

use super::import::check_with_recovery_key;
use crate::home::layout::{
    self, COMPONENTS, HOME_FILES, KEY_RECORD_FILE, SECRETS_FILE, STANDING_FILE, USERS_FILE,
};
use crate::vault::{Vault, is_key_in_environment};
use crate::{Bundle, Config, Home, HomeLock, Installation, Opening};

/// The new home's folder while it is built.
const PARTIAL: &str = "restore.partial";

pub struct Restore<'a> {
    pub lock: HomeLock,
    pub bundled: fn() -> Result<Bundle>,
    pub file: &'a Path,
    /// Whether a home that holds an installation may be replaced.
    pub overwrite: bool,
    pub progress: Progress<'a>,
}

#[derive(Serialize)]
pub struct Restored {
    /// None if the storage that the config names forgets everything, or holds this store already.
    pub records: Option<u64>,
    /// Where the files that the home held are now.
    pub set_aside: Option<PathBuf>,
}

impl Restore<'_> {
    /// `ask` is for the recovery key, unless the home's own key opens the backup.
    pub async fn run(self, ask: impl FnOnce() -> Result<String>) -> Result<Restored> {
        let (home, file) = (&self.lock.home, self.file.display());
        let (backup, key) = self.check(ask).await?;
        ensure!(
            backup.home()?.next().is_some(),
            "{file} holds storage alone; `triggerfish storage import` restores it"
        );
        if !self.overwrite {
            let doubt = match self.is_home_unused().await {
                Ok(is_unused) => (!is_unused).then(|| "is in use".to_owned()),
                Err(error) => Some(format!("does not open ({error:#})")),
            };
            if let Some(doubt) = doubt {
                bail!(
                    "this home {doubt}. Restore into a new one (TRIGGERFISH_HOME), or add \
                     --overwrite, which moves its files into a folder within it"
                );
            }
        }

        let staged = home.within(PARTIAL);
        fs::remove_dir_all(staged.path()).ok();
        let built = self.build(&staged, &backup, key).await;
        let restored = built.inspect_err(|_| _ = fs::remove_dir_all(staged.path()));
        let restored = restored.context("this home was left as it was")?;
        Ok(Restored { set_aside: layout::replace_with(home, &staged)?, ..restored })
    }

    async fn check(&self, ask: impl FnOnce() -> Result<String>) -> Result<(Backup, MasterKey)> {
        let home = &self.lock.home;
        // A folder with no key record uses the environment's key.
        let place = if is_key_in_environment() { home.within(PARTIAL) } else { home.clone() };
        if let Ok(Some(Vault { key, key_source, .. })) = Vault::find(&place).await {
            match Backup::check(self.file, &key).await {
                Err(StoreError::WrongKey) if is_key_in_environment() => bail!(
                    "{} was sealed with another key than the one in {key_source}; put the recovery \
                     key there",
                    self.file.display()
                ),
                Err(StoreError::WrongKey) => {}
                checked => return Ok((checked?, key)),
            }
        }
        check_with_recovery_key(self.file, ask).await
    }

    /// Whether it holds no more than `init` makes.
    async fn is_home_unused(&self) -> Result<bool> {
        let home = &self.lock.home;
        if !home.files_under(&[COMPONENTS, USERS_FILE, STANDING_FILE])?.is_empty() {
            return Ok(false);
        } else if !home.path().join(KEY_RECORD_FILE).exists() {
            return Ok(home.files_under(&["storage", "data"])?.is_empty());
        }
        let (config, bundled) = (Config::read(home, None)?, (self.bundled)()?);
        let installation = Installation::open(self.lock.clone(), config, bundled).await?;
        let is_unused = installation.open_storage(Opening::ToUse).await?.is_unused().await;
        installation.close_storage().await?;
        Ok(is_unused?)
    }

    async fn build(&self, staged: &Home, backup: &Backup, key: MasterKey) -> Result<Restored> {
        for piece in backup.home()? {
            unpack(staged, piece?)?;
        }
        for path in staged.files_under(&[HOME_FILES.as_slice(), &[SECRETS_FILE]].concat())? {
            let path = staged.path().join(path);
            let mut within = path.ancestors().take_while(|path| path.starts_with(staged.path()));
            within.try_for_each(|path| File::open(path)?.sync_all())?;
        }
        let vault = match Vault::find(staged).await? {
            Some(supplied) => supplied,
            None => Vault::keep(staged, key).await?,
        };
        vault.import_secrets().await?;

        let lock = staged.try_lock()?.context("another restore is running")?;
        let config = Config::read_storage(staged)?;
        let installation = Installation::open(lock, config, (self.bundled)()?).await?;
        let mut records = None;
        if !installation.resolved().storage.clone()?.package.manifest.ephemeral {
            match installation.import_records(backup, false, self.progress).await {
                Ok(copied) => records = Some(copied.records),
                // A database that outlived the machine is ahead of any backup of it.
                Err(error) if matches!(error.downcast_ref(), Some(StoreError::Occupied)) => {}
                Err(error) => return Err(error),
            }
        }
        installation.audit_and_close(OwnerAction::Restore).await?;
        Ok(Restored { records, set_aside: None })
    }
}

fn unpack(home: &Home, HomeFile { path, content }: HomeFile) -> Result<()> {
    let file = Path::new(&path);
    ensure!(
        file.components().all(|part| matches!(part, Component::Normal(_)))
            && HOME_FILES.iter().chain([&SECRETS_FILE]).any(|known| file.starts_with(known)),
        "the backup holds {path}, which this version has no place for; upgrade Triggerfish"
    );
    home.folder(file.parent().unwrap_or(file))?;
    let opened =
        OpenOptions::new().create(true).append(true).mode(0o600).open(home.path().join(file));
    let written = opened.and_then(|mut file| file.write_all(&content));
    written.with_context(|| format!("could not write {path}"))
}
