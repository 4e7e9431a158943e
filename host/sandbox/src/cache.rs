//! Compiled code, kept so that a component is compiled once.
//!
//! An entry is native code. The folder is as trusted as the binary, and only its owner
//! may write to it; the checksum guards against damage, not against that owner.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
    engine: Engine,
}

impl Cache {
    pub(crate) fn new(folder: PathBuf, engine: Engine) -> Cache {
        Cache { folder, engine }
    }

    /// None if there is no sound entry, in which case the caller compiles.
    pub(crate) fn get(&self, code_hash: &[u8; 32]) -> Option<Component> {
        if !is_private(&self.folder) {
            return None;
        }
        let entry = std::fs::read(self.path(code_hash)).ok()?;
        let (compiled, checksum) = entry.split_last_chunk::<32>()?;
        if blake3::keyed_hash(code_hash, compiled) != *checksum {
            return None;
        }
        // SAFETY: these are the bytes that `put` got from `Component::serialize`: they come
        // from a folder that only this user can write to, and their checksum holds.
        #[expect(unsafe_code, reason = "loading native code is what the cache is for")]
        unsafe { Component::deserialize(&self.engine, compiled) }.ok()
    }

    /// A cache that cannot be written only makes the next start slower.
    pub(crate) fn put(&self, code_hash: &[u8; 32], component: &Component) {
        let write = || -> wasmtime::Result<()> {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let compiled = component.serialize()?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&compiled)?;
            file.write_all(blake3::keyed_hash(code_hash, &compiled).as_bytes())?;
            file.persist(self.path(code_hash))?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!("could not keep compiled code in {}: {error}", self.folder.display());
        }
    }

    fn path(&self, code_hash: &[u8; 32]) -> PathBuf {
        let mut compiler = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut compiler);
        self.folder.join(format!("{}-{:016x}.cwasm", hex::encode(code_hash), compiler.finish()))
    }
}

fn is_private(folder: &Path) -> bool {
    let me = rustix::process::geteuid().as_raw();
    folder.metadata().is_ok_and(|folder| folder.uid() == me && folder.mode() & 0o022 == 0)
}
