//! A home that this process holds: its config, components and secrets, but not its storage.
//!
//! Each change takes the gate, and is audited before it is made. There is none while storage
//! is not ready, and then only what storage itself needs may change.

use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::{Mutex, OnceCell, watch};
use triggerfish_gate::Gate;
use triggerfish_policy::Level;
use triggerfish_sandbox::{Kind, Name, Package, Sandbox};

use crate::calls::Calls;
use crate::cluster::Mirror;
use crate::config::TERMINAL;
use crate::connections::Renewals;
use crate::registry::{Authorship, Bundle, Component, Registry};
use crate::users::Users;
use crate::vault::Vault;
use crate::wiring::{Parts, Wiring};
use crate::{
    Config, Gateway, Home, HomeLock, Listing, Origin, Review, Standing, StorageChoice,
    runtime_folder,
};

pub struct Installation {
    lock: HomeLock,
    pub(crate) sandbox: Sandbox,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) wiring: watch::Sender<Arc<Wiring>>,
    /// Empty until the home has a key.
    pub(crate) vault: OnceCell<Vault>,
    pub(crate) users: Users,
    pub(crate) renewals: Renewals,
    pub(crate) calls: Calls,
    pub(crate) mirror: Mirror,
    /// Once storage is open.
    pub(crate) gateway: OnceLock<Weak<Gateway>>,
}

impl Installation {
    pub async fn open(
        lock: HomeLock,
        config: Config,
        bundled: Bundle,
    ) -> Result<Arc<Installation>> {
        let vault = Vault::find(&lock.home).await?;
        let key = vault.as_ref().map(|vault| vault.key.clone());
        let registry = Registry::read(&lock.home, bundled, key)?;
        let sandbox = Sandbox::new(lock.home.cache(), runtime_folder()?, config.precompiled_by)?;
        // Until it was sealed, what the agent wrote had its compiled form in the cache.
        let authored = registry.components.iter().filter(|component| component.author.is_some());
        authored.for_each(|component| sandbox.forget(&component.package));
        Ok(Arc::new(Installation {
            sandbox,
            users: Users::read(&lock.home)?,
            renewals: Renewals::default(),
            calls: Calls::default(),
            mirror: Mirror::default(),
            gateway: OnceLock::new(),
            vault: OnceCell::new_with(vault),
            wiring: watch::Sender::new(Arc::new(Wiring::new(&Arc::new(config), &registry))),
            registry: Mutex::new(registry),
            lock,
        }))
    }

    pub fn home(&self) -> &Home {
        &self.lock.home
    }

    /// Whether `triggerfish.toml` still says what it said when it was last applied.
    pub fn config_is_current(&self) -> bool {
        self.home().read_config().is_ok_and(|text| text.unwrap_or_default() == self.config().text)
    }

    /// The config as it is on disk now. One that has gone is not taken for an empty one.
    pub(crate) fn written_config(&self, storage: Option<&StorageChoice>) -> Result<Config> {
        let file = self.home().config_file();
        ensure!(
            file.exists() || self.config().text.is_empty(),
            "{} is missing; put it back",
            file.display()
        );
        Config::read(self.home(), storage)
    }

    /// Fails on the first part of the config that cannot run.
    pub fn check(&self) -> Result<()> {
        self.wiring().problems.first().map_or(Ok(()), |problem| Err(problem.clone().into()))
    }

    pub(crate) fn gateway(&self) -> Option<Arc<Gateway>> {
        self.gateway.get()?.upgrade()
    }

    pub(crate) fn wiring(&self) -> Arc<Wiring> {
        self.wiring.borrow().clone()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.wiring.borrow().config.clone()
    }

