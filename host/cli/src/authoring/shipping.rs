//! `component key`, `pack`, `push` and `precompile`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Write, stdout};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use triggerfish_policy::visible;
use triggerfish_registry::Home;
use triggerfish_sandbox::{PRECOMPILED_EXTENSION, Package, Sandbox, SigningKey};

use crate::args::authoring::{KeyOption, PrecompileOptions};
use crate::{note, oci};

/// How the names begin of the files that are shipped for people to read.
const NOTICES: [&str; 5] = ["COPYING", "LICENCE", "LICENSE", "NOTICE", "README"];

pub fn show_key(option: KeyOption, json: bool) -> Result<()> {
    let (key, file) = signing_key(option, true)?;
    show(json, json!({ "public_key": key.public(), "file": file }), key.public().to_string())
}

pub async fn pack(
    path: &Path,
    out: Option<PathBuf>,
    key: Option<KeyOption>,
    json: bool,
) -> Result<()> {
    let (package, bytes) = packed(path, key).await?;
    let file = out.unwrap_or_else(|| format!("{}.wasm", package.manifest.name).into());
    let is_earlier_pack =
        |found: Vec<u8>| matches!(Package::unpack(&file, &found), Ok(Some(_))) || found.is_empty();
    ensure!(
        fs::read(&file).map_or(true, is_earlier_pack),
        "{} is not a packed component, and was left alone; name another with -o",
        file.display()
    );
    write(&file, &bytes)?;
    let Package { manifest, digest, signer, .. } = &package;
    let signed = signer.map(|key| format!(", signed by {key}")).unwrap_or_default();
    show(
        json,
        json!({ "file": file, "name": manifest.name, "digest": digest, "signer": signer }),
        format!("Wrote {} ({digest}){signed}.", file.display()),
    )
}

pub async fn push(path: &Path, reference: &str, key: Option<KeyOption>, json: bool) -> Result<()> {
    let reference = oci::reference(reference)?;
    ensure!(reference.digest().is_none(), "a digest is not chosen; push to HOST/NAME:TAG");
    let is_signed = path.is_file() && Package::read(path)?.signer.is_some();
    let (package, bytes) = match key {
        Some(KeyOption { key: None }) if is_signed => (Package::read(path)?, fs::read(path)?),
        key => packed(path, key).await?,
    };
    let pinned = oci::push(&reference, &package.manifest, bytes).await?;
    show(
        json,
        json!({ "reference": pinned, "digest": package.digest, "signer": package.signer }),
        pinned.clone(),
    )
}

pub async fn precompile(
    PrecompileOptions { components, out, target, key }: PrecompileOptions,
    json: bool,
) -> Result<()> {
    let (scratch, target) =
        (tempfile::tempdir()?, target.unwrap_or_else(|| env!("TARGET").to_owned()));
    let (sandbox, mut wanted) = (super::sandbox(scratch.path())?, BTreeMap::new());
    for path in components {
        let (package, place) = super::find(&path)?;
        let package = without_unused(package, &sandbox).await?;
        let runtime = sandbox.runtime_of(&package).await?;
        for (package, place) in
            runtime.map(|runtime| (runtime, None)).into_iter().chain([(Arc::new(package), place)])
        {
            let (name, digest) = (package.manifest.name.clone(), package.digest.clone());
            let other = wanted.insert(name.clone(), (package, place));
            ensure!(
                other.is_none_or(|(other, _)| other.digest == digest),
                "two of these are called `{name}`; give one"
            );
        }
    }

    let ((key, _), mut files) = (signing_key(key, false)?, Vec::new());
    fs::create_dir_all(&out).with_context(|| format!("could not make {}", out.display()))?;
    for (name, (package, place)) in wanted {
        note(&format!("Compiling {name}..."));
        let file = out.join(format!("{name}.{PRECOMPILED_EXTENSION}"));
        write(&file, &sandbox.precompile(&package, &target, place, &key).await?)?;
        files.push(file);
    }
    let text = format!(
        "Wrote {} files for {target} in {}. The config that loads them begins with:\n\nprecompiled_by = \"{}\"",
        files.len(),
        out.display(),
        key.public()
    );
    show(json, json!({ "files": files, "target": target, "precompiled_by": key.public() }), text)
}

