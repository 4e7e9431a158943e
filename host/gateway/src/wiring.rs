//! The config joined with the registry: what may run now, and at which levels.

mod tools;

use std::collections::BTreeMap;
use std::sync::Arc;

use triggerfish_policy::{ChannelId, ChannelLevels, Level, Reach, Sink, SinkKind};
use triggerfish_sandbox::{Configured, DeclaredRoute, Device, FileError, Kind, Name, Senders};

use crate::Config;
use crate::config::{Access, ChannelConfig, ProviderConfig, Section, TERMINAL};
use crate::front::{OWN_PATHS, below};
use crate::providers::{Provider, Providers};
use crate::registry::Registry;
pub(crate) use tools::ActiveTool;

/// Where neither the config nor the manifest says. Most hosted models have at least this.
const CONTEXT_TOKENS: usize = 128_000;

/// Made afresh whenever the config or the registry changes. A turn keeps the one that it began with.
pub(crate) struct Wiring {
    pub(crate) config: Arc<Config>,
    /// Rises when the owner takes trust away, which no turn may outlast.
    pub(crate) epoch: u64,
    pub(crate) storage: Result<Arc<Configured>, FileError>,
    pub(crate) providers: Providers,
    pub(crate) channels: Vec<Arc<ChannelSetup>>,
    pub(crate) tools: BTreeMap<Name, ActiveTool>,
    /// The policy components, or the name of one that cannot run.
    pub(crate) checks: Vec<Result<Arc<Configured>, Name>>,
    /// Classified plugins that need settings and have no section. Only they are held up.
    pub(crate) unconfigured: BTreeMap<Name, FileError>,
    /// Why the config's other parts cannot run.
    pub(crate) problems: Vec<FileError>,
}

pub(crate) struct ChannelSetup {
    pub(crate) id: ChannelId,
    pub(crate) configured: Arc<Configured>,
    pub(crate) levels: ChannelLevels,
    pub(crate) access: Access,
    /// The path of its route, if it has one.
    pub(crate) route: Option<String>,
}

impl Wiring {
    pub(crate) fn new(config: &Arc<Config>, registry: &Registry) -> Wiring {
        let registry = &registry.as_running();
        let parts = Parts { config: config.clone(), registry };
        let mut wiring = Wiring {
            config: config.clone(),
            epoch: 0,
            storage: parts.storage(),
            providers: Providers::default(),
            channels: Vec::new(),
            tools: BTreeMap::new(),
            checks: Vec::new(),
            unconfigured: BTreeMap::new(),
            problems: Vec::new(),
        };
        for provider in &config.providers {
            match parts.provider(provider) {
                Ok(provider) => wiring.providers.register(provider),
                Err(problem) => wiring.problems.push(problem),
            }
        }
        let is_default =
            |one: &&ProviderConfig| Some(&one.name) == config.default_provider.as_ref();
        // If it cannot run, that is among the problems already.
        if let Some(default) = config.providers.iter().find(is_default)
            && wiring.providers.set_default(default.name.as_str()).is_err()
        {
            wiring.providers.absent_default = default.classification.or(Some(Level::Restricted));
        }
        for channel in &config.channels {
            match parts.channel(channel, &wiring.channels) {
                Ok(channel) => wiring.channels.push(Arc::new(channel)),
                Err(problem) => wiring.problems.push(problem),
            }
        }
        for (name, section) in &config.policies {
            match parts.adapter(section, name.as_str(), Kind::Policy, None) {
                Ok((configured, _)) => wiring.checks.push(Ok(configured)),
                Err(problem) => {
                    wiring.checks.push(Err(name.clone()));
                    wiring.problems.push(problem);
                }
            }
        }
        for (name, plugin) in &config.plugins {
            if let Err(error) = registry.find(name.as_str(), Some(Kind::Plugin)) {
                wiring.problems.push(plugin.section.place.error(error));
            }
        }
        for component in &registry.components {
            let (Kind::Plugin, Ok(level)) = (component.package.manifest.kind, component.level())
            else {
                continue;
            };
            match parts.plugin(component) {
                Ok(configured) => wiring
                    .problems
                    .extend(parts.add_tools(component, configured, level, &mut wiring.tools).err()),
                Err(problem) if config.plugins.contains_key(component.name()) => {
                    wiring.problems.push(problem)
                }
                Err(problem) => _ = wiring.unconfigured.insert(component.name().clone(), problem),
            }
        }
        wiring
    }

