//! Which components there are, and how far the owner trusts each.
//!
//! An added component is copied to `components/NAME/`. The owner's word on it is beside
//! that, in `NAME.trust`, and holds for one digest.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_policy::Level;
use triggerfish_sandbox::{Kind, Name, Package, did_you_mean};

use crate::Home;
use crate::home::{read_if_present, replace};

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

#[derive(Serialize, Deserialize)]
struct Trust {
    digest: String,
    #[serde(flatten)]
    standing: Standing,
}

#[derive(Clone)]
pub(crate) struct Component {
    pub(crate) package: Arc<Package>,
    pub(crate) standing: Standing,
    pub(crate) bundled: bool,
}

#[derive(Clone)]
pub(crate) struct Registry {
    folder: PathBuf,
    /// Bundled ones first.
    pub(crate) components: Vec<Component>,
    /// Added ones that cannot be read, and why.
    pub(crate) damaged: BTreeMap<Name, String>,
}

impl Registry {
    pub(crate) fn read(home: &Home, bundled: Vec<Package>) -> Result<Registry> {
        let folder = home.folder("components")?;
        let listing = fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let listing = listing.with_context(|| format!("could not read {}", folder.display()))?;
        let name_of =
            |entry: &fs::DirEntry| Name::try_from(entry.file_name().into_string().ok()?).ok();
        let mut names: Vec<Name> = listing.iter().filter_map(name_of).collect();
        names.sort();

        let mut registry = Registry { folder, components: Vec::new(), damaged: BTreeMap::new() };
        // An added component keeps its name even if a later release bundles one so called.
        for package in bundled.into_iter().filter(|package| !names.contains(&package.manifest.name))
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
        let path = self.trust_file(&package.manifest.name);
        let trust =
            read_if_present(&path)?.map(|text| serde_json::from_str::<Trust>(&text)).transpose();
        let trust = trust.with_context(|| format!("{} is damaged; delete it", path.display()))?;
        let standing = match trust {
            // A bundled component changes with the binary, which is trusted already.
            Some(trust) if bundled || trust.digest == package.digest => trust.standing,
            None if bundled && package.manifest.kind != Kind::Plugin => {
                Standing::Classified(Level::Restricted)
            }
            _ => Standing::Untrusted,
        };
        Ok(Component { package: Arc::new(package), standing, bundled })
    }

    fn trust_file(&self, name: &Name) -> PathBuf {
        self.folder.join(format!("{name}.trust"))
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
    pub(crate) fn add(&mut self, package: &Package) -> Result<()> {
        let name = &package.manifest.name;
        let staged = tempfile::Builder::new().prefix(".adding").tempdir_in(&self.folder)?;
        let (new, old) = (staged.path().join("new"), staged.path().join("old"));
        for (file, content) in package.files()? {
            let path = new.join(file);
            fs::create_dir_all(path.parent().unwrap_or(&new))?;
            replace(&path, &content)?;
        }
        let folder = self.folder.join(name.as_str());
        if folder.exists() {
            fs::rename(&folder, old)?;
        }
        fs::rename(new, folder)?;

        let component = self.read_added(name)?;
        self.forget(name.as_str());
        self.components.push(component);
        Ok(())
    }

    pub(crate) fn set_standing(&mut self, name: &Name, standing: Standing) -> Result<()> {
        let path = self.trust_file(name);
        let component = self.components.iter_mut().find(|component| component.name() == name);
        let component = component.ok_or_else(|| anyhow!("there is no component `{name}`"))?;
        let trust = Trust { digest: component.package.digest.clone(), standing };
        replace(&path, &serde_json::to_vec(&trust)?)?;
        component.standing = standing;
        Ok(())
    }

    /// The trust goes first, so that an interrupted removal leaves nothing that can run.
    pub(crate) fn remove(&mut self, name: &Name) -> Result<()> {
        let trust = self.trust_file(name);
        if trust.exists() {
            fs::remove_file(trust)?;
        }
        self.forget(name.as_str());
        Ok(fs::remove_dir_all(self.folder.join(name.as_str()))?)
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
