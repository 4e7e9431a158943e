//! A component as native code, for a host with no compiler. Native code is outside any sandbox, so
//! none is loaded unless the key that the config names has signed for it.
//!
//! The file is the code, then an extra part, a JSON trailer, the trailer's length and [`MAGIC`].

use std::env::consts::ARCH;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{Code, Package, PackageError, Result};
use crate::signing::{Claim, Signature};
use crate::{Manifest, PublicKey, TomlFile};

pub const PRECOMPILED_EXTENSION: &str = "cwasm";
/// Its name in a package's folder.
pub(super) const FILE: &str = "component.cwasm";
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const MAGIC: &[u8; 8] = b"tfnative";
const ALTERED: &str = "it was altered after it was signed; precompile it again";
const END_BYTES: u64 = 12;
const TRAILER_BYTES: u64 = 8 << 20;
/// CPython takes about 60.
const FILE_BYTES: u64 = 512 << 20;

#[derive(Clone, Serialize, Deserialize)]
struct Trailer {
    /// A [`Statement`], as the text that was signed.
    statement: String,
    signature: Signature,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Statement {
    release: String,
    manifest: String,
    /// Of what it was compiled from.
    code_hash: [u8; 32],
    target: String,
    /// For one that comes with the program, its place among those.
    bundled: Option<usize>,
    /// For a script, the `code_hash` of the runtime that compiled it.
    runtime: Option<[u8; 32]>,
    /// Empty for a script.
    native: Part,
    /// A script's program, or a policy's code as it runs on fuel.
    extra: Part,
}

#[derive(Clone, Serialize, Deserialize)]
struct Part {
    bytes: u64,
    blake3: String,
}

/// What a file says of itself. None of it is trusted before [`Precompiled::open`].
#[derive(Clone)]
pub(crate) struct Precompiled {
    path: PathBuf,
    trailer: Trailer,
    statement: Statement,
}

impl Precompiled {
    pub(super) fn read(path: &Path) -> Result<Precompiled> {
        let file = File::open(path).map_err(PackageError::reading(path))?;
        let read = || {
            let size = file.metadata().ok().filter(|found| found.len() <= FILE_BYTES)?.len();
            let end = size.checked_sub(END_BYTES)?;
            let (mut length, mut mark) = ([0; 4], [0; 8]);
            file.read_exact_at(&mut length, end).ok()?;
            file.read_exact_at(&mut mark, end + 4).ok()?;
            let length = Some(u32::from_le_bytes(length))
                .filter(|length| u64::from(*length) <= TRAILER_BYTES && mark == *MAGIC)?;
            let mut trailer = vec![0; length as usize];
            file.read_exact_at(&mut trailer, end.checked_sub(length.into())?).ok()?;
            let trailer: Trailer = serde_json::from_slice(&trailer).ok()?;
            let statement: Statement = serde_json::from_str(&trailer.statement).ok()?;
            let is_whole = statement.native.bytes.checked_add(statement.extra.bytes)?
                == end - u64::from(length);
            is_whole.then(|| Precompiled { path: path.into(), statement, trailer })
        };
        let why = "it is cut short or was altered, or this release's `triggerfish component \
                   precompile` did not write it";
        read().ok_or_else(|| PackageError::Unvouched(path.into(), why.to_owned()))
    }

    /// Under another manifest if one is given. A manifest only asks, and is reviewed.
    pub(super) fn into_package(self, manifest: Option<String>) -> Result<Package> {
        let text = manifest.unwrap_or_else(|| self.statement.manifest.clone());
        let hash = self.statement.code_hash;
        let manifest = Manifest::parse(&TomlFile::new(self.path.display(), &text))?;
        Ok(Package::new(manifest, text, Code::Precompiled(Box::new(self)), hash))
    }

    pub(super) fn bytes(&self) -> Result<Vec<u8>> {
        std::fs::read(&self.path).map_err(PackageError::reading(&self.path))
    }

    pub(crate) fn component(&self, engine: &Engine, key: Option<PublicKey>) -> Result<Component> {
        let (file, Statement { native, .. }) = (self.open(key)?, &self.statement);
        // A script's file vouches for no native code at all.
        if self.statement.runtime.is_some() || native.bytes == 0 {
            return Err(self.refusal("it is a script, and its manifest says otherwise"));
        }
        self.part(&file, native.bytes, &self.statement.extra)?;
        let is_private = |found: std::fs::Metadata| {
            [0, rustix::process::geteuid().as_raw()].contains(&found.uid())
                && found.mode() & 0o022 == 0
        };
        if !file.metadata().is_ok_and(is_private) {
            return self.load(engine, self.part(&file, 0, native)?);
        }
        let hash = (&file).rewind().and_then(|()| {
            Ok(blake3::Hasher::new().update_reader((&file).take(native.bytes))?.finalize())
        });
        self.check(hash, native)?;
        // The file that was checked, whatever has its name by now.
        let opened = format!("/dev/fd/{}", file.as_raw_fd());
        // SAFETY: the owner's key vouches for these bytes, and only that owner or root can change the
        // file. It is mapped, so that the parts which never run cost no memory.
        #[expect(unsafe_code, reason = "loading native code is what this is for")]
        unsafe { Component::deserialize_file(engine, opened) }.map_err(|error| self.unfit(&error))
    }