    /// Whether something that `earlier` ran is still here, under other levels.
    pub(crate) fn relabels(&self, earlier: &Wiring) -> bool {
        let provider = |then: &Provider| {
            self.providers.get(&then.sink.name).is_ok_and(|now| {
                now.sink.accepts < then.sink.accepts
                    || (now.sink != then.sink && now.configured.is_like(&then.configured))
            })
        };
        let tool = |(name, ActiveTool { profile: then, .. }): (&Name, &ActiveTool)| {
            let Some(ActiveTool { profile: now, .. }) = self.tools.get(name) else { return false };
            let is_relabelled = |reach: &Reach| {
                then.services.iter().any(|old| old.sink.name == reach.sink.name && old != reach)
            };
            now.level != then.level
                || now.sites != then.sites
                || now.services.iter().any(is_relabelled)
        };
        earlier.providers.iter().any(provider) || earlier.tools.iter().any(tool)
    }

    /// Whether the owner has asked for `listen`, or something is served there beyond health and metrics.
    pub(crate) fn needs_to_listen(&self) -> bool {
        self.config.listen_is_written
            || self.config.public_url.is_some()
            || self.channels.iter().any(|setup| setup.route.is_some())
    }

    /// Every channel but the terminal.
    pub(crate) fn remote_channels(&self) -> impl Iterator<Item = &Arc<ChannelSetup>> {
        self.channels.iter().filter(|setup| setup.id.as_str() != TERMINAL)
    }

    pub(crate) fn channel(&self, id: &str) -> Option<&Arc<ChannelSetup>> {
        self.channels.iter().find(|channel| channel.id.as_str() == id)
    }
}

impl ChannelSetup {
    pub(crate) fn is_like(&self, other: &ChannelSetup) -> bool {
        self.configured.is_like(&other.configured)
            && self.levels == other.levels
            && self.access == other.access
            && self.route == other.route
    }

    /// Whether its people are nobody in particular, whatever ids it reports.
    pub(crate) fn has_only_visitors(&self) -> bool {
        self.configured.package.manifest.senders == Some(Senders::Visitors)
    }

    /// Whether someone may be sent less than under `earlier`, or is no longer the owner.
    pub(crate) fn restricts(&self, earlier: &ChannelSetup) -> bool {
        let (now, then) = (self.levels, earlier.levels);
        now.channel < then.channel
            || now.groups < then.groups
            || now.strangers < then.strangers
            || earlier.access.owners.iter().any(|owner| !self.access.owners.contains(owner))
    }
}

pub(crate) struct Parts<'a> {
    pub(crate) config: Arc<Config>,
    pub(crate) registry: &'a Registry,
}

