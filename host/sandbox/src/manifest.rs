//! `component.toml`: what a component is, and all that it asks for.

#[cfg(test)]
mod fuzz;

mod route;
mod schema;
mod service;
mod stream;
mod tool;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use triggerfish_policy::Level;

use crate::{FileError, Name, Senders, TomlFile, did_you_mean};
pub use route::DeclaredRoute;
pub(crate) use service::setting_in;
pub use service::{ClientAuth, DeclaredService, OAuth, QueryTemplate};
pub use stream::DeclaredStream;
pub use tool::Tool;

/// Which world a component implements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Plugin,
    Storage,
    Provider,
    Channel,
    Policy,
    Runtime,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Kind::Plugin => "plugin",
            Kind::Storage => "storage",
            Kind::Provider => "provider",
            Kind::Channel => "channel",
            Kind::Policy => "policy",
            Kind::Runtime => "runtime",
        })
    }
}

/// Something other than the network that a component may be granted.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "Name")]
pub enum Capability {
    /// A folder of its own in the home.
    Directory,
    /// The home's `data` folder, in place of one of its own.
    DataDirectory,
    /// The terminal of whoever runs `chat`.
    Terminal,
    /// The grant of an [`Ability`](crate::Ability).
    Ability(Name),
}

impl Capability {
    const BUILT_IN: [Capability; 3] =
        [Capability::Directory, Capability::DataDirectory, Capability::Terminal];

    /// Its name in `grants`, and the one kind that may have it.
    fn terms(&self) -> (&str, Kind) {
        match self {
            Capability::Directory => ("directory", Kind::Storage),
            Capability::DataDirectory => ("data-directory", Kind::Storage),
            Capability::Terminal => ("terminal", Kind::Channel),
            Capability::Ability(name) => (name.as_str(), Kind::Plugin),
        }
    }
}

