//! What a component can reach, change and keep, in the words that the owner reviews.

use serde::Serialize;
use triggerfish_policy::Level;
use triggerfish_sandbox::{Configured, DeclaredService, Device, Kind, Manifest, Method, Name};

use crate::Standing;
use crate::registry::{Component, Registry};
use crate::text::one_line;
use crate::wiring::{Parts, Wiring};

/// A component in a list.
#[derive(Serialize)]
pub struct Listing {
    pub name: Name,
    /// None, like the version and digest, if it is damaged.
    pub kind: Option<Kind>,
    pub version: Option<String>,
    pub digest: Option<String>,
    pub bundled: bool,
    #[serde(flatten)]
    pub standing: Standing,
    pub description: String,
    pub tools: Vec<Name>,
}

/// A component in full.
#[derive(Serialize)]
pub struct Review {
    #[serde(flatten)]
    pub listing: Listing,
    /// All that it is granted. It has nothing else.
    pub grants: Vec<String>,
    pub tool_details: Vec<String>,
    pub settings: Vec<String>,
    /// What would keep it from working.
    pub warnings: Vec<String>,
}

impl Listing {
    pub(crate) fn of(component: &Component) -> Listing {
        let manifest = &component.package.manifest;
        Listing {
            name: manifest.name.clone(),
            kind: Some(manifest.kind),
            version: Some(one_line(&manifest.version)),
            digest: Some(component.package.digest.clone()),
            bundled: component.bundled,
            standing: component.standing,
            description: one_line(&manifest.description),
            tools: manifest.tools.keys().cloned().collect(),
        }
    }

    pub(crate) fn of_all(registry: &Registry) -> Vec<Listing> {
        let damaged = registry.damaged.iter().map(|(name, why)| Listing {
            name: name.clone(),
            kind: None,
            version: None,
            digest: None,
            bundled: false,
            standing: Standing::Untrusted,
            description: format!("Damaged: {}", one_line(why)),
            tools: Vec::new(),
        });
        registry.components.iter().map(Listing::of).chain(damaged).collect()
    }
}

impl Review {
    pub(crate) fn new(parts: Parts<'_>, wiring: &Wiring, component: &Component) -> Review {
        let manifest = &component.package.manifest;
        let mut warnings = Vec::new();
        let configured = (manifest.kind == Kind::Plugin)
            .then(|| {
                parts
                    .plugin(component)
                    .inspect_err(|problem| warnings.push(problem.to_string()))
                    .ok()
            })
            .flatten();
        warnings.extend(unfit_tools(wiring, Some(&manifest.name)));

        let mut grants = devices(manifest);
        for (name, declared) in &manifest.services {
            let service = configured
                .iter()
                .flat_map(|configured| &configured.services)
                .find(|service| service.name == *name);
            let mut line = service_line(
                manifest,
                name,
                declared,
                service.map_or(&declared.url, |service| service.url()),
            );
            if let (Some(service), Ok(level)) = (service, component.level()) {
                let reach = parts.reach(&manifest.name, level, service);
                line += &format!("; yields {}, accepts {}", reach.yields, reach.sink.accepts);
            } else if let Some(accepts) = declared.accepts {
                line += &format!("; accepts at most {accepts}");
            }
            grants.push(line);
        }

        let tool_details = manifest.tools.iter().map(|(name, tool)| {
            let services: Vec<_> = manifest
                .services
                .keys()
                .filter(|service| tool.uses(service))
                .map(Name::as_str)
                .collect();
            let reach = if services.is_empty() {
                "no network".to_owned()
            } else {
                format!("uses {}", services.join(", "))
            };
            let effect = if tool.has_effect(manifest) {
                "changes things"
            } else {
                "claims to change nothing"
            };
            let outside = if tool.returns_outside_content(manifest) {
                "returns"
            } else {
                "claims to return no"
            };
            format!(
                "{name} ({reach}; {effect}; {outside} outside content): {}",
                one_line(&tool.description)
            )
        });
        let settings = manifest.settings.iter().map(|(name, setting)| {
            let need = match &setting.default {
                Some(default) => format!("default {default}"),
                None if setting.optional => "optional".to_owned(),
                None => "required".to_owned(),
            };
            format!("{name} ({need}): {}", one_line(&setting.description))
        });
        Review {
            listing: Listing::of(component),
            tool_details: tool_details.collect(),
            settings: settings.collect(),
            grants,
            warnings,
        }
    }
}

/// A running adapter's grants, for the audit.
pub(crate) fn describe_grants(configured: &Configured) -> Vec<String> {
    let manifest = &configured.package.manifest;
    let services = configured.services.iter().filter_map(|service| {
        let line = service_line(
            manifest,
            &service.name,
            manifest.services.get(&service.name)?,
            service.url(),
        );
        Some(service.secret.as_ref().map_or(line.clone(), |secret| format!("{line} ({secret})")))
    });
    devices(manifest).into_iter().chain(services).collect()
}

fn devices(manifest: &Manifest) -> Vec<String> {
    let describe = |device: &Device| match device {
        Device::Directory => format!("files in data/{} in the home", manifest.name),
        Device::Terminal => "the terminal, where it speaks as the owner".to_owned(),
    };
    manifest.grants.iter().map(describe).collect()
}

fn service_line(manifest: &Manifest, name: &Name, declared: &DeclaredService, url: &str) -> String {
    let methods: Vec<_> = declared.methods.iter().copied().map(Method::as_str).collect();
    let secret = match &declared.secret {
        Some(setting) => format!(", with `{setting}` in {}", declared.auth),
        None if manifest.kind == Kind::Plugin => {
            format!(", with your connection, if any, in {}", declared.auth)
        }
        None => String::new(),
    };
    one_line(&format!("service {name}: {} under {url}{secret}", methods.join(", ")))
}

/// The tools, of `plugin` or of all, that every session would be refused.
pub(crate) fn unfit_tools(wiring: &Wiring, plugin: Option<&Name>) -> Vec<String> {
    let best_channel =
        wiring.channels.iter().map(|channel| channel.levels.channel).max().unwrap_or(Level::Public);
    let tools = wiring
        .tools
        .values()
        .filter(|tool| plugin.is_none_or(|name| *name == tool.configured.package.manifest.name));
    let warnings = tools.filter_map(|tool| {
        let yields = tool.profile.services.iter().map(|reach| reach.yields).max()?;
        let unfit = match wiring.best_provider() {
            _ if yields > best_channel => "channel",
            Some(best) if yields > best => "provider",
            _ => return None,
        };
        Some(format!(
            "`{}` reads {yields} data, and no {unfit} may be sent that, so it will be refused; classify \
             its plugin lower, or configure a {unfit} at that level",
            tool.profile.name
        ))
    });
    warnings.collect()
}
