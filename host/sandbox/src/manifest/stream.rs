//! A stream's entry in a manifest: the one address that the host will connect to under that name.

use serde::Deserialize;

use super::{forbid, setting_in};
use crate::net::host_and_port;
use crate::{Manifest, SettingType};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredStream {
    /// An address, or `setting:NAME`.
    pub address: String,
    /// For an address that has none.
    pub default_port: u16,
    /// Whether any host under the address may be connected to too.
    #[serde(default)]
    pub subdomains: bool,
    /// `setting:NAME`, for a file of the certificates to trust in place of the system's.
    pub ca_file: Option<String>,
}

impl DeclaredStream {
    pub(super) fn check(&self, manifest: &Manifest) -> Result<(), String> {
        forbid(!manifest.is_sessionless(), "streams are only for storage and channel components")?;
        match setting_in(&self.address) {
            Some((name, _)) => _ = manifest.require_setting(name, SettingType::Address)?,
            None => _ = host_and_port(&self.address)?,
        }
        // Only the owner picks a file for the host to read.
        let is_the_owners = match self.ca_file.as_deref().map(setting_in) {
            Some(Some((name, ""))) => {
                manifest.require_setting(name, SettingType::String)?.default.is_none()
            }
            given => given.is_none(),
        };
        forbid(!is_the_owners, "`ca_file` must be \"setting:NAME\", with no default")
    }
}
