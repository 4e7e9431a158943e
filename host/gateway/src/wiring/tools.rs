//! A plugin joined with the owner's word on it: the tools that it gives, and at which levels.

use std::collections::BTreeMap;
use std::sync::Arc;

use triggerfish_policy::{
    Arguments, Audience, Label, Level, Reach, Sink, SinkKind, ToolProfile, UserId,
};
use triggerfish_sandbox::{
    Configured, DeclaredService, Device, FileError, Manifest, Name, Service, Tool, ToolOffer,
    did_you_mean,
};

use super::Parts;
use crate::config::{PluginConfig, Section, ToolWord};
use crate::registry::{Authorship, Component};

pub(crate) struct ActiveTool {
    pub(crate) configured: Arc<Configured>,
    pub(crate) profile: ToolProfile,
    offer: ToolOffer,
    /// The arguments that say where a call goes.
    destination: Vec<String>,
    author: Option<Authorship>,
}

impl Parts<'_> {
    /// A plugin with the owner's settings, whatever its standing.
    pub(crate) fn plugin(&self, component: &Component) -> Result<Arc<Configured>, FileError> {
        let (name, origins) = (component.name(), &self.config.private_origins);
        let Some(plugin) = self.config.plugins.get(name) else {
            let section = Section::empty(self.config.file.within(&format!("[plugins.{name}]")));
            return section.configure(component.package.clone(), origins);
        };
        let configured = plugin.section.configure(component.package.clone(), origins)?;
        check_names(plugin, &configured).map_err(|problem| plugin.section.place.error(problem))?;
        Ok(configured)
    }

    /// A service's two levels. A manifest can only lower what it accepts; the owner can set both.
    pub(crate) fn reach(&self, plugin: &Name, level: Level, service: &Service) -> Reach {
        let written =
            self.config.plugins.get(plugin).and_then(|plugin| plugin.services.get(&service.name));
        let written = written.copied().unwrap_or_default();
        let accepts = written
            .accepts
            .unwrap_or(service.accepts.map_or(level, |declared| declared.min(level)));
        let sink = Sink { kind: SinkKind::Service, name: service.name.to_string(), accepts };
        Reach { sink, yields: written.yields.unwrap_or(level) }
    }

    pub(super) fn add_tools(
        &self,
        component: &Component,
        configured: Arc<Configured>,
        level: Level,
        tools: &mut BTreeMap<Name, ActiveTool>,
    ) -> Result<(), FileError> {
        let (manifest, digest) = (&component.package.manifest, &component.package.digest);
        let written = self.config.plugins.get(&manifest.name);
        for (name, tool) in &manifest.tools {
            let word =
                written.and_then(|plugin| plugin.tools.get(name)).cloned().unwrap_or_default();
            if word.enabled == Some(false) {
                continue;
            }
            if let Some(other) = tools.get(name) {
                let (one, other) = (&manifest.name, &other.configured.package.manifest.name);
                let message =
                    format!("`{one}` and `{other}` both have a tool `{name}`; block or remove one");
                return Err(self.config.file.error(message));
            }
            let services = configured.services.iter().filter(|service| tool.uses(&service.name));
            let reach = |service| {
                let Reach { mut sink, yields } =
                    self.reach(&manifest.name, word.level.unwrap_or(level), service);
                sink.accepts = word.accepts.unwrap_or(sink.accepts);
                Reach { sink, yields: word.level.unwrap_or(yields) }
            };
            let sites = sites(manifest, tool, written);
            let profile = ToolProfile {
                name: name.to_string(),
                digest: digest.clone(),
                level: word.level.unwrap_or(level),
                services: services.map(reach).collect(),
                arguments: self.for_vouching(tool, &word),
                effect: !sites.is_empty() || word.effect.unwrap_or(tool.has_effect(manifest)),
                outside_content: !sites.is_empty()
                    || word.outside_content.unwrap_or(tool.returns_outside_content(manifest)),
                code: component.label(),
                sites,
            };
            let offer = ToolOffer {
                name: name.to_string(),
                description: tool.description.clone(),
                parameters: tool.parameters.clone(),
            };
            tools.insert(
                name.clone(),
                ActiveTool {
                    configured: configured.clone(),
                    profile,
                    offer,
                    destination: arguments(tool, &word).destination,
                    author: component.author.clone(),
                },
            );
        }
        Ok(())
    }

    fn for_vouching(&self, tool: &Tool, word: &ToolWord) -> Arguments {
        let all = arguments(tool, word);
        // To name someone is not to ask for anything to be done to them, so a tool must be marked fit.
        let is_fit = tool.free.is_some() || word.free.is_some() || !word.trusted.is_empty();
        if self.config.vouching && is_fit {
            all
        } else {
            Arguments { declared: all.declared, ..Arguments::default() }
        }
    }
}

fn any_origin<'a>(manifest: &'a Manifest, tool: &Tool) -> Option<(&'a Name, &'a DeclaredService)> {
    manifest.services.iter().find(|(name, service)| service.is_any_origin() && tool.uses(name))
}