/// Checks a component as `add` would, and gives it as it is in the file that it becomes.
async fn packed(path: &Path, key: Option<KeyOption>) -> Result<(Package, Vec<u8>)> {
    let ((package, bundled), scratch) = (super::find(path)?, tempfile::tempdir()?);
    let sandbox = super::sandbox(scratch.path())?;
    let package = Arc::new(without_unused(package, &sandbox).await?);
    if package.manifest.script_extension().is_some() {
        for (path, content) in package.files()? {
            let has_key = String::from_utf8_lossy(&content)
                .lines()
                .any(|line| line.starts_with("-----BEGIN") && line.contains("PRIVATE KEY"));
            ensure!(
                !has_key,
                "{path} holds a private key, and would be shipped with the plugin; move it out of the folder"
            );
        }
    }
    if bundled.is_none() {
        sandbox.validate(&package, &drop).await?;
    }
    let key = key.map(|key| signing_key(key, false)).transpose()?;
    let bytes = package.pack(key.as_ref().map(|(key, _)| key))?;
    Ok((Package::unpack(path, &bytes)?.context("it has no manifest")?, bytes))
}

/// A script's folder also holds its author's notes, test data and credentials.
async fn without_unused(package: Package, sandbox: &Sandbox) -> Result<Package> {
    if package.manifest.script_extension().is_none() || !package.is_a_folder() {
        return Ok(package);
    }
    let used = sandbox.used_files(&package).await?.context(
        "its runtime cannot tell which files it uses; `triggerfish runtime install` updates that",
    )?;
    let is_wanted = |path: &str| {
        let is_included =
            |place: &String| Path::new(path).starts_with(place.trim_start_matches("./"));
        let name = path.to_uppercase();
        used.iter().any(|file| file == path)
            || package.manifest.include.iter().any(is_included)
            || (!path.contains('/') && NOTICES.iter().any(|start| name.starts_with(start)))
    };
    let (kept, others) = package.with_only(is_wanted)?;
    if !others.is_empty() {
        note(&format!(
            "Left out, since the plugin does not name them: {}. `include` in component.toml adds any \
             that it needs.",
            others.join(", ")
        ));
    }
    Ok(kept)
}

/// A file that is named is made only if `may_make_it`, since the name may be a slip.
fn signing_key(
    KeyOption { key: named }: KeyOption,
    may_make_it: bool,
) -> Result<(SigningKey, PathBuf)> {
    let home = Home::from_environment()?;
    let file = named.clone().unwrap_or_else(|| home.path().join("signing.key"));
    if !file.exists() && (named.is_none() || may_make_it) {
        let make = || {
            let file = std::path::absolute(&file)?;
            let folder = file.parent().unwrap_or(&file);
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut new = tempfile::NamedTempFile::new_in(folder)?;
            new.write_all(
                SigningKey::generate_pem().context("the system has no randomness")?.as_bytes(),
            )?;
            new.as_file().sync_all()?;
            anyhow::Ok(new.persist_noclobber(&file)?)
        };
        make().with_context(|| format!("could not write {}", file.display()))?;
        note(&format!(
            "Made a signing key, {}. Keep a copy: what you ship later must be signed with it too.",
            file.display()
        ));
    }
    let pem = fs::read(&file).with_context(|| {
        format!(
            "could not read the key {}; `triggerfish component key --key FILE` makes one",
            file.display()
        )
    })?;
    let key = SigningKey::from_pem(&pem).with_context(|| {
        format!("{} is not an unencrypted Ed25519 private key in PEM; `triggerfish component key --key FILE` makes one", file.display())
    })?;
    Ok((key, file))
}

/// By renaming, since a gateway may have the earlier one mapped.
fn write(file: &Path, bytes: &[u8]) -> Result<()> {
    let partial = file.with_added_extension("partial");
    let written = fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, file));
    written
        .inspect_err(|_| _ = fs::remove_file(&partial))
        .with_context(|| format!("could not write {}", file.display()))
}

fn show(json: bool, data: Value, text: String) -> Result<()> {
    Ok(writeln!(stdout(), "{}", visible(&if json { format!("{data:#}") } else { text }))?)
}
