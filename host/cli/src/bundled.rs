//! The components inside the binary. `build.rs` has the list.

use triggerfish_sandbox::{Package, PackageError};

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

pub fn components() -> Result<Vec<Package>, PackageError> {
    BUNDLED.iter().map(Embedded::package).collect()
}

pub fn demo_plugin() -> Result<Package, PackageError> {
    DEMO_PLUGIN.package()
}
