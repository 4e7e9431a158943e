//! `triggerfish runtime install`, for a program that was built from source.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use triggerfish_guest_build::{Guests, workspace};
use triggerfish_registry::runtime_folder;

use crate::note;

pub fn install() -> Result<()> {
    let (source, destination) = (workspace(), runtime_folder()?);
    ensure!(
        source.join("components/runtime-python").is_dir(),
        "the source that this program was built from is no longer in {}. In a checkout, run \
         `TRIGGERFISH_RUNTIMES={} cargo run -- runtime install`",
        source.display(),
        destination.display()
    );
    // A checkout that has been built keeps its work, and any other source is left as it was.
    let (kept, scratch) = (source.join("target/guests"), tempfile::tempdir()?);
    let target_dir = if kept.is_dir() { kept } else { PathBuf::from(scratch.path()) };
    Guests { target_dir, profile: env!("GUEST_PROFILE") }
        .install_runtimes(&destination, |step| note(&format!("{step}...")))
        .with_context(|| format!("could not install the runtimes in {}", destination.display()))?;
    note(&format!("The runtimes are in {}.", destination.display()));
    Ok(())
}