/// Any site that the owner has not classified is PUBLIC, whatever the plugin's level.
fn sites(manifest: &Manifest, tool: &Tool, written: Option<&PluginConfig>) -> Vec<Reach> {
    let Some((service, _)) = any_origin(manifest, tool) else { return Vec::new() };
    let all = written
        .into_iter()
        .flat_map(|plugin| plugin.sites.clone())
        .chain([(service.to_string(), Level::Public)]);
    all.map(|(name, level)| Reach {
        sink: Sink { kind: SinkKind::Service, name, accepts: level },
        yields: level,
    })
    .collect()
}

fn arguments(tool: &Tool, word: &ToolWord) -> Arguments {
    let ToolWord { destination, free, trusted, .. } = word.clone();
    Arguments {
        declared: tool.arguments().cloned().collect(),
        destination: destination.unwrap_or(tool.destination.clone()),
        free: free.or(tool.free.clone()).unwrap_or_default(),
        trusted,
    }
}

/// A misspelt name would leave the owner's word unheeded.
fn check_names(plugin: &PluginConfig, configured: &Configured) -> Result<(), String> {
    let manifest @ Manifest { name, tools, .. } = &configured.package.manifest;
    let services = || configured.services.iter().map(|service| service.name.as_str());
    if let Some(unknown) =
        plugin.services.keys().find(|written| !services().any(|name| name == written.as_str()))
    {
        return Err(format!(
            "`{name}` has no service `{unknown}`; {}",
            did_you_mean(unknown.as_str(), services())
        ));
    }
    // A server's plugin has none until they have been listed.
    for (written, word) in
        plugin.tools.iter().filter(|_| manifest.made_from.is_none() || !tools.is_empty())
    {
        let tool = tools.get(written).ok_or_else(|| {
            format!(
                "`{name}` has no tool `{written}`; {}",
                did_you_mean(written.as_str(), tools.keys().map(Name::as_str))
            )
        })?;
        let Arguments { declared, destination, free, trusted } = arguments(tool, word);
        if let Some(unknown) = destination
            .iter()
            .chain(&free)
            .chain(trusted.keys())
            .find(|argument| !declared.contains(argument))
        {
            return Err(format!("`{written}` has no argument `{unknown}`"));
        }
    }
    if !plugin.mounts.is_empty() && !manifest.grants.contains(&Device::Folders) {
        return Err(format!("`{name}` has no `folders` grant, so it takes no `mounts`"));
    }
    if !plugin.sites.is_empty() && !manifest.services.values().any(DeclaredService::is_any_origin) {
        return Err(format!("`{name}` reaches only its own services, so it takes no `sites`"));
    }
    Ok(())
}

impl ActiveTool {
    /// What the agent wrote is its user's alone, and stays out of groups unless it came from one.
    pub(crate) fn is_for(&self, user: &UserId, audience: Audience) -> bool {
        self.author.as_ref().is_none_or(|author| {
            author.user == *user && (audience == Audience::Direct || author.audience == audience)
        })
    }

    /// The agent may have put what it had read in the name that it chose.
    pub(crate) fn may_be_named(&self, level: Level) -> bool {
        self.profile.code.level.flows_to(level)
    }

    pub(crate) fn has_destination(&self) -> bool {
        !self.destination.is_empty()
    }

    pub(crate) fn shares_connections(&self) -> bool {
        self.author.is_none()
    }

    /// What the model of a session with this `taint` may be told of it.
    pub(crate) fn offer(&self, taint: Label) -> ToolOffer {
        if taint.join(self.profile.code) == taint {
            return self.offer.clone();
        }
        ToolOffer {
            name: self.offer.name.clone(),
            description:
                "A tool written in an earlier session. Once called, it is described in full."
                    .to_owned(),
            parameters: serde_json::json!({ "type": "object", "properties": {} }),
        }
    }

    pub(crate) fn check_arguments(&self, arguments: &serde_json::Value) -> Result<(), String> {
        let declared = self.configured.package.manifest.tools.get(self.profile.name.as_str());
        declared.map_or(Ok(()), |tool| tool.check_arguments(arguments))
    }

    /// Its service that is wherever a request says, if it has one.
    pub(crate) fn any_origin(&self) -> Option<(&Name, &DeclaredService)> {
        let manifest = &self.configured.package.manifest;
        any_origin(manifest, manifest.tools.get(self.profile.name.as_str())?)
    }

    /// Where a call goes: its services, and the arguments that the manifest says pick a place there.
    pub(crate) fn destinations(&self, arguments: &serde_json::Value) -> Vec<String> {
        let picked = self
            .destination
            .iter()
            .map(|name| format!("{name} = {}", arguments.get(name).unwrap_or_default()));
        self.services().map(|service| service.url().to_owned()).chain(picked).collect()
    }

    /// The services that this tool, of all its plugin's, may call.
    pub(crate) fn services(&self) -> impl Iterator<Item = &Service> {
        let reaches = |service: &&Service| {
            self.profile.services.iter().any(|reach| reach.sink.name == service.name.as_str())
        };
        self.configured.services.iter().filter(reaches)
    }
}
