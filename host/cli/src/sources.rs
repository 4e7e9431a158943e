//! Where a component is added from: a path, or a reference in a registry.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;
use triggerfish_registry::{Arrival, Home};
use triggerfish_sandbox::Package;

use crate::args::{ComponentCommand, Fetching};

/// Marks a reference, once a source has been settled.
pub const SCHEME: &str = "oci://";

/// Whether it starts with a host and a slash.
pub fn is_reference(text: &str) -> bool {
    let is_host = |first: &str| {
        first == "localhost"
            || (first.contains(['.', ':'])
                && first.starts_with(|c: char| c.is_ascii_alphanumeric()))
    };
    text.split_once('/').is_some_and(|(first, _)| is_host(first))
}

/// What was typed, in a form that means the same in any folder. A folder that exists is not a host.
fn settle(typed: &str) -> Result<String> {
    if typed.starts_with(SCHEME) {
        return Ok(typed.to_owned());
    } else if is_reference(typed)
        && !typed.split('/').next().is_some_and(|first| Path::new(first).exists())
    {
        return Ok(format!("{SCHEME}{typed}"));
    }
    std::path::absolute(typed)?.into_os_string().into_string().ok().context("the path is not UTF-8")
}

/// Settles a command's source, and fetches it into a folder that lasts as long as the result. The
/// caller's own process does this, with the caller's logins, so that no registry can weigh on a gateway.
pub async fn prepare(command: &mut ComponentCommand, home: &Home) -> Result<Option<TempDir>> {
    let (source, fetching) = match command {
        ComponentCommand::Add { source, fetching } => (source, fetching),
        ComponentCommand::Update { name, source, fetching } => {
            *source = source.take().or(home.source_of(name)?);
            let Some(source) = source else { return Ok(None) };
            (source, fetching)
        }
        _ => return Ok(None),
    };
    *source = settle(source)?;
    if !source.starts_with(SCHEME) {
        return Ok(None);
    }
    let ((packed, pinned), folder) =
        (pull(source).await?, tempfile::tempdir_in(home.folder("run")?)?);
    let file = folder.path().join("fetched.wasm");
    std::fs::write(&file, packed)?;
    fetching.fetched = Some((file, pinned));
    Ok(Some(folder))
}

#[cfg(feature = "full")]
use crate::oci::pull;

#[cfg(not(feature = "full"))]
async fn pull(_: &str) -> Result<(Vec<u8>, String)> {
    anyhow::bail!(
        "this build fetches nothing; add the .cwasm that `triggerfish component precompile` writes"
    )
}

pub fn read(source: String, Fetching { any_signer, fetched }: Fetching) -> Result<Arrival> {
    let (file, pinned) = fetched.unzip();
    let package = Package::read(file.as_deref().unwrap_or(source.as_ref()))?;
    Ok(Arrival { package: Arc::new(package), source, pinned, any_signer })
}
