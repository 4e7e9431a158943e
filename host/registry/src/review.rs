//! What a component can reach, change and keep, in the words that the owner reviews.

mod grants;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use triggerfish_policy::{Authorship, Name, Trust, one_line, without_path};
use triggerfish_sandbox::{Kind, Manifest, Package, PackageError, Sandbox, TomlFile};

use crate::resolved::Resolver;
use crate::{Component, Components, Origin, ResolvedConfig};
pub use grants::adapter_started;
use grants::{asks, capabilities, service_line, streams, tool_line};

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
    pub trust: Trust,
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
            trust: component.trust,
            description: one_line(&manifest.description),
            tools: manifest.tools.keys().cloned().collect(),
        }
    }

    pub fn of_all(components: &Components) -> Vec<Listing> {
        let damaged = components.damaged.iter().map(|(name, why)| Listing {
            name: name.clone(),
            kind: None,
            version: None,
            digest: None,
            bundled: false,
            trust: Trust::Untrusted,
            description: format!("Damaged: {}", one_line(why)),
            tools: Vec::new(),
        });
        components.all.iter().map(Listing::of).chain(damaged).collect()
    }
}

impl Review {
    pub(crate) fn new(
        sandbox: &Sandbox,
        resolver: &Resolver<'_>,
        resolved: &ResolvedConfig,
        component: &Component,
    ) -> Review {
        let manifest = &component.package.manifest;
        let mut warnings = Vec::new();
        let configured = (manifest.kind == Kind::Plugin)
            .then(|| {
                resolver
                    .plugin(component)
                    .inspect_err(|problem| warnings.push(problem.to_string()))
                    .ok()
            })
            .flatten();
        warnings.extend(resolved.unfit_tools(Some(&manifest.name)));
        if !manifest.tools.is_empty() {
            warnings.extend(resolved.crowded_models());
        }

        let mut grants = capabilities(sandbox, manifest);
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
                let reach = resolver.reach(&manifest.name, level, service);
                line += &format!("; yields {}, accepts {}", reach.yields, reach.sink.accepts);
            } else if let Some(accepts) = declared.accepts {
                line += &format!("; accepts at most {accepts}");
            }
            grants.push(line);
        }

        grants.extend(streams(manifest));

        if let Some(earlier) = resolver.components.superseded.get(&manifest.name) {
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
        let earlier = component.record.as_ref().filter(|_| component.awaits_review());
        let was_blocked = earlier.is_some_and(|earlier| earlier.trust == Trust::Blocked);
        let earlier =
            earlier.and_then(|earlier| Manifest::parse(&TomlFile::new("", &earlier.manifest)).ok());
        let (asked, asked_before) =
            (asks(sandbox, manifest), earlier.as_ref().map(|earlier| asks(sandbox, earlier)));
        let without = |asks: &[String], others: &[String]| {
            Vec::from_iter(asks.iter().filter(|ask| !others.contains(ask)).cloned())
        };
        let newly_asked = asked_before.as_ref().map(|before| without(&asked, before));
        let no_longer_asked = without(&asked_before.unwrap_or_default(), &asked);
        let signer = component.origin.as_ref().and_then(|origin| origin.signer);
        let trusted_signer = resolver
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
                .then(|| resolver.components.folder_of(&manifest.name)),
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

    pub fn for_a_chat(&self) -> String {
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
    /// Its trust, as a person reads it.
    pub fn status(&self) -> String {
        match self.trust {
            Trust::Classified(_) if self.bundled && self.kind != Some(Kind::Plugin) => {
                "bundled".to_owned()
            }
            trust => trust.to_string(),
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
