//! Writing an installation, or its store alone, to one encrypted file.

mod import;
mod restore;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use triggerfish_gate::OwnerAction;
use triggerfish_store::{HomeFile, Progress};
use zeroize::Zeroizing;

use crate::Current;
use crate::home::layout::{HOME_FILES, SECRETS_FILE, is_part_of_installation};
pub use restore::{Restore, Restored};

impl Current<'_> {
    /// Writes the whole installation, and counts its records.
    pub async fn back_up(self, path: &Path, progress: Progress<'_>) -> Result<u64> {
        let home = self.home();
        // A backup without the config must not replace one that has it.
        self.written_config(None)?;
        let _unchanging = self.components().await;
        let content = self.vault().await?.export_secrets().await?;
        let read = |path: String| match fs::read(home.path().join(&path)) {
            Ok(content) => Ok(HomeFile { path, content }),
            Err(error) => Err(io::Error::other(format!("could not read {path}: {error}"))),
        };
        let files = home.files_under(&HOME_FILES)?.into_iter().map(read);
        let secrets = HomeFile { path: SECRETS_FILE.to_owned(), content };
        self.write_backup(path, Some(files.chain([Ok(secrets)])), progress).await
    }

    /// Writes the store alone, and counts its records.
    pub async fn export(self, path: &Path, progress: Progress<'_>) -> Result<u64> {
        self.write_backup(path, None::<std::iter::Empty<_>>, progress).await
    }

    /// It replaces an earlier backup only once it is complete.
    async fn write_backup(
        self,
        path: &Path,
        home: Option<impl Iterator<Item = io::Result<HomeFile>>>,
        progress: Progress<'_>,
    ) -> Result<u64> {
        self.ensure_no_cluster()?;
        let gate = self.gate()?;
        let could_not = || format!("could not write {}", path.display());
        let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let shown = path.display();
        if let Ok(found) = path.metadata() {
            let is_file = found.is_file();
            ensure!(is_file, "{shown} is not a backup, and was left alone; name another file");
            if found.len() > 0 {
                gate.store().ensure_supersedes(path, home.is_some()).await?;
            }
        }
        let (folder, own) = (path.parent().unwrap_or(path), self.home().path().canonicalize()?);
        let resolved = folder.canonicalize().with_context(could_not)?;
        let resolved = resolved.join(path.file_name().unwrap_or_default());
        let name =
            resolved.strip_prefix(own).ok().and_then(|within| within.iter().next()?.to_str());
        let is_reserved = name.is_some_and(is_part_of_installation);
        ensure!(!is_reserved, "{shown} is a place for the home's own files; name another");
        let file = tempfile::NamedTempFile::new_in(folder).with_context(could_not)?;
        gate.audit_owner(OwnerAction::Export).await?;
        let records =
            gate.store().export(file.as_file(), home.into_iter().flatten(), progress).await?;
        file.as_file().sync_all().with_context(could_not)?;
        file.persist(path).with_context(could_not)?;
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(could_not)?;
        Ok(records)
    }

    /// The storage key, for a person to keep.
    pub async fn recovery_key(self) -> Result<Zeroizing<String>> {
        self.gate()?.audit_owner(OwnerAction::ShowRecoveryKey).await?;
        Ok(self.vault().await?.key.to_text())
    }
}
