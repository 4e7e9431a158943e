//! The components that come with the program. `build.rs` lists those inside the binary.

use triggerfish_registry::{Bundle, runtime_folder};
use triggerfish_sandbox::{Package, PackageError};

/// These need a C compiler, so they are with the script runtimes.
const BESIDE: [&str; 1] = ["sqlite"];

struct Embedded {
    manifest: &'static str,
    code: &'static [u8],
    hash: [u8; 32],
}

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

impl Embedded {
    fn package(&self) -> Result<Package, PackageError> {
        Package::embedded(self.manifest, self.code, self.hash)
    }
}

pub fn components() -> anyhow::Result<Bundle> {
    let packages = BUNDLED.iter().map(Embedded::package).collect::<Result<_, _>>()?;
    let mut bundle = Bundle {
        packages,
        default_storage: env!("DEFAULT_STORAGE"),
        absent: Vec::new(),
        abilities: &triggerfish_abilities::ALL,
    };
    for name in BESIDE {
        // One that is damaged or from another release is mended in the same way.
        match Package::read(&runtime_folder()?.join(name)) {
            Ok(package) => bundle.packages.push(package),
            Err(_) => bundle.absent.push(name),
        }
    }
    Ok(bundle)
}

pub fn demo_plugin() -> Result<Package, PackageError> {
    DEMO_PLUGIN.package()
}
