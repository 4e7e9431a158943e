//! A component's manifest and code, and the digest that trust binds to.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use sha2::{Digest, Sha256};
use wasmtime::wasmparser::Parser;

use crate::{FileError, Manifest, TomlFile};

pub(crate) const MANIFEST_FILE: &str = "component.toml";

/// Three times CPython built as a component.
const CODE_BYTES: u64 = 64 << 20;
/// Room for hundreds of tools with their schemas.
const MANIFEST_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum PackageError {
    #[error("could not read {}: {}", .0.display(), .1)]
    Read(PathBuf, std::io::Error),
    #[error("{} is larger than the limit of {} MiB", .0.display(), .1 >> 20)]
    TooLarge(PathBuf, u64),
    #[error(
        "{} is not a WebAssembly component; give a folder that holds {MANIFEST_FILE} and a \
         .wasm built for wasm32-wasip2",
        .0.display()
    )]
    NotAComponent(PathBuf),
    #[error("{} is not the entry of the {MANIFEST_FILE} beside it; give that folder, or correct `entry`", .0.display())]
    NotTheEntry(PathBuf),
    #[error("{} changed after it was checked; add the component again", .0.display())]
    Changed(PathBuf),
    #[error(transparent)]
    Manifest(#[from] FileError),
}

type Files<'a> = [(&'a str, Cow<'a, [u8]>); 2];

#[derive(Debug)]
enum Code {
    Embedded(&'static [u8]),
    /// Left on disk, so that an unused component costs no memory.
    File(PathBuf),
}

#[derive(Debug)]
pub struct Package {
    pub manifest: Manifest,
    /// `sha256:` and a hash of the manifest's text and the code.
    pub digest: String,
    manifest_text: String,
    code: Code,
    pub(crate) code_hash: [u8; 32],
}

impl Package {
    /// A component inside the binary. `code_hash` is its SHA-256, worked out at build time.
    pub fn embedded(
        manifest_text: &str,
        code: &'static [u8],
        code_hash: [u8; 32],
    ) -> Result<Package, PackageError> {
        let manifest = Manifest::parse(&TomlFile::new(MANIFEST_FILE, manifest_text))?;
        Ok(Package::new(manifest, manifest_text.to_owned(), Code::Embedded(code), code_hash))
    }

    /// Reads the component at `path`: its folder, its manifest, or its code.
    pub fn read(path: &Path) -> Result<Package, PackageError> {
        let metadata = path.metadata().map_err(|error| PackageError::Read(path.into(), error))?;
        if metadata.is_dir() {
            return Package::read_folder(path);
        }
        let folder = path.parent().unwrap_or(path);
        if path.ends_with(MANIFEST_FILE) {
            return Package::read_folder(folder);
        }
        read_code(folder, Path::new(path.file_name().unwrap_or_default()))?;
        let package = Package::read_folder(folder)?;
        let is_entry = folder.join(&package.manifest.entry) == path;
        if is_entry { Ok(package) } else { Err(PackageError::NotTheEntry(path.into())) }
    }

    fn read_folder(folder: &Path) -> Result<Package, PackageError> {
        let path = folder.join(MANIFEST_FILE);
        let text = read_within(folder, Path::new(MANIFEST_FILE), MANIFEST_BYTES)?;
        let text = std::io::read_to_string(text.as_slice())
            .map_err(|error| PackageError::Read(path.clone(), error))?;
        let manifest = Manifest::parse(&TomlFile::new(path.display(), &text))?;
        let code_hash = Sha256::digest(read_code(folder, Path::new(&manifest.entry))?).into();
        Ok(Package::new(manifest, text, Code::File(folder.into()), code_hash))
    }

    fn new(manifest: Manifest, manifest_text: String, code: Code, code_hash: [u8; 32]) -> Package {
        let hash = Sha256::new().chain_update(code_hash).chain_update(&manifest_text).finalize();
        let digest = format!("sha256:{}", hex::encode(hash));
        Package { manifest, digest, manifest_text, code, code_hash }
    }

    /// Its files, by their paths within its folder, exactly as the digest covers them.
    pub fn files(&self) -> Result<Files<'_>, PackageError> {
        let manifest = Cow::Borrowed(self.manifest_text.as_bytes());
        Ok([(MANIFEST_FILE, manifest), (&self.manifest.entry, self.code()?)])
    }

    pub(crate) fn code(&self) -> Result<Cow<'static, [u8]>, PackageError> {
        let folder = match &self.code {
            Code::Embedded(code) => return Ok(Cow::Borrowed(code)),
            Code::File(folder) => folder,
        };
        let code = read_code(folder, Path::new(&self.manifest.entry))?;
        if Sha256::digest(&code) != self.code_hash {
            return Err(PackageError::Changed(folder.join(&self.manifest.entry)));
        }
        Ok(Cow::Owned(code))
    }
}

fn read_code(folder: &Path, entry: &Path) -> Result<Vec<u8>, PackageError> {
    let code = read_within(folder, entry, CODE_BYTES)?;
    let is_component = Parser::is_component(&code);
    if is_component { Ok(code) } else { Err(PackageError::NotAComponent(folder.join(entry))) }
}

/// No `..` or symbolic link in a manifest's `entry` can lead out of its folder.
fn read_within(folder: &Path, file: &Path, limit: u64) -> Result<Vec<u8>, PackageError> {
    let read = || {
        let directory = Dir::open_ambient_dir(folder, ambient_authority())?;
        if !directory.metadata(file)?.is_file() {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        directory.open(file)?.take(limit + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    match read() {
        Ok(bytes) if bytes.len() as u64 > limit => {
            Err(PackageError::TooLarge(folder.join(file), limit))
        }
        Ok(bytes) => Ok(bytes),
        Err(error) => Err(PackageError::Read(folder.join(file), error)),
    }
}
