//! Which components there are, and how far the owner trusts each.
//!
//! An added component is copied to `components/NAME/`. The owner's word on it is beside
//! that, in `NAME.trust`, and holds for one digest. `NAME.author` marks one that the agent wrote.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_policy::{Audience, Label, Level, UserId};
use triggerfish_sandbox::{Kind, Name, Package, did_you_mean};

use crate::Home;
use crate::home::{read_json, replace};
use crate::review::asks;

/// Where a component is in its lifecycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", content = "classification", rename_all = "UPPERCASE")]
pub enum Standing {
    /// Awaiting review. None of its code runs, and the model is not told of it.
    Untrusted,
    /// The owner trusts it with data up to this level.
    Classified(Level),
    Blocked,
}

impl fmt::Display for Standing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Standing::Untrusted => "UNTRUSTED",
            Standing::Classified(level) => level.name(),
            Standing::Blocked => "BLOCKED",
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trust {
    digest: String,
    #[serde(flatten)]
    pub(crate) standing: Standing,
    /// What that version asked for, to compare a later one with.
    pub(crate) asked: Vec<String>,
}

/// The session in which the agent wrote a plugin.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Authorship {
    pub(crate) user: UserId,
    pub(crate) label: Label,
    pub(crate) audience: Audience,
    /// The digest that a reviewer last looked at.
    pub(crate) inspected: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Component {
    pub(crate) package: Arc<Package>,
    pub(crate) standing: Standing,
    pub(crate) bundled: bool,
    /// The last word on any version of it.
    pub(crate) trust: Option<Trust>,
    pub(crate) author: Option<Authorship>,
}

#[derive(Clone)]
pub(crate) struct Registry {
    folder: PathBuf,
    /// Bundled ones first.
    pub(crate) components: Vec<Component>,
    /// Added ones that cannot be read, and why.
    pub(crate) damaged: BTreeMap<Name, String>,
    /// Earlier versions, which this process runs until the new one is classified and starts.
    pub(crate) superseded: BTreeMap<Name, Component>,
    absent: Vec<&'static str>,
}

/// The components that come with the program.
pub struct Bundle {
    /// The first storage component is the default one.
    pub packages: Vec<Package>,
    /// The names of those that are built apart from it, and have not been.
    pub absent: Vec<&'static str>,
}

impl Registry {
    pub(crate) fn read(home: &Home, Bundle { packages, absent }: Bundle) -> Result<Registry> {
        let folder = home.folder("components")?;
        let listing = fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let listing = listing.with_context(|| format!("could not read {}", folder.display()))?;
        let name_of =
            |entry: &fs::DirEntry| Name::try_from(entry.file_name().into_string().ok()?).ok();
        let mut names: Vec<Name> = listing.iter().filter_map(name_of).collect();
        names.sort();

        let (components, damaged, superseded) = Default::default();
        let mut registry = Registry { folder, components, damaged, superseded, absent };
        // An added component keeps its name even if a later release bundles one so called.
        for package in
            packages.into_iter().filter(|package| !names.contains(&package.manifest.name))
        {
            let component = registry.with_standing(package, true)?;
            registry.components.push(component);
        }
        for name in names {
            match registry.read_added(&name) {
                Ok(component) => registry.components.push(component),
                Err(error) => drop(registry.damaged.insert(name, format!("{error:#}"))),
            }
        }
        Ok(registry)
    }

    /// With each superseded version in its successor's place.
    pub(crate) fn as_running(&self) -> Registry {
        let mut running = self.clone();
        for component in &mut running.components {
            if let Some(earlier) = running.superseded.remove(component.name()) {
                *component = earlier;
            }
        }
        running
    }

    fn read_added(&self, name: &Name) -> Result<Component> {
        let package = Package::read(&self.folder.join(name.as_str()))?;
        ensure!(
            package.manifest.name == *name,
            "its manifest names it `{}`",
            package.manifest.name
        );
        self.with_standing(package, false)
    }

    fn with_standing(&self, package: Package, bundled: bool) -> Result<Component> {
        let name = &package.manifest.name;
        let (trust, author) = (
            read_json::<Trust>(&self.file(name, "trust"))?,
            read_json(&self.file(name, "author"))?,
        );
        let standing = match &trust {
            // A bundled component changes with the binary, which is trusted already.
            Some(trust) if bundled || trust.digest == package.digest => trust.standing,
            None if bundled && package.manifest.kind != Kind::Plugin => {
                Standing::Classified(Level::Restricted)
            }
            _ => Standing::Untrusted,
        };
        Ok(Component {
            package: Arc::new(package),
            standing,
            bundled,
            trust,
            author: author.filter(|_| !bundled),
        })
    }

    fn file(&self, name: &Name, extension: &str) -> PathBuf {
        self.folder.join(format!("{name}.{extension}"))
    }

    /// Writes one of the files beside a component, or with no `content` deletes it.
    fn write(&self, name: &Name, extension: &str, content: Option<&impl Serialize>) -> Result<()> {
        let path = self.file(name, extension);
        match content {
            Some(content) => replace(&path, &serde_json::to_vec(content)?),
            None if path.exists() => Ok(fs::remove_file(path)?),
            None => Ok(()),
        }
    }