    /// A policy's code, for the engine that counts fuel.
    pub(crate) fn metered(&self, engine: &Engine, trusted: Option<PublicKey>) -> Result<Component> {
        if self.statement.runtime.is_some() {
            return Err(self.refusal("it is a script"));
        }
        self.load(engine, self.extra(trusted)?)
    }

    /// A script's program, if `runtime` is the one that it is for.
    pub(crate) fn program(&self, runtime: &Package, trusted: Option<PublicKey>) -> Result<Vec<u8>> {
        let program = self.extra(trusted)?;
        if self.statement.runtime != Some(runtime.code_hash) {
            let why = "it was compiled with another version of its runtime; precompile it again";
            return Err(self.refusal(why));
        }
        Ok(program)
    }

    fn open(&self, trusted: Option<PublicKey>) -> Result<File> {
        let Trailer { statement, signature } = &self.trailer;
        let (signer, Statement { release, target, .. }) = (signature.key, &self.statement);
        let problem = if trusted.is_none() {
            format!(
                "the config has no `precompiled_by`. If the key that signed it is yours, add \
                 `precompiled_by = \"{signer}\"` at the top"
            )
        } else if trusted != Some(signer) {
            format!(
                "it is signed by {signer}, which is not the config's `precompiled_by`; precompile \
                 it with that key"
            )
        } else if !signature.holds_for(Claim::NativeCode, statement) {
            ALTERED.to_owned()
        } else if release != RELEASE {
            format!("it is for release {release}, and this is {RELEASE}; precompile it again")
        } else if !target.starts_with(ARCH) {
            format!("it is for {target}, and this machine is {ARCH}; precompile it with --target")
        } else {
            return File::open(&self.path).map_err(PackageError::reading(&self.path));
        };
        Err(self.refusal(problem))
    }

    fn extra(&self, trusted: Option<PublicKey>) -> Result<Vec<u8>> {
        self.part(&self.open(trusted)?, self.statement.native.bytes, &self.statement.extra)
    }

    fn part(&self, mut file: &File, start: u64, part: &Part) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let sought = file.seek(SeekFrom::Start(start));
        let read = sought.and_then(|_| file.take(part.bytes).read_to_end(&mut bytes));
        self.check(read.map(|_| blake3::hash(&bytes)), part).map(|()| bytes)
    }

    fn check(&self, hash: io::Result<blake3::Hash>, part: &Part) -> Result<()> {
        let hash = hash.map_err(PackageError::reading(&self.path))?;
        if hash.to_hex().as_str() == part.blake3 { Ok(()) } else { Err(self.refusal(ALTERED)) }
    }

    /// `vouched` is a part of native code that [`Precompiled::part`] returned.
    fn load(&self, engine: &Engine, vouched: Vec<u8>) -> Result<Component> {
        // SAFETY: the owner's key vouches for these very bytes.
        #[expect(unsafe_code, reason = "loading native code is what this is for")]
        unsafe { Component::deserialize(engine, vouched) }.map_err(|error| self.unfit(&error))
    }

    fn unfit(&self, error: &wasmtime::Error) -> PackageError {
        let advice = "precompile it again with this release";
        self.refusal(format!("it does not fit this release or machine ({error:#}); {advice}"))
    }

    fn refusal(&self, why: impl Into<String>) -> PackageError {
        PackageError::Unvouched(self.path.clone(), why.into())
    }
}

impl Package {
    /// Each `.cwasm` in `folder`, in the order of their names.
    pub fn precompiled_in(folder: &Path) -> Vec<Result<Package>> {
        let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_precompiled =
            |path: &PathBuf| path.extension() == Some(PRECOMPILED_EXTENSION.as_ref());
        let mut paths = Vec::from_iter(paths.filter(is_precompiled));
        paths.sort();
        paths.iter().map(|path| Precompiled::read(path)?.into_package(None)).collect()
    }

    /// Whether it is native code.
    pub fn is_precompiled(&self) -> bool {
        self.precompiled().is_some()
    }

    /// For a precompiled one that comes with the program, its place among those.
    pub fn place_in_bundle(&self) -> Option<usize> {
        self.precompiled()?.statement.bundled
    }

    /// The signed file that holds this package's `native` code and `extra` part.
    #[cfg(feature = "compiler")]
    pub(crate) fn precompiled_file(
        &self,
        [native, extra]: [&[u8]; 2],
        runtime: Option<&Package>,
        target: &str,
        bundled: Option<usize>,
        key: &crate::SigningKey,
    ) -> Vec<u8> {
        let part =
            |code: &[u8]| Part { bytes: code.len() as u64, blake3: blake3::hash(code).to_string() };
        let statement = Statement {
            release: RELEASE.to_owned(),
            manifest: self.manifest_text.clone(),
            code_hash: self.code_hash,
            target: target.to_owned(),
            bundled,
            runtime: runtime.map(|runtime| runtime.code_hash),
            native: part(native),
            extra: part(extra),
        };
        let statement = serde_json::json!(statement).to_string();
        let signature = key.sign(Claim::NativeCode, &statement);
        let trailer = serde_json::json!(Trailer { statement, signature }).to_string();
        [native, extra, trailer.as_bytes(), &(trailer.len() as u32).to_le_bytes(), MAGIC].concat()
    }
}
