//! What a component can reach, change and keep, in the words that the owner reviews.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use triggerfish_policy::Level;
use triggerfish_sandbox::{
    Configured, DeclaredService, Device, Kind, Manifest, Method, Name, Package, PackageError,
    Senders, SettingType, TomlFile, Tool,
};

use crate::registry::{Authorship, Component, Registry};
use crate::text::{one_line, without_path};
use crate::turn::crowded_models;
use crate::wiring::{Parts, Wiring};
use crate::{Origin, Standing};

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
    grants: Vec<String>,
    tool_details: Vec<String>,
    keeps: Option<String>,
    /// What it asks for beyond the version that was last reviewed, if one was.
    newly_asked: Option<Vec<String>>,
    no_longer_asked: Vec<String>,
    /// The version that was last reviewed, if this one awaits review.
    reviewed_version: Option<String>,
    was_blocked: bool,
    origin: Option<Origin>,
    /// The owner's name for its signer, if that is among the trusted keys.
    trusted_signer: Option<Name>,
    /// Where its files are, unless it is bundled or sealed.
    folder: Option<PathBuf>,
    /// For one that the agent wrote: its files, by path.
    source: BTreeMap<String, String>,
    settings: Vec<String>,
    /// What would keep it from working.
    pub warnings: Vec<String>,
    /// The addresses in it that the owner gave.
    #[serde(skip)]
    owners_urls: Vec<String>,
}