impl Parts<'_> {
    /// The name of the storage component in use.
    pub(crate) fn storage_name(&self) -> &str {
        self.config.storage.component.as_ref().map_or(self.registry.default_storage, Name::as_str)
    }

    pub(crate) fn storage(&self) -> Result<Arc<Configured>, FileError> {
        // Storage sees only sealed values, so any level will do.
        Ok(self.adapter(&self.config.storage.section, self.storage_name(), Kind::Storage, None)?.0)
    }

    fn provider(&self, provider: &ProviderConfig) -> Result<Provider, FileError> {
        let ProviderConfig { name, component, classification, context_tokens, fallback, section } =
            provider;
        let (configured, mut accepts) =
            self.adapter(section, component.as_str(), Kind::Provider, *classification)?;
        let forwarding = configured.forwarding_setting();
        if classification.is_none() && (forwarding.is_some() || !configured.is_on_this_machine()) {
            accepts = accepts.min(Level::Confidential);
        }
        if let Some(setting) = forwarding.filter(|_| accepts == Level::Restricted) {
            return Err(section.place.error(format!(
                "with this `{setting}`, the server passes each request on to a hosted service, so it \
                 cannot be RESTRICTED; remove `classification`, or lower it"
            )));
        }
        let context_tokens = context_tokens.or(configured.package.manifest.default_context_tokens);
        Ok(Provider {
            configured,
            context_tokens: context_tokens.map_or(CONTEXT_TOKENS, |tokens| tokens.get() as usize),
            fallback: *fallback,
            takes_tools: true.into(),
            sink: Sink { kind: SinkKind::Provider, name: name.to_string(), accepts },
        })
    }

    fn channel(
        &self,
        channel: &ChannelConfig,
        others: &[Arc<ChannelSetup>],
    ) -> Result<ChannelSetup, FileError> {
        let ChannelConfig { name, component, classification, section, .. } = channel;
        let (configured, level) =
            self.adapter(section, component.as_str(), Kind::Channel, *classification)?;
        let has_terminal = configured.package.manifest.grants.contains(&Device::Terminal);
        if has_terminal != (name.as_str() == TERMINAL) {
            let message = format!(
                "[channels.{TERMINAL}], and no other, takes a component with the `terminal` grant"
            );
            return Err(section.place.error(message));
        }
        let mut access = channel.access.clone();
        let is_bundled = self.registry.get(component.as_str()).is_some_and(|found| found.bundled);
        match configured.package.manifest.senders {
            Some(Senders::Owner) if is_bundled && access.owners.is_empty() => {
                access.owners.push("owner".to_owned())
            }
            Some(Senders::Visitors) if !access.owners.is_empty() => {
                return Err(section.place.error(format!(
                    "`{component}` is for visitors, who are never the owner; remove `owners`"
                )));
            }
            Some(Senders::Visitors) => _ = access.strangers.get_or_insert(Level::Public),
            Some(Senders::Owner) | None => {}
        }
        let route = route_of(channel, &configured, others)
            .map_err(|problem| section.place.error(problem))?;
        let (id, levels) = (ChannelId::new(name.as_str()), access.levels(level));
        Ok(ChannelSetup { id, configured, levels, access, route })
    }

    /// An adapter and its level, which is never above what its code is trusted with.
    fn adapter(
        &self,
        section: &Section,
        name: &str,
        kind: Kind,
        written: Option<Level>,
    ) -> Result<(Arc<Configured>, Level), FileError> {
        let component =
            self.registry.find(name, Some(kind)).map_err(|error| section.place.error(error))?;
        let trusted = component.level().map_err(|error| section.place.error(error))?;
        let default = match kind {
            _ if component.bundled => component.package.manifest.default_classification,
            Kind::Provider => Some(Level::Confidential),
            _ => None,
        };
        if let Some(written) = written.filter(|written| *written > trusted) {
            return Err(section.place.error(format!(
                "the classification is {written}, but `{name}` is trusted only with {trusted}; \
                 lower it, or run `triggerfish component classify {name} {written}`"
            )));
        }
        let level = written.or(default).unwrap_or(Level::Public).min(trusted);
        Ok((section.configure(component.package.clone(), &self.config.private_origins)?, level))
    }
}

/// No route lies within another, so that no channel is given what was meant for another.
fn route_of(
    channel: &ChannelConfig,
    configured: &Configured,
    others: &[Arc<ChannelSetup>],
) -> Result<Option<String>, String> {
    let path = match (&configured.package.manifest.route, &channel.route) {
        (None, None) => return Ok(None),
        (None, Some(_)) => {
            return Err(format!("`{}` is not called over HTTP; remove `route`", channel.component));
        }
        (Some(_), Some(written)) => written.clone(),
        (Some(declared), None) => {
            DeclaredRoute::tidy_path(declared.path.as_deref().unwrap_or(channel.name.as_str()))?
        }
    };
    let mut taken = others.iter().filter_map(|other| other.route.as_deref()).chain(OWN_PATHS);
    match taken.find(|taken| below(taken, &path).or(below(&path, taken)).is_some()) {
        Some(taken) => Err(format!(
            "its route is {path}, and {taken} is taken; give it another with `route = \"/PATH\"`"
        )),
        None => Ok(Some(path)),
    }
}
