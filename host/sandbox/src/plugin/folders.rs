//! The folders that the owner has mounted. A plugin is never given one, and asks for each file.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt};
use serde::Deserialize;
use triggerfish_gate::random_id;
use triggerfish_policy::{Label, Level, Sink, SinkKind};

use super::Call;
use crate::bindings::{Answer, folders};
use crate::instance::State;
use crate::{Device, Failure, FailureKind, Name, did_you_mean};

const READ_BYTES: u32 = 4 << 20;
const ENTRIES: usize = 10_000;
/// As many as Linux follows.
const LINKS: usize = 40;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub path: PathBuf,
    pub level: Level,
    #[serde(default)]
    pub writable: bool,
    /// Whether an outsider could have written any of its files.
    #[serde(default = "yes")]
    pub outside_content: bool,
}

fn yes() -> bool {
    true
}

fn failure(why: impl ToString) -> Failure {
    Failure::new(FailureKind::Other, why.to_string())
}

impl Call {
    fn readable(&self) -> impl Iterator<Item = (&Name, &Mount)> + Clone {
        self.mounts.iter().filter(|(_, mount)| mount.level.flows_to(self.guard.scope().ceiling()))
    }

    fn mount(&self, name: &str) -> Result<&Mount, Failure> {
        let found =
            self.readable().find(|(known, _)| known.as_str() == name).map(|(_, mount)| mount);
        found.ok_or_else(|| {
            failure(format!(
                "no folder of that name may be read here; {}",
                did_you_mean(name, self.readable().map(|(name, _)| name.as_str()))
            ))
        })
    }

    /// Raises the session first, since even that a file is missing is something read.
    async fn within<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(Dir) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let Mount { path, level, outside_content, .. } = self.mount(name)?.clone();
        let label = Label { level, outside_content };
        self.guard.read(&format!("folder `{name}`"), label).await.map_err(failure)?;
        let work = tokio::task::spawn_blocking(move || {
            work(Dir::open_ambient_dir(path, ambient_authority())?)
        });
        work.await.map_err(failure)?.map_err(failure)
    }

    async fn write(&self, name: &str, path: String, content: Vec<u8>) -> Result<(), Failure> {
        let mount = self.mount(name)?;
        if !mount.writable || !self.tool.effect {
            return Err(failure("that folder is read-only, or this tool has no effect"));
        }
        if self.guard.live().taint().outside_content && !mount.outside_content {
            return Err(failure(
                "this session has read outside content, and that folder is trusted to hold none",
            ));
        }
        let sink = Sink { kind: SinkKind::Folder, name: name.to_owned(), accepts: mount.level };
        let texts = vec![path, String::from_utf8_lossy(&content).into_owned()];
        let cleared = self
            .guard
            .output("a file", Some(&self.tool.name), &sink, texts.clone())
            .without_waiting()
            .map_err(failure)?;
        let allowed = cleared.commit().await.map_err(failure)?.into_inner();
        let content = if allowed.last() == texts.last() {
            content
        } else {
            allowed.last().cloned().unwrap_or_default().into()
        };
        let path = PathBuf::from(allowed.into_iter().next().unwrap_or_default());
        self.within(name, move |folder| replace(&folder, &path, &content)).await
    }
}

/// After a crash the file is either as it was or whole.
fn replace(folder: &Dir, path: &Path, content: &[u8]) -> io::Result<()> {
    let path = &behind_links(folder, path)?;
    let earlier = folder.metadata(path).ok();
    // Renaming over it would get round each of these.
    match &earlier {
        Some(found) if !found.is_file() => Err("that is not a regular file"),
        Some(found) if found.permissions().readonly() => Err("that file is read-only"),
        Some(found) if found.nlink() > 1 => Err("that file has hard links, which would be broken"),
        _ => Ok(()),
    }
    .map_err(io::Error::other)?;
    let parent = Path::new(".").join(path.parent().unwrap_or(path));
    folder.create_dir_all(&parent)?;
    let partial = parent.join(format!(".{}", random_id::<8>().map_err(io::Error::other)?));
    let mut file = folder.create(&partial)?;
    let written = earlier
        .map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()))
        .and_then(|()| file.write_all(content))
        .and_then(|()| file.sync_all())
        .and_then(|()| folder.rename(&partial, folder, path));
    written.inspect_err(|_| drop(folder.remove_file(&partial)))?;
    folder.open(parent)?.sync_all()
}

/// What `path` leads to, whether or not that exists. `folder` refuses any that leads out of it.
fn behind_links(folder: &Dir, path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..LINKS {
        if !folder.symlink_metadata(&path).is_ok_and(|found| found.is_symlink()) {
            return Ok(path);
        }
        path = path.parent().unwrap_or(&path).join(folder.read_link(&path)?);
    }
    Err(io::Error::other("that is a link that leads in a circle"))
}

impl folders::Host for State {
    async fn mounts(&mut self) -> wasmtime::Result<Vec<folders::Mount>> {
        let lower = |(name, mount): (&Name, &Mount)| folders::Mount {
            name: name.to_string(),
            level: mount.level.into(),
            writable: mount.writable,
            extras: Vec::new(),
        };
        Ok(self.granted(Device::Folders)?.readable().map(lower).collect())
    }

    async fn entries(&mut self, mount: String, path: String) -> Answer<Vec<folders::Entry>> {
        let list = move |folder: Dir| {
            let mut entries = BTreeMap::new();
            for entry in folder.read_dir(Path::new(".").join(path))? {
                let entry = entry?;
                let (name, metadata) =
                    (entry.file_name().to_string_lossy().into_owned(), entry.metadata()?);
                entries.insert(
                    name.clone(),
                    folders::Entry {
                        name,
                        is_folder: metadata.is_dir(),
                        bytes: metadata.len(),
                        extras: Vec::new(),
                    },
                );
                if entries.len() > ENTRIES {
                    entries.pop_last();
                }
            }
            Ok(entries.into_values().collect())
        };
        Ok(self.granted(Device::Folders)?.within(&mount, list).await)
    }

    async fn read(
        &mut self,
        mount: String,
        path: String,
        offset: u64,
        limit: u32,
    ) -> Answer<Vec<u8>> {
        let read = move |folder: Dir| {
            if !folder.metadata(&path)?.is_file() {
                return Err(io::Error::other("that is not a regular file"));
            }
            let (mut file, mut bytes) = (folder.open(path)?, Vec::new());
            file.seek(SeekFrom::Start(offset))?;
            file.take(limit.min(READ_BYTES).into()).read_to_end(&mut bytes).map(|_| bytes)
        };
        Ok(self.granted(Device::Folders)?.within(&mount, read).await)
    }

    async fn write(&mut self, mount: String, path: String, content: Vec<u8>) -> Answer<()> {
        Ok(self.granted(Device::Folders)?.write(&mount, path, content).await)
    }
}
