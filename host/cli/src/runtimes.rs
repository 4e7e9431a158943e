//! `triggerfish runtime install`, for a program that was built from source.

use anyhow::{Context, Result, ensure};
use triggerfish_guest_build::{Guests, workspace};
use triggerfish_registry::runtime_folder;

use crate::output::note;

pub fn install() -> Result<()> {
    let (source, destination) = (workspace(), runtime_folder()?);
    ensure!(
        source.join("components/runtime-python").is_dir(),
        "the source that this program was built from is no longer in {}. In a checkout, run \
         `TRIGGERFISH_RUNTIMES={} cargo run -- runtime install`",
        source.display(),
        destination.display()
    );
    // Reuse a checkout's build cache if it has one, and otherwise leave the source untouched.
    let (cached, scratch) = (source.join("target/guests"), tempfile::tempdir()?);
    let target_dir = if cached.is_dir() { cached } else { scratch.path().to_owned() };
    Guests { target_dir, profile: env!("GUEST_PROFILE") }
        .install_runtimes(&destination, |step| note(format!("{step}...")))
        .with_context(|| format!("could not install the runtimes in {}", destination.display()))?;
    note(format!("The runtimes are in {}.", destination.display()));
    Ok(())
}
