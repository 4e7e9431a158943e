//! `component.toml`: what a component is, and all that it asks for.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use triggerfish_policy::Level;

use crate::net::{Auth, Method, base_url};
use crate::{FileError, TomlFile, did_you_mean};

/// The name of a component, tool, service or setting. It is safe in a path, and every
/// model API accepts it as a tool's name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Name, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.len() <= 64
            && name.chars().all(allowed)
        {
            return Ok(Name(name));
        }
        Err(format!(
            "{name:.70?} is not a name; use up to 64 letters, digits, `-` and `_`, starting with a letter"
        ))
    }
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// Which world a component implements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Plugin,
    Storage,
    Provider,
    Channel,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Kind::Plugin => "plugin",
            Kind::Storage => "storage",
            Kind::Provider => "provider",
            Kind::Channel => "channel",
        })
    }
}

/// Something other than the network that an adapter may be granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Device {
    /// A folder of its own in the home. For storage only.
    Directory,
    /// The terminal of whoever runs `chat`. For channels only.
    Terminal,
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
    pub grants: Vec<Device>,
    /// For storage: it forgets everything when it stops.
    #[serde(default)]
    pub ephemeral: bool,
    /// For a channel: it shows a turn while it runs.
    #[serde(default)]
    pub live: bool,
    /// For a bundled adapter: its level where the config gives none.
    pub default_classification: Option<Level>,
    #[serde(default)]
    pub settings: BTreeMap<Name, Setting>,
    #[serde(default)]
    pub services: BTreeMap<Name, DeclaredService>,
    #[serde(default)]
    pub tools: BTreeMap<Name, Tool>,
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SettingType {
    String,
    Integer,
    Number,
    Boolean,
    Url,
    /// A reference to a secret, which the component is never given.
    Secret,
    /// Any value, which the component checks itself.
    Json,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredService {
    /// A URL, or `setting:NAME`.
    pub url: String,
    #[serde(default = "get_only")]
    pub methods: Vec<Method>,
    /// Lower than the plugin's level where others can see what is sent.
    pub accepts: Option<Level>,
    /// For an adapter, the setting that names the secret. A plugin uses connections.
    pub secret: Option<Name>,
    #[serde(default)]
    pub auth: Auth,
}

fn get_only() -> Vec<Method> {
    vec![Method::GET]
}

impl DeclaredService {
    pub(crate) fn url_setting(&self) -> Option<&str> {
        self.url.strip_prefix("setting:")
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub description: String,
    /// A JSON Schema.
    #[serde(default = "any_object")]
    pub parameters: Value,
    /// The services it may call. Unstated, all of them.
    services: Option<Vec<Name>>,
    effect: Option<bool>,
    outside_content: Option<bool>,
}

fn any_object() -> Value {
    json!({ "type": "object", "properties": {} })
}

impl Tool {
    pub fn uses(&self, service: &Name) -> bool {
        self.services.as_ref().is_none_or(|listed| listed.contains(service))
    }

    /// Unstated, a tool changes something unless all it may do is GET.
    pub fn has_effect(&self, manifest: &Manifest) -> bool {
        let writes = |service: &DeclaredService| service.methods.iter().any(|m| *m != Method::GET);
        self.effect.unwrap_or_else(|| self.services_in(manifest).any(writes))
    }

    /// Unstated, whatever comes from a network could have been written by an outsider.
    pub fn returns_outside_content(&self, manifest: &Manifest) -> bool {
        self.outside_content.unwrap_or_else(|| self.services_in(manifest).next().is_some())
    }

    fn services_in<'a>(
        &'a self,
        manifest: &'a Manifest,
    ) -> impl Iterator<Item = &'a DeclaredService> {
        manifest.services.iter().filter(|(name, _)| self.uses(name)).map(|(_, service)| service)
    }
}

impl Manifest {
    /// Reads and checks a manifest. A plugin that declares no tools gets one, named after it.
    pub fn parse(file: &TomlFile<'_>) -> Result<Manifest, FileError> {
        let mut manifest: Manifest = file.parse()?;
        if manifest.kind == Kind::Plugin && manifest.tools.is_empty() {
            let tool = Tool {
                description: manifest.description.clone(),
                parameters: any_object(),
                services: None,
                effect: None,
                outside_content: None,
            };
            manifest.tools.insert(manifest.name.clone(), tool);
        }
        manifest.check().map_err(|problem| file.whole().error(problem))?;
        Ok(manifest)
    }

    fn check(&self) -> Result<(), String> {
        let only_for = [
            ("the `directory` grant", self.grants.contains(&Device::Directory), Kind::Storage),
            ("the `terminal` grant", self.grants.contains(&Device::Terminal), Kind::Channel),
            ("`ephemeral`", self.ephemeral, Kind::Storage),
            ("`live`", self.live, Kind::Channel),
            ("`tools`", !self.tools.is_empty(), Kind::Plugin),
        ];
        if let Some((what, _, kind)) =
            only_for.iter().find(|(_, used, kind)| *used && *kind != self.kind)
        {
            return Err(format!("{what} is only for kind \"{kind}\", and this is a {}", self.kind));
        }
        for (name, setting) in &self.settings {
            setting.check(self.kind).map_err(|problem| format!("setting `{name}`: {problem}"))?;
        }
        for (name, service) in &self.services {
            self.check_service(service)
                .map_err(|problem| format!("service `{name}`: {problem}"))?;
        }
        for (name, tool) in &self.tools {
            self.check_tool(tool).map_err(|problem| format!("tool `{name}`: {problem}"))?;
        }
        Ok(())
    }

    fn check_service(&self, service: &DeclaredService) -> Result<(), String> {
        let has_setting = |name: &str, kind: SettingType, type_name: &str| {
            (self.settings.get(name).is_some_and(|setting| setting.kind == kind))
                .then_some(())
                .ok_or_else(|| format!("it needs a setting `{name}` of type \"{type_name}\""))
        };
        match service.url_setting() {
            Some(name) => has_setting(name, SettingType::Url, "url")?,
            None => drop(base_url(&service.url)?),
        }
        if service.methods.is_empty() {
            return Err("`methods` is empty; list at least one".to_owned());
        }
        let secret = service.secret.as_ref();
        secret.map_or(Ok(()), |name| has_setting(name.as_str(), SettingType::Secret, "secret"))
    }

    fn check_tool(&self, tool: &Tool) -> Result<(), String> {
        if tool.parameters.get("type") != Some(&json!("object")) {
            return Err("`parameters` must be a JSON Schema with type = \"object\"".to_owned());
        }
        match tool.services.iter().flatten().find(|name| !self.services.contains_key(*name)) {
            Some(name) => {
                let advice = did_you_mean(name.as_str(), self.services.keys().map(Name::as_str));
                Err(format!("there is no service `{name}`; {advice}"))
            }
            None => Ok(()),
        }
    }
}

impl Setting {
    fn check(&self, kind: Kind) -> Result<(), String> {
        match (self.kind, &self.default) {
            (SettingType::Secret, _) if kind == Kind::Plugin => {
                Err("a plugin has no secret settings; its user runs `triggerfish connect`"
                    .to_owned())
            }
            // A default would let the author pick which of the owner's secrets to be sent.
            (SettingType::Secret, Some(_)) => Err("a secret cannot have a default".to_owned()),
            (_, Some(default)) => self.kind.coerce(default).map(drop),
            (_, None) => Ok(()),
        }
    }
}