    pub(crate) fn folder_of(&self, name: &Name) -> PathBuf {
        self.folder.join(name.as_str())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Component> {
        self.components.iter().find(|component| component.name().as_str() == name)
    }

    /// The component so called, or an error that suggests one of `kind`.
    pub(crate) fn find(&self, name: &str, kind: Option<Kind>) -> Result<&Component> {
        if let Some(why) = self.damaged.get(name) {
            bail!("component `{name}` is damaged ({why}); add it again, or remove it");
        }
        let fits = |component: &&Component| {
            kind.is_none_or(|kind| kind == component.package.manifest.kind)
        };
        let Some(component) = self.get(name) else {
            ensure!(
                !self.absent.contains(&name),
                "`{name}` needs a C compiler, so it is built apart; `triggerfish runtime install` adds it"
            );
            let names =
                self.components.iter().filter(fits).map(|component| component.name().as_str());
            bail!(
                "no component `{name}` is bundled or has been added; {}",
                did_you_mean(name, names)
            );
        };
        match kind {
            Some(kind) if !fits(&component) => {
                bail!("`{name}` is a {} component, not a {kind}", component.package.manifest.kind)
            }
            _ => Ok(component),
        }
    }

    /// Copies `package` into the home, in place of any earlier version.
    pub(crate) fn add(&mut self, package: &Package, mut author: Option<Authorship>) -> Result<()> {
        let name = &package.manifest.name;
        let staged = tempfile::Builder::new().prefix(".adding").tempdir_in(&self.folder)?;
        let (new, old) = (staged.path().join("new"), staged.path().join("old"));
        for (file, content) in package.files()? {
            let path = new.join(file);
            fs::create_dir_all(path.parent().unwrap_or(&new))?;
            replace(&path, &content)?;
        }
        if let Some(author) = &mut author {
            // Until the folder is swapped, the labels must cover the old code and the new.
            let earlier = self.get(name.as_str());
            let label = earlier
                .and_then(|earlier| earlier.author.as_ref())
                .map_or(author.label, |earlier| earlier.label.join(author.label));
            author.inspected =
                earlier.and_then(|earlier| earlier.author.as_ref()?.inspected.clone());
            self.write(
                name,
                "author",
                Some(&Authorship { label, audience: Audience::Direct, ..author.clone() }),
            )?;
            // Not even code that was classified before becomes active on the agent's word.
            let trust = earlier.and_then(|earlier| earlier.trust.clone());
            self.write(
                name,
                "trust",
                trust.map(|trust| Trust { digest: String::new(), ..trust }).as_ref(),
            )?;
        }
        let folder = self.folder_of(name);
        if folder.exists() {
            fs::rename(&folder, old)?;
        }
        fs::rename(new, folder)?;
        self.write(name, "author", author.as_ref())?;

        let component = self.read_added(name)?;
        self.forget(name.as_str());
        self.components.push(component);
        Ok(())
    }

    pub(crate) fn set_standing(&mut self, name: &Name, standing: Standing) -> Result<()> {
        let package = &self.find(name.as_str(), None)?.package;
        let trust =
            Trust { digest: package.digest.clone(), standing, asked: asks(&package.manifest) };
        self.write(name, "trust", Some(&trust))?;
        if let Some(component) =
            self.components.iter_mut().find(|component| component.name() == name)
        {
            (component.standing, component.trust) = (standing, Some(trust));
        }
        Ok(())
    }

    /// Notes which version of a plugin that the agent wrote is being looked at.
    pub(crate) fn note_inspection(&mut self, name: &str) -> Result<()> {
        let found = self.components.iter_mut().find(|component| component.name().as_str() == name);
        let Some(Component { package, author: Some(author), .. }) = found else { return Ok(()) };
        author.inspected = Some(package.digest.clone());
        let (name, author) = (package.manifest.name.clone(), author.clone());
        self.write(&name, "author", Some(&author))
    }

    /// The trust goes first, so that an interrupted removal leaves nothing that can run.
    pub(crate) fn remove(&mut self, name: &Name) -> Result<()> {
        self.write(name, "trust", None::<&Trust>)?;
        self.forget(name.as_str());
        self.superseded.remove(name);
        fs::remove_dir_all(self.folder_of(name))?;
        self.write(name, "author", None::<&Authorship>)
    }

    fn forget(&mut self, name: &str) {
        self.components.retain(|component| component.name().as_str() != name);
        self.damaged.remove(name);
    }
}

impl Component {
    pub(crate) fn name(&self) -> &Name {
        &self.package.manifest.name
    }

    /// Added, and with no word on this version yet.
    pub(crate) fn awaits_review(&self) -> bool {
        !self.bundled && self.standing == Standing::Untrusted
    }

    /// What its text, its name included, may reveal.
    pub(crate) fn label(&self) -> Label {
        self.author.as_ref().map_or(Label::CLEAN, |author| author.label)
    }

    /// The level it is trusted with, or why it may not run.
    pub(crate) fn level(&self) -> Result<Level> {
        let name = self.name();
        match self.standing {
            Standing::Classified(level) => Ok(level),
            Standing::Untrusted => bail!(
                "`{name}` is UNTRUSTED; review it with `triggerfish component inspect {name}`, \
                 and then run `triggerfish component classify {name} LEVEL`"
            ),
            Standing::Blocked => bail!(
                "`{name}` is blocked; `triggerfish component classify {name} LEVEL` lifts that"
            ),
        }
    }
}
