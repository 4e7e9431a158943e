//! `[plugins.NAME]`: the owner's overrides of what a plugin reaches.

use std::collections::BTreeMap;
use std::path::Path;

use triggerfish_policy::{Level, Mount, Name, ServiceOverride, ToolOverride};
use triggerfish_sandbox::FileError;

use super::Section;

pub(crate) struct PluginConfig {
    pub(crate) services: BTreeMap<Name, ServiceOverride>,
    pub(crate) tools: BTreeMap<Name, ToolOverride>,
    /// For a service at any origin: domains, longest first.
    pub(crate) sites: Vec<(String, Level)>,
    pub(crate) mounts: BTreeMap<Name, Mount>,
    pub(crate) section: Section,
}

impl PluginConfig {
    pub(super) fn read((name, mut section): (Name, Section)) -> Result<(Name, Self), FileError> {
        let services = section.take("services")?.unwrap_or_default();
        let tools = section.take("tools")?.unwrap_or_default();
        let sites = section.take_with("sites", sites)?.unwrap_or_default();
        let mut mounts: BTreeMap<Name, Mount> = section.take("mounts")?.unwrap_or_default();
        for (name, mount) in &mut mounts {
            if let (Ok(within), Some(home)) = (mount.path.strip_prefix("~"), std::env::home_dir()) {
                mount.path = home.join(within);
            }
            if !mount.path.is_absolute() {
                let problem = format!("the path of the mount `{name}` must start with / or ~/");
                return Err(section.place.error(problem));
            }
            mount.path = mount.path.canonicalize().unwrap_or(mount.path.clone());
        }
        Ok((name, PluginConfig { services, tools, sites, mounts, section }))
    }
}

/// A file must have the same labels by every path to it, and the home must be in no mount.
pub(super) fn check_mounts(
    plugins: &BTreeMap<Name, PluginConfig>,
    config_file: &Path,
) -> Result<(), FileError> {
    let home = config_file.parent().and_then(|home| home.canonicalize().ok());
    let overlap = |one: &Path, other: &Path| one.starts_with(other) || other.starts_with(one);
    let mounts = || {
        plugins.values().flat_map(|plugin| {
            plugin.mounts.iter().map(|(name, mount)| (name, mount, &plugin.section.place))
        })
    };
    for (name, mount, place) in mounts() {
        if home.as_ref().is_some_and(|home| overlap(home, &mount.path)) {
            return Err(place.error(format!(
                "the mount `{name}` overlaps the gateway's own home; mount a folder beside it"
            )));
        }
        let clashes =
            |other: &Mount| overlap(&other.path, &mount.path) && other.label() != mount.label();
        if let Some((other, ..)) = mounts().find(|(_, other, _)| clashes(other)) {
            return Err(place.error(format!(
                "the mounts `{name}` and `{other}` overlap, with different labels; mount folders \
                 that are apart"
            )));
        }
    }
    Ok(())
}

fn sites(written: serde_json::Value) -> Result<Vec<(String, Level)>, String> {
    let advice =
        "give each a level, with its domain in quotes: sites.\"wiki.example\" = \"INTERNAL\"";
    let written: BTreeMap<String, Level> = serde_json::from_value(written).map_err(|_| advice)?;
    let domain = |(domain, level): (String, Level)| {
        Some((url::Host::parse(domain.trim_start_matches("*.")).ok()?.to_string(), level))
    };
    let mut sites: Vec<_> = written.into_iter().map(domain).collect::<Option<_>>().ok_or(advice)?;
    sites.sort_by_key(|(domain, _)| std::cmp::Reverse(domain.len()));
    Ok(sites)
}
