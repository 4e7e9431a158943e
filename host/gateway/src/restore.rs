//! Making a home from a backup of a whole installation.
//!
//! It is built in a folder of its own, and takes the place of what the home held only once it
//! opens. Whoever next takes the home's lock finishes a move that a crash cut short.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use triggerfish_gate::{Backup, HomeFile, MasterKey, Progress, StoreError};

use crate::backup::{HOME_FILES, is_part_of_installation};
use crate::import::check_with_recovery_key;
use crate::owner_audit::audit_owner;
use crate::users::USERS_FILE;
use crate::vault::{
    NOTE_FILE, SECRETS_FILE, Vault, is_key_in_environment, is_named_by_environment,
};
use crate::{Bundle, Config, Gateway, Home, HomeLock, Installation, standing};

/// The new home's folder, as it is built, once it is whole, and once the old files are out of its way.
const PARTIAL: &str = "restore.partial";
const READY: &str = "restore.ready";
const MOVING: &str = "restore.moving";
/// With a number after it, where the old files go.
const SET_ASIDE: &str = "before-restore";
/// The records that `init` and `doctor` leave in a store.
const ROUTINE: [&str; 4] = ["audit:", "config:", "meta:", "usage:"];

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
        rename(staged.path(), &home.path().join(READY))?;
        Ok(Restored { set_aside: put_in_place(home)?, ..restored })
    }

    async fn check(&self, ask: impl FnOnce() -> Result<String>) -> Result<(Backup, MasterKey)> {
        let home = &self.lock.home;
        // With no note of a key, a folder has the environment's.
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
        if !home.files_under(&["components", USERS_FILE, standing::FILE])?.is_empty() {
            return Ok(false);
        } else if !home.path().join(NOTE_FILE).exists() {
            return Ok(home.files_under(&["storage", "data"])?.is_empty());
        }
        let (config, bundled) = (Config::read(home, None)?, (self.bundled)()?);
        let gateway =
            Gateway::open(Installation::open(self.lock.clone(), config, bundled).await?).await?;
        let keys = gateway.gate.store().keys("").await;
        gateway.close().await?;
        Ok(keys?.iter().all(|key| ROUTINE.iter().any(|start| key.starts_with(start))))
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
        if !installation.wiring().storage.clone()?.package.manifest.ephemeral {
            match installation.import_records(backup, false, self.progress).await {
                Ok(copied) => records = Some(copied.records),
                // A database that outlived the machine is ahead of any backup of it.
                Err(error) if matches!(error.downcast_ref(), Some(StoreError::Occupied)) => {}
                Err(error) => return Err(error),
            }
        }
        let gateway = Gateway::open(installation).await?;
        audit_owner(&gateway.gate, "restored", "a backup of the installation".to_owned()).await?;
        gateway.close().await?;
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

/// Moves a restored home in, if one is waiting. Says where any files that it displaced went.
pub(crate) fn put_in_place(home: &Home) -> Result<Option<PathBuf>> {
    let (ready, moving) = (home.path().join(READY), home.path().join(MOVING));
    let mut set_aside = None;
    if ready.exists() {
        let mut folders = (1_u32..).map(|number| format!("{SET_ASIDE}.{number}"));
        let folder = folders.find(|name| !home.path().join(name).exists()).unwrap_or_default();
        for name in installation_in(home.path())? {
            let folder = set_aside.insert(home.folder(&folder)?);
            let (from, to) = (home.path().join(&name), folder.join(name));
            let behind_link = from.canonicalize().ok().filter(|_| from.is_symlink());
            rename(&from, &to)?;
            // A relative link leads elsewhere from there.
            if let Some(target) = behind_link {
                fs::remove_file(&to)?;
                std::os::unix::fs::symlink(target, to)?;
            }
        }
        rename(&ready, &moving)?;
    }
    if moving.exists() {
        for name in installation_in(&moving)? {
            rename(&moving.join(&name), &home.path().join(name))?;
        }
        fs::remove_dir_all(moving)?;
    }
    Ok(set_aside)
}

/// The names in `folder` that make up an installation.
fn installation_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_part =
            is_part_of_installation(&name) && !is_named_by_environment(&folder.join(&name));
        names.extend(is_part.then_some(name));
    }
    Ok(names)
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    let moved =
        fs::rename(from, to).and_then(|()| File::open(to.parent().unwrap_or(to))?.sync_all());
    moved.with_context(|| format!("could not move {} to {}", from.display(), to.display()))
}