impl From<Name> for Capability {
    fn from(name: Name) -> Capability {
        let built_in = Capability::BUILT_IN.into_iter().find(|one| one.terms().0 == name.as_str());
        built_in.unwrap_or(Capability::Ability(name))
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub name: Name,
    pub version: String,
    pub description: String,
    #[serde(default)]
    pub kind: Kind,
    /// The code, relative to the manifest.
    pub entry: String,
    #[serde(default)]
    pub grants: Vec<Capability>,
    /// For storage: it forgets everything when it stops.
    #[serde(default)]
    pub ephemeral: bool,
    /// For storage: its batches are atomic among several gateways, and each reads what the others wrote.
    #[serde(default)]
    pub clusters: bool,
    /// For storage: the files in its folder that the host locks against other programs.
    #[serde(default)]
    pub locks: Vec<String>,
    /// For a script plugin: files and folders to publish, beyond those that its source names.
    #[serde(default)]
    pub include: Vec<String>,
    /// For a channel: it shows a turn while it runs.
    #[serde(default)]
    pub live: bool,
    /// For a channel: how often it is told that a turn is running.
    pub typing_seconds: Option<NonZeroU32>,
    pub senders: Option<Senders>,
    pub route: Option<DeclaredRoute>,
    /// For a plugin: what it may keep for each user at each level.
    #[serde(default = "one")]
    pub state_mib: usize,
    /// For a plugin: after outside content, only a tool with an effect replaces what a clean session kept.
    #[serde(default)]
    pub guards_state: bool,
    /// For a plugin: it has no tools itself, and others are made from it, each for one server.
    #[serde(default)]
    pub template: bool,
    /// For one of those: the template.
    pub made_from: Option<Name>,
    /// For a runtime: the endings of the entries that it runs.
    #[serde(default)]
    pub extensions: Vec<String>,
    /// For a bundled adapter: its level where the config gives none.
    pub default_classification: Option<Level>,
    /// For a provider: its model's context where the config gives none.
    pub default_context_tokens: Option<NonZeroU32>,
    #[serde(default)]
    pub settings: BTreeMap<Name, Setting>,
    #[serde(default)]
    pub services: BTreeMap<Name, DeclaredService>,
    #[serde(default)]
    pub streams: BTreeMap<Name, DeclaredStream>,
    #[serde(default)]
    pub tools: BTreeMap<Name, Tool>,
}

const MOST_STATE_MIB: usize = 64;
const MOST_LOCKS: usize = 8;

fn one() -> usize {
    1
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    #[serde(rename = "type")]
    pub kind: SettingType,
    #[serde(default)]
    pub description: String,
    pub default: Option<Value>,
    /// Whether it may be left out although it has no default.
    #[serde(default)]
    pub optional: bool,
    /// For a secret: the adapter is given it, since the host cannot put it in its protocol.
    #[serde(default)]
    pub revealed: bool,
    /// For a provider: a value that ends in one of these means that its server passes requests on.
    #[serde(default)]
    pub remote_suffixes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingType {
    String,
    Integer,
    Number,
    Boolean,
    Url,
    /// A host, with a port or as a URL of any scheme, for a stream.
    Address,
    /// A reference to a secret, which the component is not given unless it is `revealed`.
    Secret,
    /// Any value, which the component checks itself.
    Json,
}

impl Manifest {
    /// Reads and checks a manifest. A plugin that declares no tools gets one, named after it.
    pub fn parse(file: &TomlFile<'_>) -> Result<Manifest, FileError> {
        let mut manifest: Manifest = file.parse()?;
        if manifest.kind == Kind::Plugin
            && manifest.tools.is_empty()
            && !manifest.template
            && manifest.made_from.is_none()
        {
            manifest.tools.insert(manifest.name.clone(), Tool::only(&manifest.description));
        }
        manifest.check().map_err(|problem| file.whole().error(problem))?;
        if let Some(entry) = manifest.entry.strip_prefix("./") {
            manifest.entry = entry.to_owned();
        }
        Ok(manifest)
    }

    /// The ending of a script plugin's entry, which picks its runtime.
    pub fn script_extension(&self) -> Option<&str> {
        let extension = std::path::Path::new(&self.entry).extension()?.to_str()?;
        (!extension.eq_ignore_ascii_case("wasm")).then_some(extension)
    }

    /// Whether its traffic belongs to no session, and so needs no hook for each use.
    fn is_sessionless(&self) -> bool {
        matches!(self.kind, Kind::Storage | Kind::Channel)
    }

    fn require_setting(&self, name: &str, kind: SettingType) -> Result<&Setting, String> {
        let found = self.settings.get(name).filter(|setting| setting.kind == kind);
        found.ok_or_else(|| {
            format!("it needs a setting `{name}` of type {}", serde_json::json!(kind))
        })
    }

    pub fn has_grant(&self, name: &str) -> bool {
        self.grants.iter().any(|grant| grant.terms().0 == name)
    }

    fn check(&self) -> Result<(), String> {
        match self.grants.iter().map(Capability::terms).find(|(_, kind)| *kind != self.kind) {
            Some((name, Kind::Plugin)) => {
                let built_in = Capability::BUILT_IN;
                let own =
                    built_in.iter().map(Capability::terms).filter(|(_, kind)| *kind == self.kind);
                let advice = did_you_mean(name, own.map(|(name, _)| name));
                return Err(format!("there is no grant `{name}` for a {}; {advice}", self.kind));
            }
            Some((name, kind)) => {
                return Err(format!(
                    "the `{name}` grant is only for kind \"{kind}\", and this is a {}",
                    self.kind
                ));
            }
            None => {}
        }
        let only_for = [
            ("`default_context_tokens`", self.default_context_tokens.is_some(), Kind::Provider),
            ("an entry that is not .wasm", self.script_extension().is_some(), Kind::Plugin),
            ("`extensions`", !self.extensions.is_empty(), Kind::Runtime),
            ("`ephemeral`", self.ephemeral, Kind::Storage),
            ("`clusters`", self.clusters, Kind::Storage),
            ("`locks`", !self.locks.is_empty(), Kind::Storage),
            ("`include`", !self.include.is_empty(), Kind::Plugin),
            ("`live`", self.live, Kind::Channel),
            ("`typing_seconds`", self.typing_seconds.is_some(), Kind::Channel),
            ("`senders`", self.senders.is_some(), Kind::Channel),
            ("`route`", self.route.is_some(), Kind::Channel),
            ("`guards_state`", self.guards_state, Kind::Plugin),
            ("`template`", self.template, Kind::Plugin),
            ("`made_from`", self.made_from.is_some(), Kind::Plugin),
            ("`state_mib`", self.state_mib != 1, Kind::Plugin),
            (
                "a service at \"*\"",
                self.services.values().any(DeclaredService::is_any_origin),
                Kind::Plugin,
            ),
            ("`tools`", !self.tools.is_empty(), Kind::Plugin),
        ];
        if let Some((what, _, kind)) =
            only_for.iter().find(|(_, used, kind)| *used && *kind != self.kind)
        {
            return Err(format!("{what} is only for kind \"{kind}\", and this is a {}", self.kind));
        }
        if self.locks.len() > MOST_LOCKS || self.locks.iter().any(|name| name.contains('/')) {
            return Err(format!("`locks` may name {MOST_LOCKS} files, each without a folder"));
        }
        if self.state_mib > MOST_STATE_MIB {
            return Err(format!("`state_mib` may be {MOST_STATE_MIB} at most"));
        }
        if self.kind == Kind::Policy && !self.services.is_empty() {
            return Err("a policy component has no network; remove its services".to_owned());
        }
        for (name, setting) in &self.settings {
            setting.check(self, name).map_err(|problem| format!("setting `{name}`: {problem}"))?;
        }
        for (name, service) in &self.services {
            service.check(self).map_err(|problem| format!("service `{name}`: {problem}"))?;
        }
        for (name, stream) in &self.streams {
            stream.check(self).map_err(|problem| format!("stream `{name}`: {problem}"))?;
        }
        if let Some(route) = &self.route {
            route.check(self).map_err(|problem| format!("route: {problem}"))?;
        }
        for (name, tool) in &self.tools {
            tool.check(self).map_err(|problem| format!("tool `{name}`: {problem}"))?;
        }
        Ok(())
    }
}

impl Setting {
    fn check(&self, manifest: &Manifest, name: &Name) -> Result<(), String> {
        let mut sign_ins = manifest.services.values().filter_map(|service| service.oauth.as_ref());
        let is_client_secret = sign_ins.any(|oauth| oauth.client_secret.as_ref() == Some(name));
        match (self.kind, &self.default) {
            (kind, _)
                if self.revealed && !(kind == SettingType::Secret && manifest.is_sessionless()) =>
            {
                Err("`revealed` is only for a secret of a storage or channel component".to_owned())
            }
            (SettingType::Secret, _) if manifest.kind == Kind::Plugin && !is_client_secret => {
                Err("a plugin has no secret settings but an OAuth `client_secret`; its user runs \
                     `triggerfish connect`"
                    .to_owned())
            }
            // A default would let the author pick which of the owner's secrets to be sent.
            (SettingType::Secret, Some(_)) => Err("a secret cannot have a default".to_owned()),
            (_, Some(default)) => self.kind.coerce(default).map(drop),
            (_, None) => Ok(()),
        }
    }
}