    pub(crate) fn parts<'a>(&self, registry: &'a Registry) -> Parts<'a> {
        Parts { config: self.config(), registry }
    }

    pub async fn components(&self) -> Vec<Listing> {
        Listing::of_all(&*self.registry.lock().await)
    }

    /// For the command line.
    pub async fn review(&self, name: &str) -> Result<Review> {
        let terminal = self.wiring().channel(TERMINAL).map(|setup| setup.levels.channel);
        self.review_for(name, terminal.unwrap_or(Level::Public)).await
    }

    /// For a reader who may be shown `level`.
    pub(crate) async fn review_for(&self, name: &str, level: Level) -> Result<Review> {
        let is_the_agents =
            self.registry.lock().await.get(name).is_some_and(|found| found.author.is_some());
        if is_the_agents {
            self.sharing(self.review_here(name, level)).await
        } else {
            self.review_here(name, level).await
        }
    }

    async fn review_here(&self, name: &str, level: Level) -> Result<Review> {
        let mut registry = self.registry.lock().await;
        registry.note_inspection(name)?;
        let component = registry.find(name, None)?;
        let mut review = Review::new(&self.parts(&registry), &self.wiring(), component);
        if component.author.is_some() && component.label().level.flows_to(level) {
            review.show_source(&component.package)?;
        }
        if let Ok(configured) = self.parts(&registry).plugin(component) {
            review.warnings.extend(self.shared_connections(component, &configured).await);
        }
        Ok(review)
    }

    /// Copies a checked package in. The agent can replace only what it wrote for the same user.
    pub(crate) async fn admit(
        &self,
        gate: Option<&Gate>,
        package: &Package,
        author: Option<Authorship>,
        origin: Option<Origin>,
    ) -> Result<()> {
        self.note_connection_levels().await?;
        self.sharing(self.admit_here(gate, package, author, origin)).await
    }

    async fn admit_here(
        &self,
        gate: Option<&Gate>,
        package: &Package,
        author: Option<Authorship>,
        origin: Option<Origin>,
    ) -> Result<()> {
        let (name, mut registry) = (&package.manifest.name, self.registry.lock().await);
        // Some file systems would give two spellings of a name one folder.
        let earlier = registry
            .components
            .iter()
            .find(|other| other.name().as_str().eq_ignore_ascii_case(name.as_str()))
            .cloned();
        let is_free = match (&earlier, &author) {
            (Some(other), _) if other.name() != name => false,
            // From another level, a rewrite would change what that level's sessions see.
            (Some(other), Some(author)) => {
                let is_own = |earlier: &Authorship| {
                    earlier.user == author.user && earlier.label.level == author.label.level
                };
                other.standing != Standing::Blocked && other.author.as_ref().is_some_and(is_own)
            }
            (Some(other), None) => !other.bundled || other.package.manifest.kind == Kind::Plugin,
            (None, _) => author.is_none() || !registry.damaged.contains_key(name),
        };
        ensure!(is_free, "the name `{name}` is taken; choose another");

        let is_same =
            earlier.as_ref().is_some_and(|earlier| earlier.package.digest == package.digest);
        ensure!(!is_same || author.is_none(), "`{name}` already is exactly that");

        let action = author.as_ref().map_or("added".to_owned(), |author| {
            format!("had the agent write, as `{}`,", author.user)
        });
        self.audit(gate, &registry, &action, name, &package.digest).await?;
        // State from a backup awaits the owner's plugin of this name, and not the agent's.
        if let (None, Some(_), Some(gate)) = (&earlier, &author, gate) {
            gate.forget_plugin_state(name.as_str()).await?;
        }
        let is_upgrade = |earlier: &&Component| {
            !is_same && earlier.level().is_ok() && earlier.author.is_none() && author.is_none()
        };
        let mut running = earlier.as_ref().filter(is_upgrade).cloned();
        if let Some(earlier) = &running {
            // Its files are about to go, so it must be loaded by then.
            running = self.sandbox.validate(&earlier.package, &drop).await.ok().and(running);
        }
        let revokes = !is_same
            && running.is_none()
            && earlier.as_ref().is_some_and(|earlier| earlier.level().is_ok());
        let added = match author {
            Some(author) => registry.add_authored(package, author, &self.open_vault().await?.key),
            None => tokio::task::block_in_place(|| registry.add(package, origin)),
        };
        let added = added.context("could not copy the component into the home");
        if let (Ok(()), Some(running)) = (&added, running) {
            registry.superseded.entry(name.clone()).or_insert(running);
        }
        self.rewire(&registry, revokes);
        if let Some(earlier) = earlier.filter(|earlier| earlier.package.digest != package.digest) {
            self.sandbox.forget(&earlier.package);
        }
        added
    }

    /// Classifies or blocks a component, as the owner. With a `digest`, only that version of it.
    pub async fn set_standing(
        &self,
        gate: Option<&Gate>,
        name: &str,
        standing: Standing,
        digest: Option<&str>,
    ) -> Result<()> {
        let is_unchanged = |component: &Component| {
            ensure!(
                digest.is_none_or(|digest| component.package.digest == digest),
                "`{name}` has changed since it was reviewed; review it again"
            );
            Ok(())
        };
        self.set_standing_if(gate, name, standing, "", is_unchanged).await
    }

    /// Likewise, if `may` agrees. `by` is added to the audit record.
    pub(crate) async fn set_standing_if(
        &self,
        gate: Option<&Gate>,
        name: &str,
        standing: Standing,
        by: &str,
        may: impl FnOnce(&Component) -> Result<()>,
    ) -> Result<()> {
        self.note_connection_levels().await?;
        let changed = self.sharing(self.set_standing_here(gate, name, standing, by, may)).await;
        changed.and(self.note_connection_levels().await)
    }

    async fn set_standing_here(
        &self,
        gate: Option<&Gate>,
        name: &str,
        standing: Standing,
        by: &str,
        may: impl FnOnce(&Component) -> Result<()>,
    ) -> Result<()> {
        let mut registry = self.registry.lock().await;
        let component = registry.find(name, None)?;
        let package = component.package.clone();
        let revokes = match (component.standing, standing) {
            (Standing::Classified(before), Standing::Classified(level)) => level != before,
            (_, standing) => standing == Standing::Blocked,
        };
        may(component)?;
        let inspected = component.author.as_ref().and_then(|author| author.inspected.as_ref());
        ensure!(
            standing == Standing::Blocked
                || inspected.is_none_or(|digest| *digest == package.digest),
            "the agent has changed `{name}` since it was inspected; inspect it again"
        );
        if standing == Standing::Blocked {
            self.ensure_not_storage(&registry, name)?;
        } else if let Some((tool, other)) = self.wiring().tools.iter().find(|(tool, other)| {
            package.manifest.tools.contains_key(*tool)
                && other.configured.package.manifest.name.as_str() != name
        }) {
            let other = &other.configured.package.manifest.name;
            bail!("`{other}` already has a tool called `{tool}`; block or remove it first");
        }
        let name = &package.manifest.name;
        self.audit(gate, &registry, &format!("marked {standing}{by}"), name, &package.digest)
            .await?;
        registry.set_standing(name, standing)?;
        if standing == Standing::Blocked {
            registry.superseded.remove(name);
        }
        self.rewire(&registry, revokes);
        if standing == Standing::Blocked {
            self.calls.end(name).await;
        }
        self.promote(&mut registry, name).await
    }

    pub async fn remove(&self, gate: Option<&Gate>, name: &str) -> Result<()> {
        // Other nodes must have ended its calls before its state goes, or they could leave more.
        let is_active_plugin = |found: &Component| {
            !found.bundled && found.package.manifest.kind == Kind::Plugin && found.level().is_ok()
        };
        if self.config().is_clustered()
            && self.registry.lock().await.get(name).is_some_and(is_active_plugin)
        {
            self.set_standing(gate, name, Standing::Blocked, None).await?;
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        self.note_connection_levels().await?;
        self.sharing(self.remove_here(gate, name)).await
    }

    async fn remove_here(&self, gate: Option<&Gate>, name: &str) -> Result<()> {
        let mut registry = self.registry.lock().await;
        let (name, digest) = match registry.damaged.get_key_value(name) {
            Some((name, _)) => (name.clone(), "damaged".to_owned()),
            None => {
                let component = registry.find(name, None)?;
                ensure!(
                    !component.bundled,
                    "`{name}` is part of the program; it can be blocked, but not removed"
                );
                (component.name().clone(), component.package.digest.clone())
            }
        };
        self.ensure_not_storage(&registry, name.as_str())?;
        self.audit(gate, &registry, "removed", &name, &digest).await?;
        let component = registry.get(name.as_str()).cloned();
        // Its state goes before its name is free, or another plugin could come by it.
        if component.is_some() {
            registry.set_standing(&name, Standing::Blocked)?;
        }
        registry.superseded.remove(&name);
        self.rewire(&registry, true);
        self.calls.end(&name).await;
        if let Some(gate) = gate {
            gate.forget_plugin_state(name.as_str()).await?;
        }
        let removed = registry.remove(&name).context("could not delete the component's files");
        self.rewire(&registry, false);
        if let Some(component) = component {
            self.sandbox.forget(&component.package);
            if let Ok(configured) = self.parts(&registry).plugin(&component) {
                self.forget_connections(&configured, &registry).await?;
            }
        }
        removed
    }

    fn ensure_not_storage(&self, registry: &Registry, name: &str) -> Result<()> {
        let in_use = self.parts(registry).storage_name() == name;
        ensure!(!in_use, "`{name}` is the storage in use; name another in triggerfish.toml first");
        Ok(())
    }

    async fn audit(
        &self,
        gate: Option<&Gate>,
        registry: &Registry,
        action: &str,
        name: &Name,
        digest: &str,
    ) -> Result<()> {
        let parts = self.parts(registry);
        let storage = parts.storage_name();
        ensure!(
            gate.is_some() || name.as_str() == storage,
            "the storage component `{storage}` is not ready, so this cannot be audited; \
             `triggerfish doctor` says why"
        );
        self.audit_or_defer(gate, action, format!("component `{name}` ({digest})")).await
    }
}
