//! The commands for those who write and ship components. None of them opens a home.

mod conformance;
mod dev;
mod scaffold;
mod shipping;

use std::path::Path;

use anyhow::{Result, bail};
use triggerfish_channels::Outcome;
use triggerfish_registry::{Home, runtime_folder};
use triggerfish_sandbox::{Package, Sandbox};

use crate::args::authoring::Authoring;
use crate::bundled;

pub async fn run(command: Authoring, json: bool) -> Result<Outcome> {
    match command {
        Authoring::Test(options) => return conformance::run(options, json).await,
        Authoring::New { folder, kind, lang } => scaffold::run(folder, kind, lang)?,
        Authoring::Dev(options) => dev::run(options).await?,
        Authoring::Key(key) => shipping::show_key(key, json)?,
        Authoring::Pack { path, out, sign, key } => {
            shipping::pack(&path, out, (sign || key.key.is_some()).then_some(key), json).await?
        }
        Authoring::Push { path, reference, unsigned, key } => {
            shipping::push(&path, &reference, (!unsigned).then_some(key), json).await?
        }
        Authoring::Precompile(options) => shipping::precompile(options, json).await?,
    }
    Ok(Outcome::Clean)
}

/// The component at `path`, or else the bundled one so called, with its place among those.
fn find(path: &Path) -> Result<(Package, Option<usize>)> {
    let bundle = bundled::components()?;
    let name = path.to_str().filter(|_| !path.join("component.toml").exists()).unwrap_or_default();
    if bundle.absent.contains(&name) {
        bail!("`{name}` is built apart from the binary; `triggerfish runtime install` adds it");
    }
    match bundle
        .packages
        .into_iter()
        .enumerate()
        .find(|(_, package)| package.manifest.name.as_str() == name)
    {
        Some((place, package)) => Ok((package, Some(place))),
        None => Ok((Package::read(path)?, None)),
    }
}

/// It uses the home's cache if there is one, and otherwise one in `scratch`.
fn sandbox(scratch: &Path) -> Result<Sandbox> {
    let cache = Some(Home::from_environment()?.cache()).filter(|cache| cache.is_dir());
    Ok(Sandbox::new(
        cache.unwrap_or_else(|| scratch.join("cache")),
        runtime_folder()?,
        None,
        &triggerfish_abilities::ALL,
    )?)
}
