//! The components that come with a build that has none inside: those that were precompiled for it.

use anyhow::{Result, ensure};
use triggerfish_registry::{Bundle, runtime_folder};
use triggerfish_sandbox::Package;

pub fn components() -> Result<Bundle> {
    let folder = runtime_folder()?;
    let mut packages = Vec::from_iter(
        Package::precompiled_in(&folder)
            .into_iter()
            .filter_map(|found| found.inspect_err(|error| tracing::warn!("{error}")).ok()),
    );
    packages.retain(|package| package.place_in_bundle().is_some());
    packages.sort_by_key(Package::place_in_bundle);
    ensure!(
        !packages.is_empty(),
        "this build has no components inside, and {} has none. Make them with a full build, as in \
         `triggerfish component precompile cli redb openai --out FOLDER`, and copy them there",
        folder.display()
    );
    Ok(Bundle {
        packages,
        default_storage: env!("DEFAULT_STORAGE"),
        absent: Vec::new(),
        abilities: &triggerfish_abilities::ALL,
    })
}
