//! The bundled components of a build that embeds none: those that were precompiled for it.

use anyhow::{Result, ensure};
use triggerfish_registry::{Bundle, runtime_folder};
use triggerfish_sandbox::Package;

pub fn components() -> Result<Bundle> {
    let folder = runtime_folder()?;
    let found = Package::precompiled_in(&folder).into_iter();
    let readable =
        found.filter_map(|found| found.inspect_err(|error| tracing::warn!("{error}")).ok());
    let mut packages = Vec::from_iter(readable);
    packages.retain(|package| package.place_in_bundle().is_some());
    packages.sort_by_key(Package::place_in_bundle);
    ensure!(
        !packages.is_empty(),
        "this build has no components inside, and {} has none. Make them with a full build, as in \
         `triggerfish component precompile cli redb openai --out FOLDER`, and copy them there",
        folder.display()
    );
    let (absent, default_storage) = (Vec::new(), env!("DEFAULT_STORAGE"));
    Ok(Bundle { packages, default_storage, absent, abilities: &triggerfish_abilities::ALL })
}
