//! A home that this process holds: its config, components and secrets, but not its storage.
//!
//! Each change takes the gate, and is audited before it is made. There is none while storage
//! is not ready, and then only what storage itself needs may change.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::sync::{Mutex, OnceCell, watch};
use triggerfish_gate::{AuditEvent, Gate};
use triggerfish_policy::UserId;
use triggerfish_sandbox::{
    Configured, Grant, Kind, Name, Package, Sandbox, Secret, SecretRef, Service, did_you_mean,
};

use crate::home::variable;
use crate::registry::Registry;
use crate::sessions::owner;
use crate::vault::Vault;
use crate::wiring::{ActiveTool, Parts, Wiring};
use crate::{Config, Home, HomeLock, Listing, Review, Standing};

pub struct Installation {
    lock: HomeLock,
    pub(crate) config: Config,
    pub(crate) sandbox: Sandbox,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) wiring: watch::Sender<Arc<Wiring>>,
    /// Empty until the home has a key.
    pub(crate) vault: OnceCell<Vault>,
}

impl Installation {
    /// The first storage component in `bundled` is the default one.
    pub async fn open(
        lock: HomeLock,
        config: Config,
        bundled: Vec<Package>,
    ) -> Result<Arc<Installation>> {
        let registry = Registry::read(&lock.home, bundled)?;
        Ok(Arc::new(Installation {
            sandbox: Sandbox::new(lock.home.cache())?,
            vault: OnceCell::new_with(Vault::find(&lock.home).await?),
            wiring: watch::Sender::new(Arc::new(Wiring::new(&config, &registry))),
            registry: Mutex::new(registry),
            config,
            lock,
        }))
    }

    pub fn home(&self) -> &Home {
        &self.lock.home
    }

    /// Whether `triggerfish.toml` still says what it said at start-up.
    pub fn config_is_current(&self) -> bool {
        self.home().read_config().is_ok_and(|text| text.unwrap_or_default() == self.config.text)
    }

    /// Fails on the first part of the config that cannot run.
    pub fn check(&self) -> Result<()> {
        self.wiring().problems.first().map_or(Ok(()), |problem| Err(problem.clone().into()))
    }

    pub(crate) fn wiring(&self) -> Arc<Wiring> {
        self.wiring.borrow().clone()
    }

    pub(crate) fn parts<'a>(&'a self, registry: &'a Registry) -> Parts<'a> {
        Parts { config: &self.config, registry }
    }

    pub async fn components(&self) -> Vec<Listing> {
        Listing::of_all(&*self.registry.lock().await)
    }

    pub async fn review(&self, name: &str) -> Result<Review> {
        let registry = self.registry.lock().await;
        Ok(Review::new(self.parts(&registry), &self.wiring(), registry.find(name, None)?))
    }

    /// Checks the component at `path` and copies it in, without running any of it.
    pub async fn add(&self, gate: Option<&Gate>, path: &Path) -> Result<Listing> {
        let package = Arc::new(Package::read(path)?);
        self.sandbox.validate(&package).await?;
        let name = &package.manifest.name;

        let mut registry = self.registry.lock().await;
        // Some file systems would give two spellings of a name one folder.
        let same_name = registry
            .components
            .iter()
            .find(|other| other.name().as_str().eq_ignore_ascii_case(name.as_str()));
        if let Some(other) = same_name.filter(|other| other.bundled || other.name() != name) {
            bail!("the name `{}` is taken; choose another in the manifest", other.name());
        }
        self.audit(gate, &registry, "added", name, &package.digest).await?;
        let added = registry.add(&package).context("could not copy the component into the home");
        self.rewire(&registry);
        added?;
        Ok(Listing::of(registry.find(name.as_str(), None)?))
    }

    /// Classifies or blocks a component.
    pub async fn set_standing(
        &self,
        gate: Option<&Gate>,
        name: &str,
        standing: Standing,
    ) -> Result<()> {
        let mut registry = self.registry.lock().await;
        let package = registry.find(name, None)?.package.clone();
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
        self.audit(gate, &registry, &format!("marked {standing}"), name, &package.digest).await?;
        registry.set_standing(name, standing)?;
        self.rewire(&registry);
        Ok(())
    }

    pub async fn remove(&self, gate: Option<&Gate>, name: &str) -> Result<()> {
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
        let removed = registry.remove(&name).context("could not delete the component's files");
        self.rewire(&registry);
        removed
    }

    fn ensure_not_storage(&self, registry: &Registry, name: &str) -> Result<()> {
        let in_use = self.parts(registry).storage_name() == name;
        ensure!(!in_use, "`{name}` is the storage in use; name another in triggerfish.toml first");
        Ok(())
    }

    /// Storage's own set-up is audited when it starts, with its digest and grants.
    async fn audit(
        &self,
        gate: Option<&Gate>,
        registry: &Registry,
        action: &str,
        name: &Name,
        digest: &str,
    ) -> Result<()> {
        let storage = self.parts(registry).storage_name();
        ensure!(
            gate.is_some() || name.as_str() == storage,
            "the storage component `{storage}` is not ready, so this cannot be audited; `triggerfish doctor` says why"
        );
        audit_owner(gate, action, format!("component `{name}` ({digest})")).await
    }

