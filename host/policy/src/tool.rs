//! A tool's levels and flags: its manifest, its plugin's level and the owner's overrides, combined.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::vouch::leaves;
use crate::{Arguments, Label, Level, Sink, SinkKind};

/// A service that a tool may call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reach {
    /// The service as a sink.
    pub sink: Sink,
    /// What reading it yields.
    pub yields: Level,
}

/// What the owner accepted about a tool on classifying its plugin.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolProfile {
    /// The name the model calls it by.
    pub name: String,
    /// The digest of its plugin's code and manifest.
    pub digest: String,
    /// Its plugin's level.
    pub level: Level,
    /// Empty for a tool with no network.
    pub services: Vec<Reach>,
    /// For a tool that may reach any origin: the domains that the owner has classified, longest
    /// first, and last all the rest.
    pub sites: Vec<Reach>,
    /// What its arguments are for.
    pub arguments: Arguments,
    /// Whether it changes anything.
    pub effect: bool,
    /// Whether an outsider could have written what it returns.
    pub outside_content: bool,
    /// The label of its code, which is above `Label::CLEAN` only if a session wrote it.
    pub code: Label,
}

impl ToolProfile {
    /// A tool that only computes.
    pub fn plain(name: String, digest: String, level: Level) -> ToolProfile {
        let (services, sites, arguments, effect, outside_content) = Default::default();
        ToolProfile {
            name,
            digest,
            level,
            services,
            sites,
            arguments,
            effect,
            outside_content,
            code: Label::CLEAN,
        }
    }

    /// Whether a session at `taint` may be told its name, which the agent may have chosen.
    pub fn may_be_named(&self, taint: Label) -> bool {
        self.code.level.flows_to(taint.level)
    }

    /// Whether it, or a service that it kept, has other levels than in `earlier`.
    pub fn is_relabelled_from(&self, earlier: &ToolProfile) -> bool {
        let is_relabelled = |now: &Reach| {
            earlier.services.iter().any(|then| then.sink.name == now.sink.name && then != now)
        };
        self.level != earlier.level
            || self.sites != earlier.sites
            || self.services.iter().any(is_relabelled)
    }

    /// The level that it reads, if none of the `sinks` may be sent that.
    pub fn reads_above(&self, sinks: impl IntoIterator<Item = Level>) -> Option<Level> {
        let yields = self.services.iter().map(|reach| reach.yields).reduce(Level::higher)?;
        Some(yields).filter(|yields| !sinks.into_iter().any(|accepts| yields.flows_to(accepts)))
    }

    /// Whether a call from a session at `level` is the user's own. `typed` is what they said in this
    /// turn. Nothing that a tool returned counts, or a list of contacts would vouch for writing to
    /// them all.
    pub fn is_vouched_for(&self, arguments: &Value, typed: &str, level: Level) -> bool {
        // A lookup consists only of its text, so none of that is free.
        let has_free = self.effect && level.higher(self.code.level) == Level::Public;
        self.arguments.are_vouched_for(arguments, typed, has_free)
    }

    /// Whether a call from a session at `level` would send model-written text to a PUBLIC sink.
    pub(crate) fn publishes(&self, arguments: &Value, level: Level) -> bool {
        let has_text = match arguments {
            Value::Object(arguments) => arguments.iter().any(|(name, value)| {
                !self.arguments.declared.contains(name) || !leaves(value).is_empty()
            }),
            other => !other.is_null(),
        };
        let mut reaches = self.services.iter().chain(&self.sites);
        has_text && level == Level::Public && reaches.any(|reach| reach.sink.accepts == level)
    }
}

/// The owner's `[plugins.NAME.services.SERVICE]`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceOverride {
    /// What reading it yields.
    pub yields: Option<Level>,
    /// The most it may be sent.
    pub accepts: Option<Level>,
}

/// The owner's `[plugins.NAME.tools.TOOL]`. Each key replaces the manifest's value, or the plugin's.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ToolOverride {
    /// False hides the tool.
    pub enabled: Option<bool>,
    level: Option<Level>,
    accepts: Option<Level>,
    effect: Option<bool>,
    outside_content: Option<bool>,
    destination: Option<Vec<String>>,
    free: Option<Vec<String>>,
    trusted: BTreeMap<String, Vec<String>>,
}

impl Reach {
    /// A service of a plugin at `level`. A manifest can only lower what it accepts; the owner can set both levels.
    pub fn of_service(
        name: &str,
        level: Level,
        declared: Option<Level>,
        written: ServiceOverride,
    ) -> Reach {
        let accepts = written.accepts.unwrap_or(level.lower(declared.unwrap_or(level)));
        let sink = Sink { kind: SinkKind::Service, name: name.to_owned(), accepts };
        Reach { sink, yields: written.yields.unwrap_or(level) }
    }

    /// The sites of a service at any origin. One that the owner has not classified is PUBLIC.
    pub fn of_sites(service: &str, classified: &[(String, Level)]) -> Vec<Reach> {
        let sites = classified.iter().cloned().chain([(service.to_owned(), Level::Public)]);
        let sink = |name, accepts| Sink { kind: SinkKind::Service, name, accepts };
        sites.map(|(name, level)| Reach { sink: sink(name, level), yields: level }).collect()
    }
}

impl ToolOverride {
    /// The level of the tool, whose plugin is at `plugin`.
    pub fn level_or(&self, plugin: Level) -> Level {
        self.level.unwrap_or(plugin)
    }

    /// The manifest's description of the arguments, with the owner's changes.
    pub fn arguments(&self, declared: Arguments) -> Arguments {
        let ToolOverride { destination, free, trusted, .. } = self.clone();
        let destination = destination.unwrap_or(declared.destination);
        Arguments { destination, free: free.unwrap_or(declared.free), trusted, ..declared }
    }

    /// Applies it to the profile that the manifest gives. Naming a recipient does not ask for anything
    /// to be done to them, so only a tool that lists its `free` arguments can be vouched for.
    pub fn apply(&self, mut tool: ToolProfile, declares_free: bool, vouching: bool) -> ToolProfile {
        for Reach { sink, yields } in &mut tool.services {
            sink.accepts = self.accepts.unwrap_or(sink.accepts);
            *yields = self.level_or(*yields);
        }
        let is_eligible = declares_free || self.free.is_some() || !self.trusted.is_empty();
        let arguments = if vouching && is_eligible {
            self.arguments(tool.arguments)
        } else {
            Arguments { declared: tool.arguments.declared, ..Arguments::default() }
        };
        let chooses_origin = !tool.sites.is_empty();
        let effect = chooses_origin || self.effect.unwrap_or(tool.effect);
        let outside_content =
            chooses_origin || self.outside_content.unwrap_or(tool.outside_content);
        ToolProfile { arguments, effect, outside_content, ..tool }
    }
}