impl Listing {
    fn of(component: &Component) -> Listing {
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
    pub(crate) fn new(parts: &Parts<'_>, wiring: &Wiring, component: &Component) -> Review {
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
        if !manifest.tools.is_empty() {
            warnings.extend(crowded_models(wiring));
        }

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

        grants.extend(streams(manifest));

        if let Some(earlier) = parts.registry.superseded.get(&manifest.name) {
            let version = one_line(&earlier.package.manifest.version);
            let until = if manifest.kind == Kind::Storage {
                "it restarts"
            } else {
                "this one is classified and starts"
            };
            warnings.push(format!(
                "a gateway that is running keeps the last version ({version}) until {until}"
            ));
        }
        if let Some(Authorship { user, label, .. }) = &component.author {
            warnings.push(format!(
                "the agent wrote it, for `{user}` alone, in a session that was {label}. Each use \
                 raises a session to that. Read its code"
            ));
        }
        let tool_details = (manifest.tools.iter()).map(|(name, tool)| {
            // Nobody has a server's manifest to read, and the model is shown this too.
            let schema = if manifest.made_from.is_some() {
                format!(" {}", tool.parameters)
            } else {
                String::new()
            };
            format!("{}: {}{schema}", tool_line(manifest, name, tool), one_line(&tool.description))
        });
        let earlier = component.trust.as_ref().filter(|_| component.awaits_review());
        let was_blocked = earlier.is_some_and(|earlier| earlier.standing == Standing::Blocked);
        let earlier =
            earlier.and_then(|earlier| Manifest::parse(&TomlFile::new("", &earlier.manifest)).ok());
        let (asked, asked_before) = (asks(manifest), earlier.as_ref().map(asks));
        let without = |asks: &[String], others: &[String]| {
            Vec::from_iter(asks.iter().filter(|ask| !others.contains(ask)).cloned())
        };
        let newly_asked = asked_before.as_ref().map(|before| without(&asked, before));
        let no_longer_asked = without(&asked_before.unwrap_or_default(), &asked);
        let signer = component.origin.as_ref().and_then(|origin| origin.signer);
        let trusted_signer = parts
            .config
            .trusted_keys
            .iter()
            .find(|(_, key)| Some(**key) == signer)
            .map(|(name, _)| name.clone());
        let settings = manifest.settings.iter().map(|(name, setting)| {
            let need = match &setting.default {
                Some(default) => format!("default {default}"),
                None if setting.optional => "optional".to_owned(),
                None => "required".to_owned(),
            };
            format!("{name} ({need}): {}", one_line(&setting.description))
        });
        let made = [manifest].into_iter().chain(&earlier).filter(|one| one.made_from.is_some());
        let written = configured.iter().flat_map(|configured| &configured.services).filter(|one| {
            manifest.services.get(&one.name).is_none_or(|declared| declared.url != one.url())
        });
        let owners_urls = (made.flat_map(|one| one.services.values()).map(|one| one.url.as_str()))
            .chain(written.map(|service| service.url()))
            .map(str::to_owned)
            .collect();
        Review {
            owners_urls,
            listing: Listing::of(component),
            tool_details: tool_details.collect(),
            settings: settings.collect(),
            keeps: (manifest.kind == Kind::Plugin).then(|| {
                format!(
                    "up to {} MiB of state for each user at each level, until it is removed",
                    manifest.state_mib
                )
            }),
            folder: (!component.bundled && component.author.is_none())
                .then(|| parts.registry.folder_of(&manifest.name)),
            source: BTreeMap::new(),
            newly_asked,
            no_longer_asked,
            reviewed_version: earlier.map(|earlier| one_line(&earlier.version)),
            was_blocked,
            origin: component.origin.clone(),
            trusted_signer,
            grants,
            warnings,
        }
    }

    pub(crate) fn show_source(&mut self, package: &Package) -> Result<(), PackageError> {
        let files = package.files()?.into_iter();
        self.source.extend(files.map(|(path, file)| (path, String::from_utf8_lossy(&file).into())));
        Ok(())
    }

    pub(crate) fn for_a_chat(&self) -> String {
        let mut urls = Vec::from_iter(&self.owners_urls);
        urls.sort_by_key(|url| std::cmp::Reverse(url.len()));
        urls.into_iter().fold(self.to_string(), |text, url| text.replace(url, &without_path(url)))
    }

    /// What an upgrade adds, if this is one.
    pub fn news(&self) -> String {
        let (now, verdict) = (
            self.listing.version.as_deref().unwrap_or_default(),
            if self.was_blocked { "blocked" } else { "reviewed" },
        );
        let versions = self
            .reviewed_version
            .as_ref()
            .map(|then| format!("\nThis is version {now}. You last {verdict} version {then}."));
        match &self.newly_asked {
            Some(asks) => {
                versions.unwrap_or_default()
                    + &section(
                        "Since its last review it newly asks for",
                        asks,
                        "\nIt has changed since its last review, and asks for nothing new.",
                    )
                    + &section("It no longer asks for", &self.no_longer_asked, "")
            }
            None => String::new(),
        }
    }

    /// Where it came from and who signed it, if it came from a registry or is signed.
    pub fn provenance(&self) -> String {
        let Some(Origin { pinned, signer, .. }) = &self.origin else { return String::new() };
        let from =
            pinned.as_ref().map(|pinned| format!("\nIt came from {pinned}")).unwrap_or_default();
        from + &match (signer, &self.trusted_signer) {
            (Some(key), Some(name)) => format!("\nIt is signed by `{name}` ({key})"),
            (Some(key), None) => {
                format!("\nIt is signed by {key}, which is not among [trusted_keys]")
            }
            (None, _) if pinned.is_some() => "\nIt is not signed".to_owned(),
            (None, _) => String::new(),
        }
    }

    pub fn reach(&self) -> String {
        section("It can use only", &self.grants, "\nIt has no network and no files.")
    }
}

impl Listing {
    /// Its standing, as a person reads it.
    pub fn status(&self) -> String {
        match self.standing {
            Standing::Classified(_) if self.bundled && self.kind != Some(Kind::Plugin) => {
                "bundled".to_owned()
            }
            standing => standing.to_string(),
        }
    }
}

impl fmt::Display for Review {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Listing { name, kind, version, digest, description, .. } = &self.listing;
        let (version, digest) =
            (version.as_deref().unwrap_or_default(), digest.as_deref().unwrap_or_default());
        write!(
            formatter,
            "{name} {version} ({}, {}): {description}\n{digest}",
            kind.unwrap_or_default(),
            self.listing.status()
        )?;
        let parts = [
            self.folder
                .as_ref()
                .map(|folder| format!("\nIts files are in {}", folder.display()))
                .unwrap_or_default(),
            self.provenance(),
            self.news(),
            self.reach(),
            section("Tools", &self.tool_details, ""),
            section("It can keep", self.keeps.as_slice(), ""),
            section("Settings", &self.settings, ""),
            section("Warnings", &self.warnings, ""),
        ];
        formatter.write_str(&parts.concat())?;
        // Marked, so that no line of it can pass for the host's.
        self.source.iter().try_for_each(|(path, text)| {
            write!(
                formatter,
                "\n{}:\n  | {}",
                one_line(path),
                text.trim_end().replace('\n', "\n  | ")
            )
        })
    }
}

