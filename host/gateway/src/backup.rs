//! Writing an installation, or its store alone, to one sealed file.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use triggerfish_gate::{HomeFile, Progress};
use zeroize::Zeroizing;

use crate::home::CONFIG_FILE;
use crate::owner_audit::{DEFERRED_FILE, audit_owner};
use crate::persona::Persona;
use crate::storage::HEAD_NOTE;
use crate::users::USERS_FILE;
use crate::vault::{KEY_FILE, NOTE_FILE, SECRETS_FILE};
use crate::{Gateway, standing};

/// What an installation has beside its store, its key and its secrets.
pub(crate) const HOME_FILES: [&str; 7] = [
    CONFIG_FILE,
    Persona::Private.file(),
    Persona::Public.file(),
    USERS_FILE,
    standing::FILE,
    "components",
    "signing.key",
];

/// Whether a name in the home is one of an installation's own.
pub(crate) fn is_part_of_installation(name: &str) -> bool {
    matches!(name, KEY_FILE | NOTE_FILE | SECRETS_FILE | DEFERRED_FILE | "storage" | "data")
        || HOME_FILES.contains(&name)
        || name.starts_with(HEAD_NOTE)
}

impl Gateway {
    /// Writes the whole installation, and counts its records.
    pub async fn back_up(&self, path: &Path, progress: Progress<'_>) -> Result<u64> {
        let (installation, home) = (&self.installation, self.installation.home());
        // One without its config would take the place of one with it.
        installation.written_config(None)?;
        let _unchanging = installation.registry.lock().await;
        let content = installation.open_vault().await?.export_secrets().await?;
        let read = |path: String| match fs::read(home.path().join(&path)) {
            Ok(content) => Ok(HomeFile { path, content }),
            Err(error) => Err(io::Error::other(format!("could not read {path}: {error}"))),
        };
        let files = home.files_under(&HOME_FILES)?.into_iter().map(read);
        let secrets = HomeFile { path: SECRETS_FILE.to_owned(), content };
        self.write_backup(path, Some(files.chain([Ok(secrets)])), progress).await
    }

    /// Writes the store alone, and counts its records.
    pub async fn export(&self, path: &Path, progress: Progress<'_>) -> Result<u64> {
        self.write_backup(path, None::<std::iter::Empty<_>>, progress).await
    }

    /// It takes the place of an earlier one only once it is whole.
    async fn write_backup(
        &self,
        path: &Path,
        home: Option<impl Iterator<Item = io::Result<HomeFile>>>,
        progress: Progress<'_>,
    ) -> Result<u64> {
        self.installation.ensure_no_cluster()?;
        let could_not = || format!("could not write {}", path.display());
        let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Ok(found) = path.metadata() {
            let file = path.display();
            ensure!(
                found.is_file(),
                "{file} is not a backup, and was left alone; name another file"
            );
            if found.len() > 0 {
                self.gate.ensure_supersedes(path, home.is_some()).await?;
            }
        }
        let (folder, own) =
            (path.parent().unwrap_or(path), self.installation.home().path().canonicalize()?);
        let place = folder
            .canonicalize()
            .with_context(could_not)?
            .join(path.file_name().unwrap_or_default());
        let name = place.strip_prefix(own).ok().and_then(|within| within.iter().next()?.to_str());
        ensure!(
            !name.is_some_and(is_part_of_installation),
            "{} is a place for the home's own files; name another",
            path.display()
        );
        let file = tempfile::NamedTempFile::new_in(folder).with_context(could_not)?;
        audit_owner(&self.gate, "exported", "a backup".to_owned()).await?;
        let records =
            self.gate.export(file.as_file(), home.into_iter().flatten(), progress).await?;
        file.as_file().sync_all().with_context(could_not)?;
        file.persist(path).with_context(could_not)?;
        File::open(folder).and_then(|folder| folder.sync_all()).with_context(could_not)?;
        Ok(records)
    }

    /// The storage key, for a person to keep.
    pub async fn recovery_key(&self) -> Result<Zeroizing<String>> {
        audit_owner(&self.gate, "was shown", "the recovery key".to_owned()).await?;
        Ok(self.installation.open_vault().await?.key.to_text())
    }
}
