//! A component's manifest and code, and the digest that trust binds to.

mod packed;
mod precompiled;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use wasmtime::component::InstancePre;
use wasmtime::wasmparser::Parser;

use crate::instance::State;
use crate::{FileError, Manifest, PublicKey, SourceFile, TomlFile};
pub use packed::interfaces;
pub use precompiled::PRECOMPILED_EXTENSION;
use precompiled::Precompiled;

pub(crate) const MANIFEST_FILE: &str = "component.toml";

/// Three times CPython built as a component.
pub const CODE_BYTES: u64 = 64 << 20;
/// A script plugin's files together, vendored libraries included.
const SCRIPT_BYTES: u64 = 16 << 20;
const SCRIPT_FILES: usize = 5000;
const PATH_BYTES: usize = 1024;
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
         .wasm built for wasm32-wasip2, or a script",
        .0.display()
    )]
    NotAComponent(PathBuf),
    #[error("{} is not the entry of the {MANIFEST_FILE} beside it; give that folder, or correct `entry`", .0.display())]
    NotTheEntry(PathBuf),
    #[error("{} holds more than {SCRIPT_FILES} files; give the plugin a folder of its own", .0.display())]
    TooManyFiles(PathBuf),
    #[error("{} changed after it was checked; add the component again", .0.display())]
    Changed(PathBuf),
    #[error("{} is not a sound packed component: {}; pack it again with `triggerfish component pack`", .0.display(), .1)]
    BadPack(PathBuf, &'static str),
    #[error("{} was altered after it was signed: its signature does not hold. Get it again from its author", .0.display())]
    BadSignature(PathBuf),
    #[error("{} has no manifest inside or beside it; give its folder, or the file that `triggerfish component pack` writes", .0.display())]
    NoManifest(PathBuf),
    #[error("{} is native code, and was not loaded: {}", .0.display(), .1)]
    Unvouched(PathBuf, String),
    #[error(
        "`{0}` is precompiled, and has no source here; give the component that it was made from"
    )]
    NoSource(String),
    #[error("{} has not been built; run `cargo build --release --target wasm32-wasip2` first", .0.display())]
    Unbuilt(PathBuf),
    #[error("{0}")]
    Unsound(&'static str),
    #[error(transparent)]
    Manifest(#[from] FileError),
}

/// By path within the component's folder.
type Files<'a> = BTreeMap<String, Cow<'a, [u8]>>;

enum Code {
    Embedded(&'static [u8]),
    /// Left on disk, so that an unused component costs no memory.
    Folder(PathBuf),
    Given(Files<'static>),
    Precompiled(Box<Precompiled>),
}

/// What is compiled from it is loaded at first use, and freed with it.
pub struct Package {
    pub manifest: Manifest,
    /// `sha256:` and a hash of the manifest's text and the code.
    pub digest: String,
    /// For a packed one: the key whose signature it had.
    pub signer: Option<PublicKey>,
    /// Whether it has a session's labels, so that nothing made of it may be left on disk.
    pub(crate) is_labelled: bool,
    manifest_text: String,
    code: Code,
    pub(crate) code_hash: [u8; 32],
    pub(crate) linked: OnceCell<InstancePre<State>>,
    /// For a policy, its code as it runs on fuel.
    pub(crate) metered: std::sync::OnceLock<wasmtime::component::Component>,
    /// For a script, what its runtime made of it.
    pub(crate) program: OnceCell<Arc<[u8]>>,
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

    /// The same code under another manifest.
    pub fn with_manifest(&self, text: String) -> Result<Package, PackageError> {
        let manifest = Manifest::parse(&TomlFile::new(MANIFEST_FILE, &text))?;
        if text.len() as u64 > MANIFEST_BYTES {
            return Err(PackageError::TooLarge(MANIFEST_FILE.into(), MANIFEST_BYTES));
        }
        match self.precompiled() {
            Some(precompiled) => precompiled.clone().into_package(Some(text)),
            None => {
                Ok(Package::new(manifest, text, Code::Given(self.code_files()?), self.code_hash))
            }
        }
    }

    pub fn manifest_text(&self) -> &str {
        &self.manifest_text
    }

    /// A script that asks for nothing, and is never stored. The first file is its entry.
    pub(crate) fn of_script(files: Vec<SourceFile>) -> Result<Package, PackageError> {
        let entry = toml::Value::from(files.first().map_or("", |file| &file.path));
        let text = format!("name = 'code'\nversion = ''\ndescription = ''\nentry = {entry}");
        let manifest = Manifest::parse(&TomlFile::new(MANIFEST_FILE, &text))?;
        let files = files.into_iter().map(|file| (file.path, file.content.into())).collect();
        Ok(Package::new(manifest, text, Code::Given(files), [0; 32]))
    }

    /// A script that a session wrote, from its manifest and other files. It is only ever in memory.
    pub fn labelled(mut files: BTreeMap<String, Vec<u8>>) -> Result<Package, PackageError> {
        let manifest = files.remove(MANIFEST_FILE).and_then(|text| String::from_utf8(text).ok());
        let text = manifest.ok_or(PackageError::Unsound("it has no component.toml in UTF-8"))?;
        let files = files.into_iter().filter(|(path, _)| !is_left_out(path));
        let package =
            Package::of_files(text, files.map(|(path, file)| (path, file.into())).collect())?;
        Ok(Package { is_labelled: true, ..package })
    }

    /// Whether it was read from a folder, as opposed to a file that was packed.
    pub fn is_a_folder(&self) -> bool {
        matches!(self.code, Code::Folder(_))
    }

    /// The same script with only the files that are `wanted`, and the paths of the rest.
    pub fn with_only(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<(Package, Vec<String>), PackageError> {
        let mut files = self.code_files()?;
        let others =
            files.extract_if(.., |path, _| !is_wanted(path)).map(|(path, _)| path).collect();
        Ok((Package::of_files(self.manifest_text.clone(), files)?, others))
    }

    fn of_files(manifest_text: String, files: Files<'static>) -> Result<Package, PackageError> {
        let manifest = Manifest::parse(&TomlFile::new(MANIFEST_FILE, &manifest_text))?;
        if manifest.script_extension().is_none() {
            return Err(PackageError::Unsound(
                "the entry must be a script, which a person can review",
            ));
        } else if !files.contains_key(&manifest.entry) {
            return Err(PackageError::Unsound("the manifest's `entry` is not among its files"));
        }
        let hash = hash_of(&manifest, &files);
        Ok(Package::new(manifest, manifest_text, Code::Given(files), hash))
    }

    /// Reads the component at `path`: its folder, its manifest, its code, or one file that holds all.
    pub fn read(path: &Path) -> Result<Package, PackageError> {
        let path =
            &std::path::absolute(path).map_err(|error| PackageError::Read(path.into(), error))?;
        let metadata = path.metadata().map_err(|error| PackageError::Read(path.into(), error))?;
        if metadata.is_dir() {
            return Package::read_folder(path);
        }
        if path.extension().is_some_and(|extension| extension == PRECOMPILED_EXTENSION) {
            return Precompiled::read(path)?.into_package(None);
        }
        let folder = path.parent().unwrap_or(path);
        if path.ends_with(MANIFEST_FILE) {
            return Package::read_folder(folder);
        }
        let is_entry = |(manifest, _): &(Manifest, String)| folder.join(&manifest.entry) == *path;
        let beside = Package::read_manifest(folder);
        if beside.as_ref().is_ok_and(is_entry) {
            return Package::read_folder(folder);
        }
        let real = path.canonicalize().map_err(|error| PackageError::Read(path.into(), error))?;
        let bytes = read_within(
            real.parent().unwrap_or(&real),
            real.file_name().unwrap_or_default().as_ref(),
            CODE_BYTES,
        )?;
        match (Package::unpack(path, &bytes), beside) {
            (Ok(Some(packed)), _) => Ok(packed),
            (
                Ok(None) | Err(PackageError::NotAComponent(_)),
                Err(mistake @ PackageError::Manifest(_)),
            ) => Err(mistake),
            (Err(error), _) => Err(error),
            (Ok(None), Ok(_)) => Err(PackageError::NotTheEntry(path.into())),
            (Ok(None), Err(_)) => Err(PackageError::NoManifest(path.into())),
        }
    }

    /// The manifest in `folder`, and its text.
    pub fn read_manifest(folder: &Path) -> Result<(Manifest, String), PackageError> {
        let path = folder.join(MANIFEST_FILE);
        let text = read_within(folder, Path::new(MANIFEST_FILE), MANIFEST_BYTES)?;
        let text = std::io::read_to_string(text.as_slice())
            .map_err(|error| PackageError::Read(path.clone(), error))?;
        Ok((Manifest::parse(&TomlFile::new(path.display(), &text))?, text))
    }

    fn read_folder(folder: &Path) -> Result<Package, PackageError> {
        let (manifest, text) = Package::read_manifest(folder)?;
        if folder.join(precompiled::FILE).is_file() {
            return Precompiled::read(&folder.join(precompiled::FILE))?.into_package(Some(text));
        }
        let (_, code_hash) = read_code(folder, &manifest)?;
        Ok(Package::new(manifest, text, Code::Folder(folder.into()), code_hash))
    }

    fn new(manifest: Manifest, manifest_text: String, code: Code, code_hash: [u8; 32]) -> Package {
        let hash = Sha256::new().chain_update(code_hash).chain_update(&manifest_text).finalize();
        let digest = format!("sha256:{}", hex::encode(hash));
        let (linked, metered, program) = Default::default();
        Package {
            manifest,
            digest,
            signer: None,
            is_labelled: false,
            manifest_text,
            code,
            code_hash,
            linked,
            metered,
            program,
        }
    }

    /// Its files, by their paths within its folder, exactly as the digest covers them.
    pub fn files(&self) -> Result<Files<'_>, PackageError> {
        let mut files = match self.precompiled() {
            Some(precompiled) => {
                [(precompiled::FILE.to_owned(), precompiled.bytes()?.into())].into()
            }
            None => self.code_files()?,
        };
        files.insert(MANIFEST_FILE.to_owned(), Cow::Borrowed(self.manifest_text.as_bytes()));
        Ok(files)
    }

    pub(crate) fn precompiled(&self) -> Option<&Precompiled> {
        if let Code::Precompiled(precompiled) = &self.code { Some(precompiled) } else { None }
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn code(&self) -> Result<Cow<'static, [u8]>, PackageError> {
        Ok(self.code_files()?.remove(&self.manifest.entry).unwrap_or_default())
    }

    pub(crate) fn code_files(&self) -> Result<Files<'static>, PackageError> {
        match &self.code {
            Code::Embedded(code) => {
                Ok([(self.manifest.entry.clone(), Cow::Borrowed(*code))].into())
            }
            Code::Given(files) => Ok(files.clone()),
            Code::Precompiled(_) => Err(PackageError::NoSource(self.manifest.name.to_string())),
            Code::Folder(folder) => match read_code(folder, &self.manifest)? {
                (files, hash) if hash == self.code_hash => Ok(files),
                _ => Err(PackageError::Changed(folder.clone())),
            },
        }
    }
}

/// A component's one file, or all of a script's, and their hash.
fn read_code(
    folder: &Path,
    manifest: &Manifest,
) -> Result<(Files<'static>, [u8; 32]), PackageError> {
    let entry = &manifest.entry;
    let files = match manifest.script_extension() {
        Some(_) => read_script(folder)?,
        None => [(entry.clone(), read_component(folder, Path::new(entry))?.into())].into(),
    };
    if !files.contains_key(entry) {
        let why = std::io::Error::other(
            "it is the manifest's `entry`, and is not among the folder's files",
        );
        return Err(PackageError::Read(folder.join(entry), why));
    }
    let hash = hash_of(manifest, &files);
    Ok((files, hash))
}

fn hash_of(manifest: &Manifest, files: &Files<'_>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    if manifest.script_extension().is_none() {
        files.values().for_each(|code| hasher.update(code));
        return hasher.finalize().into();
    }
    for part in files.iter().flat_map(|(path, content)| [path.as_bytes(), content]) {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// Whether it stays within any folder that it is joined to.
fn is_plain_path(path: &str) -> bool {
    path.split('/').all(|name| !["", ".", ".."].contains(&name) && !name.contains('\0'))
}

/// What is no part of a script: its manifest, what `pack` and `precompile` wrote, hidden files, and
/// what editors and package managers leave about.
fn is_left_out(path: &str) -> bool {
    let is_litter = |name: &str| {
        name.starts_with('.')
            || name.ends_with('~')
            || ["node_modules", "__pycache__"].contains(&name)
    };
    let is_built = !path.contains('/') && (path.ends_with(".wasm") || path.ends_with(".cwasm"));
    path == MANIFEST_FILE || is_built || path.split('/').any(is_litter)
}

/// Whether [`read_script`] could have read just these.
fn script_may_have(files: &Files<'_>) -> bool {
    let is_sound = |path: &String| {
        let has_no_file_above = Path::new(path)
            .ancestors()
            .skip(1)
            .filter_map(Path::to_str)
            .all(|above| !files.contains_key(above) && !is_left_out(above));
        is_plain_path(path)
            && !is_left_out(path)
            && !path.ends_with("/pyvenv.cfg")
            && has_no_file_above
    };
    let bytes: usize = files.values().map(|content| content.len()).sum();
    let mut entries = std::collections::HashSet::new();
    let is_within_count = |path: &String| {
        entries.extend(Path::new(path).ancestors().map(Path::to_owned));
        entries.len() <= SCRIPT_FILES + 1
    };
    files.keys().all(|path| path.len() <= PATH_BYTES)
        && files.keys().all(is_within_count)
        && bytes as u64 <= SCRIPT_BYTES
        && files.keys().all(is_sound)
}

fn read_component(folder: &Path, entry: &Path) -> Result<Vec<u8>, PackageError> {
    if !folder.join(entry).exists() && folder.join("Cargo.toml").exists() {
        return Err(PackageError::Unbuilt(folder.join(entry)));
    }
    let code = read_within(folder, entry, CODE_BYTES)?;
    let is_component = Parser::is_component(&code);
    if is_component { Ok(code) } else { Err(PackageError::NotAComponent(folder.join(entry))) }
}

/// The files in a script's folder.
pub fn read_script(folder: &Path) -> Result<Files<'static>, PackageError> {
    let (mut files, mut waiting, mut seen, mut bytes) = (Files::new(), vec![String::new()], 0, 0);
    while let Some(within) = waiting.pop() {
        let unreadable = |error| PackageError::Read(folder.join(&within), error);
        for entry in folder.join(&within).read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let (path, is_folder) =
                (format!("{within}{name}"), entry.file_type().map_err(unreadable)?.is_dir());
            if is_left_out(&path) || (is_folder && entry.path().join("pyvenv.cfg").exists()) {
                continue;
            }
            if is_folder {
                waiting.push(path + "/");
            } else {
                let content = read_within(folder, Path::new(&path), SCRIPT_BYTES)?;
                bytes += content.len() as u64;
                files.insert(path, content.into());
            }
            seen += 1;
            if seen > SCRIPT_FILES {
                return Err(PackageError::TooManyFiles(folder.into()));
            } else if bytes > SCRIPT_BYTES {
                return Err(PackageError::TooLarge(folder.into(), SCRIPT_BYTES));
            }
        }
    }
    Ok(files)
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