fn section(title: &str, lines: &[String], if_empty: &str) -> String {
    if lines.is_empty() {
        if_empty.to_owned()
    } else {
        format!("\n{title}:\n  {}", lines.join("\n  "))
    }
}

/// All that a manifest asks for, in lines that change whenever what they stand for does.
fn asks(manifest: &Manifest) -> Vec<String> {
    let services = manifest.services.iter().map(|(name, declared)| {
        let accepts = declared.accepts.map_or("the plugin's level", Level::name);
        format!("{}; accepts {accepts}", service_line(manifest, name, declared, &declared.url))
    });
    let defaults = (manifest
        .settings
        .iter()
        .filter(|(_, setting)| matches!(setting.kind, SettingType::Url | SettingType::Address)))
    .filter_map(|(name, setting)| {
        Some(format!("setting {name}, by default {}", setting.default.as_ref()?))
    });
    let tools = manifest.tools.iter().map(|(name, tool)| {
        let told = manifest
            .made_from
            .as_ref()
            .map(|_| format!(": {} {}", one_line(&tool.description), tool.parameters));
        format!("tool {}{}", tool_line(manifest, name, tool), told.unwrap_or_default())
    });
    let terms = [
        Some(format!("to be a {}", manifest.kind)),
        (manifest.state_mib > 1).then(|| format!("{} MiB of state", manifest.state_mib)),
        (manifest.kind == Kind::Plugin && !manifest.guards_state)
            .then(|| "state that outside content may replace".to_owned()),
        (manifest.senders == Some(Senders::Visitors))
            .then(|| "to take messages from anyone".to_owned()),
        manifest.clusters.then(|| "to be shared by a cluster".to_owned()),
    ];
    terms
        .into_iter()
        .flatten()
        .chain(devices(manifest))
        .chain(services)
        .chain(streams(manifest))
        .chain(defaults)
        .chain(tools)
        .collect()
}

fn tool_line(manifest: &Manifest, name: &Name, tool: &Tool) -> String {
    let services: Vec<_> =
        manifest.services.keys().filter(|service| tool.uses(service)).map(Name::as_str).collect();
    let reach = if services.is_empty() {
        "no network".to_owned()
    } else {
        format!("uses {}", services.join(", "))
    };
    let effect =
        if tool.has_effect(manifest) { "changes things" } else { "claims to change nothing" };
    let outside =
        if tool.returns_outside_content(manifest) { "returns" } else { "claims to return no" };
    let destination = if tool.destination.is_empty() {
        String::new()
    } else {
        format!("; goes to {}", tool.destination.join(", "))
    };
    let free = tool
        .free
        .as_ref()
        .map(|free| format!("; needs no approval if the user typed all but [{}]", free.join(", ")))
        .unwrap_or_default();
    format!("{name} ({reach}; {effect}; {outside} outside content{destination}{free})")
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
        Some(line + &service.secret.iter().map(|secret| format!(" ({secret})")).collect::<String>())
    });
    let streams = configured
        .streams
        .iter()
        .map(|stream| format!("stream {}: connections to {stream}", stream.name));
    let revealed = configured.revealed.values().map(|secret| format!("the secret {secret} itself"));
    devices(manifest).into_iter().chain(services).chain(streams).chain(revealed).collect()
}