    fn rewire(&self, registry: &Registry) {
        self.wiring.send_replace(Arc::new(Wiring::new(&self.config, registry)));
    }

    /// Stores a secret for the config to name, and says where.
    pub async fn set_secret(&self, gate: Option<&Gate>, name: &str, text: &str) -> Result<String> {
        let name =
            SecretRef::Stored(Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?)
                .to_string();
        self.store_secret(gate, "set", &name, text).await
    }

    /// Stores the owner's token for a plugin's service, and returns the origin it is bound to.
    pub async fn connect(
        &self,
        gate: &Gate,
        service: &str,
        plugin: Option<&str>,
        token: &str,
    ) -> Result<String> {
        let service = self.plugin_service(service, plugin).await?;
        self.store_secret(Some(gate), "set", &connection_name(&owner(), &service), token).await?;
        Ok(service.base.origin().ascii_serialization())
    }

    async fn store_secret(
        &self,
        gate: Option<&Gate>,
        action: &str,
        name: &str,
        text: &str,
    ) -> Result<String> {
        Secret::new(text).map_err(|problem| anyhow!("that cannot be a secret: {problem}"))?;
        audit_owner(gate, action, name.to_owned()).await?;
        let vault = self.vault.get_or_try_init(|| Vault::create(self.home())).await?;
        vault.set_secret(name, text.trim()).await?;
        Ok(vault.secrets_place())
    }

    /// The one service so called. A classified plugin's comes before one that awaits review.
    async fn plugin_service(&self, name: &str, plugin: Option<&str>) -> Result<Service> {
        let registry = self.registry.lock().await;
        let only = plugin.map(|plugin| registry.find(plugin, Some(Kind::Plugin))).transpose()?;
        let plugins = registry.components.iter().filter(|component| {
            component.package.manifest.kind == Kind::Plugin
                && only.is_none_or(|only| only.name() == component.name())
        });
        let mut declaring: Vec<_> = plugins
            .clone()
            .filter(|plugin| plugin.package.manifest.services.contains_key(name))
            .collect();
        if declaring.iter().any(|plugin| plugin.level().is_ok()) {
            declaring.retain(|plugin| plugin.level().is_ok());
        }

        let mut found: Vec<Service> = Vec::new();
        for plugin in declaring {
            let configured = self.parts(&registry).plugin(plugin)?;
            found.extend(
                configured.services.iter().filter(|service| service.name.as_str() == name).cloned(),
            );
        }
        let Some(service) = found.pop() else {
            let known = plugins
                .flat_map(|plugin| plugin.package.manifest.services.keys())
                .map(Name::as_str);
            bail!("no plugin has a service `{name}`; {}", did_you_mean(name, known));
        };
        let agree = found.iter().all(|other| other.base.origin() == service.base.origin());
        ensure!(
            agree,
            "several plugins have a service `{name}`, at different addresses; pick one with --plugin"
        );
        Ok(service)
    }

    /// An adapter's services, each with the secret that the config names for it.
    pub(crate) async fn adapter_grants(&self, configured: &Configured) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for service in &configured.services {
            let secret = match &service.secret {
                Some(reference) => Some(self.resolve(reference).await?),
                None => None,
            };
            grants.push(Grant { service: service.clone(), secret });
        }
        Ok(grants)
    }

    /// A tool's services, each with `user`'s own token for it, if they have one.
    pub(crate) async fn tool_grants(&self, tool: &ActiveTool, user: &UserId) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for service in tool.services() {
            let secret = self.stored_secret(&connection_name(user, service)).await?;
            grants.push(Grant { service: service.clone(), secret });
        }
        Ok(grants)
    }

    async fn resolve(&self, reference: &SecretRef) -> Result<Secret> {
        match reference {
            SecretRef::Stored(name) => (self.stored_secret(&reference.to_string()).await?)
                .with_context(|| {
                    format!("the secret `{name}` is not set; run `triggerfish secret set {name}`")
                }),
            SecretRef::Environment(name) => {
                let text = variable(name.as_str()).with_context(|| {
                    format!("the config names `{reference}`, which is not set; export {name}")
                })?;
                Secret::new(&text.to_string_lossy())
                    .map_err(|problem| anyhow!("`{reference}` cannot be used: {problem}"))
            }
        }
    }

    async fn stored_secret(&self, name: &str) -> Result<Option<Secret>> {
        let Some(vault) = self.vault.get() else { return Ok(None) };
        vault.secret(name).await
    }
}

/// With the origin in the name, a token never follows a service to another address.
fn connection_name(user: &UserId, service: &Service) -> String {
    format!("connection:{user}:{}:{}", service.name, service.base.origin().ascii_serialization())
}

async fn audit_owner(gate: Option<&Gate>, action: &str, subject: String) -> Result<()> {
    let Some(gate) = gate else { return Ok(()) };
    Ok(gate
        .commit(Some(AuditEvent::OwnerAction { action: action.to_owned(), subject }), Vec::new())
        .await?)
}