fn streams(manifest: &Manifest) -> impl Iterator<Item = String> {
    let streams = manifest.streams.iter().map(|(name, stream)| {
        one_line(&format!(
            "stream {name}: connections to {}{}, by default on port {}",
            stream.address,
            if stream.subdomains { " and any host under it" } else { "" },
            stream.default_port
        ))
    });
    let revealed = manifest.settings.iter().filter(|(_, setting)| setting.revealed);
    streams.chain(
        revealed.map(|(name, _)| {
            format!("the secret that `{name}` names, which it is given and can read")
        }),
    )
}

fn devices(manifest: &Manifest) -> Vec<String> {
    let describe = |device: &Device| match device {
        Device::Directory => format!("files in storage/{} in the home", manifest.name),
        Device::DataDirectory => {
            "files in data/ in the home, as any storage with this grant can".to_owned()
        }
        Device::Propose => "the handing in of new plugins, which await review".to_owned(),
        Device::Terminal => "the terminal, where it speaks as the owner".to_owned(),
        Device::Folders => "the folders that you mount for it".to_owned(),
        Device::Code => "the running of code, which has its state and no network".to_owned(),
        Device::Schedules => "its user's jobs".to_owned(),
        Device::Skills => "the skills that you add".to_owned(),
        Device::Notify => {
            "the sending of notifications, to its user and, with an effect, to others".to_owned()
        }
    };
    let route = manifest.route.as_ref().map(|route| match &route.bearer {
        Some(setting) => {
            format!("a route on the gateway's address, for callers who bear `{setting}`")
        }
        None => "a route on the gateway's address, for any caller".to_owned(),
    });
    manifest.grants.iter().map(describe).chain(route).collect()
}

fn service_line(manifest: &Manifest, name: &Name, declared: &DeclaredService, url: &str) -> String {
    let methods: Vec<_> = declared.methods.iter().copied().map(Method::as_str).collect();
    if declared.is_any_origin() {
        return format!(
            "service {name}: {} at any public address, with no credential",
            methods.join(", ")
        );
    }
    let secret = match declared.secret.as_slice() {
        settings @ [_, ..] => {
            let settings: Vec<_> = settings.iter().map(|setting| format!("`{setting}`")).collect();
            format!(", with {} in {}", settings.join(", "), declared.auth)
        }
        [] if manifest.kind == Kind::Plugin => {
            format!(
                ", with your `{}` connection, if any, in {}",
                declared.connection.as_ref().unwrap_or(name),
                declared.auth
            )
        }
        [] => String::new(),
    };
    let sign_in = declared.oauth.as_ref().map(|oauth| {
        let servers = oauth.urls().cloned().collect::<Vec<_>>().join(" and ");
        format!("; signs in at {servers}, for the scopes [{}]", oauth.scopes.join(" "))
    });
    one_line(&format!(
        "service {name}: {} under {url}{secret}{}",
        methods.join(", "),
        sign_in.unwrap_or_default()
    ))
}

/// The tools, of `plugin` or of all, that every session would be refused.
pub(crate) fn unfit_tools(wiring: &Wiring, plugin: Option<&Name>) -> Vec<String> {
    let best_channel =
        wiring.channels.iter().map(|channel| channel.levels.channel).max().unwrap_or(Level::Public);
    let tools = wiring.tools.values().filter(|tool| match plugin {
        Some(name) => *name == tool.configured.package.manifest.name,
        None => tool.may_be_named(Level::Public),
    });
    let warnings = tools.filter_map(|tool| {
        let yields = tool.profile.services.iter().map(|reach| reach.yields).max()?;
        let unfit = match wiring.providers.best_level() {
            _ if yields > best_channel => "channel",
            Some(best) if yields > best => "provider",
            _ => return None,
        };
        Some(format!(
            "`{}` reads {yields} data, and no {unfit} may be sent that, so it will be refused; \
             classify its plugin lower, or configure a {unfit} at that level",
            tool.profile.name
        ))
    });
    warnings.collect()
}
