//! Each user's own token for a plugin's service.

mod sharing;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::OwnedMutexGuard;
use triggerfish_gate::{Gate, lock};
use triggerfish_policy::{Level, UserId};
use triggerfish_sandbox::{
    Configured, Grant, Kind, Name, Secret, SecretSource, Service, did_you_mean,
};

use crate::oauth::Tokens;
use crate::owner_audit::audit_owner;
use crate::registry::{Component, Registry};
use crate::secrets::as_secret;
use crate::sessions::owner;
use crate::wiring::ActiveTool;
use crate::{Installation, OAuthClient};
pub(crate) use sharing::MadeFor;

/// A lock for each connection. A refresh token may work only once.
pub(crate) type Renewals = Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>;

/// One user's connection to one service, whether or not it has been made.
#[derive(Clone)]
pub struct Connection {
    installation: Arc<Installation>,
    user: UserId,
    pub service: Service,
    /// The one plugin that it is for. With none, plugins that declare the service alike may
    /// share it, but for those that the agent wrote.
    only_for: Option<Name>,
    /// Whom a new token would be for.
    made_for: MadeFor,
}

impl Installation {
    /// The owner's or `user`'s connection to the one service so called, and whether the plugin
    /// that declares it is classified.
    pub async fn connection(
        self: &Arc<Self>,
        name: &str,
        plugin: Option<&str>,
        user: Option<&str>,
    ) -> Result<(Connection, bool)> {
        let user = user.map_or(Ok(owner()), |name| self.users.id_of(name))?;
        let registry = self.registry.lock().await;
        let only = plugin.map(|plugin| registry.find(plugin, Some(Kind::Plugin))).transpose()?;
        let plugins = registry.components.iter().filter(|component| {
            component.package.manifest.kind == Kind::Plugin
                && only.is_none_or(|only| only.name() == component.name())
        });
        let declaring =
            plugins.clone().filter(|plugin| plugin.package.manifest.services.contains_key(name));
        // Classified plugins first, then those that await review, and then those merely on offer.
        let rank = |plugin: &Component| {
            (
                plugin.level().is_err(),
                plugin.author.is_some(),
                plugin.bundled && plugin.level().is_err(),
            )
        };
        let best = declaring.clone().map(rank).min();

        let mut found = Vec::new();
        for plugin in declaring.clone().filter(|plugin| Some(rank(plugin)) == best) {
            let only_for = (only.is_some() || plugin.author.is_some()).then(|| plugin.name());
            let configured = self.parts(&registry).plugin(plugin)?;
            let services =
                configured.services.iter().filter(|service| service.name.as_str() == name);
            found.extend(services.map(|service| self.connection_to(service, &user, only_for)));
        }
        let Some(connection) = found.pop() else {
            let known = plugins.flat_map(|plugin| plugin.package.manifest.services.keys());
            bail!(
                "no plugin has a service `{name}`; {}",
                did_you_mean(name, known.map(Name::as_str))
            );
        };
        ensure!(
            found.iter().all(|other| other.name() == connection.name()),
            "several plugins have a service `{name}`, and cannot share its token; pick one with \
             --plugin"
        );
        // One that awaits review may be what it is being made for.
        let is_meant = |plugin: &&Component| {
            let is_alike = |service: &Service| place_of(service) == place_of(&connection.service);
            plugin.author.is_none()
                && (!plugin.bundled || plugin.level().is_ok())
                && self
                    .parts(&registry)
                    .plugin(plugin)
                    .map_or(true, |own| own.services.iter().any(is_alike))
        };
        let made_for = MadeFor::new(declaring.filter(is_meant).map(|plugin| plugin.name().clone()));
        Ok((
            Connection { made_for, ..connection },
            best.is_some_and(|(is_unclassified, ..)| !is_unclassified),
        ))
    }

    fn connection_to(
        self: &Arc<Self>,
        service: &Service,
        user: &UserId,
        only_for: Option<&Name>,
    ) -> Connection {
        Connection {
            installation: self.clone(),
            user: user.clone(),
            service: service.clone(),
            only_for: only_for.cloned(),
            made_for: MadeFor::default(),
        }
    }

    /// A tool's services, each with `user`'s own connection, if they have one.
    pub(crate) async fn tool_grants(
        self: &Arc<Self>,
        tool: &ActiveTool,
        user: &UserId,
    ) -> Result<Vec<Grant>> {
        let (plugin, services) =
            (&tool.configured.package.manifest.name, tool.services().collect::<Vec<_>>());
        self.service_grants(plugin, tool.shares_connections(), services, user).await
    }

    pub(crate) async fn service_grants(
        self: &Arc<Self>,
        plugin: &Name,
        shares: bool,
        services: impl IntoIterator<Item = &Service>,
        user: &UserId,
    ) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for service in services {
            let mut secret: Option<Arc<dyn SecretSource>> = None;
            for only_for in [Some(plugin)].into_iter().chain(shares.then_some(None)) {
                if self.stored_secret(&name_of(user, service, only_for)).await?.is_some() {
                    let connection = self.connection_to(service, user, only_for);
                    if connection.is_open_to(plugin).await {
                        secret = Some(Arc::new(connection));
                    }
                    break;
                }
            }
            grants.push(Grant { service: service.clone(), secret });
        }
        Ok(grants)
    }

    async fn lock_connection(&self, name: &str) -> OwnedMutexGuard<()> {
        let mutex = lock(&self.renewals).entry(name.to_owned()).or_default().clone();
        mutex.lock_owned().await
    }

    async fn store_tokens(&self, name: &str, tokens: &Tokens) -> Result<()> {
        let text = zeroize::Zeroizing::new(serde_json::to_string(tokens)?);
        self.open_vault().await?.set_secret(name, Some(&text)).await
    }

    async fn stored_tokens(&self, name: &str) -> Result<Tokens> {
        let text = self.stored_secret(name).await?.context("it was disconnected")?;
        serde_json::from_str(&text).ok().context("what is stored is damaged")
    }

    /// Forgets every user's tokens for a removed plugin's services, but for those that another has.
    pub(crate) async fn forget_connections(
        &self,
        removed: &Configured,
        registry: &Registry,
    ) -> Result<()> {
        let others =
            registry.components.iter().filter(|other| !other.bundled || other.level().is_ok());
        let others: Vec<_> =
            others.filter_map(|other| self.parts(registry).plugin(other).ok()).collect();
        for service in &removed.services {
            let is_shared = others
                .iter()
                .flat_map(|other| &other.services)
                .any(|other| place_of(other) == place_of(service));
            let scopes = [Some(&removed.package.manifest.name)]
                .into_iter()
                .chain((!is_shared).then_some(None));
            for name in scopes
                .flat_map(|only_for| {
                    self.users.ids().into_iter().map(move |user| name_of(&user, service, only_for))
                })
                .collect::<Vec<_>>()
            {
                if self.stored_secret(&name).await?.is_some() {
                    self.open_vault().await?.set_secret(&name, None).await?;
                }
            }
        }
        Ok(())
    }
}

/// A token never follows a service to another address, or to another part of a request, where
/// the service might publish it.
fn place_of(service: &Service) -> String {
    format!(
        "{}:{}, in {}",
        service.connection,
        service.base.url.origin().ascii_serialization(),
        service.auth
    )
}

fn name_of(user: &UserId, service: &Service, only_for: Option<&Name>) -> String {
    format!("connection:{user}:{}:{}", only_for.map_or("*", Name::as_str), place_of(service))
}

impl Connection {
    /// The only place that the token goes.
    pub fn origin(&self) -> String {
        self.service.base.url.origin().ascii_serialization()
    }

    /// The most that the active plugins which share it read or send with it. None if there are none.
    pub(crate) fn level(&self) -> Option<Level> {
        let wiring = self.installation.wiring();
        let tools = wiring
            .tools
            .values()
            .filter(|tool| tool.shares_connections() && self.only_for.is_none());
        let reaches = tools.flat_map(|tool| tool.services().zip(&tool.profile.services));
        let shared = reaches.filter(|(service, _)| place_of(service) == place_of(&self.service));
        shared.map(|(_, reach)| reach.yields.max(reach.sink.accepts)).max()
    }

    /// None unless the manifest and the config say enough to sign in.
    pub fn oauth_client(&self) -> Option<OAuthClient> {
        OAuthClient::of(&self.service)
    }

    /// Connects with a token that the user has.
    pub async fn set_token(&self, gate: &Gate, token: &str) -> Result<()> {
        as_secret(token)?;
        if let Some(form) = self.service.auth.form().filter(|_| !token.contains(':')) {
            bail!("the secret for `{}` must be given as {form}", self.service.name);
        }
        self.set(gate, Tokens::fixed(token.trim())).await
    }

    pub async fn set(&self, gate: &Gate, mut tokens: Tokens) -> Result<()> {
        tokens.made_for = self.made_for_now();
        let _renewing = self.lock().await;
        audit_owner(gate, "set", self.name()).await?;
        self.installation.sharing(self.store(&tokens)).await
    }

    /// Forgets the token. The service itself is not told.
    pub async fn disconnect(&self, gate: &Gate) -> Result<()> {
        let (_renewing, name) = (self.lock().await, self.name());
        ensure!(
            self.installation.stored_secret(&name).await?.is_some(),
            "`{}` is not connected; give the same --plugin and --user as when connecting",
            self.service.name
        );
        audit_owner(gate, "removed", name.clone()).await?;
        self.installation
            .sharing(self.installation.open_vault().await?.set_secret(&name, None))
            .await
    }

    fn name(&self) -> String {
        name_of(&self.user, &self.service, self.only_for.as_ref())
    }

    async fn lock(&self) -> OwnedMutexGuard<()> {
        self.installation.lock_connection(&self.name()).await
    }

    async fn store(&self, tokens: &Tokens) -> Result<()> {
        self.installation.store_tokens(&self.name(), tokens).await
    }

    async fn current(self, rejected: Option<Secret>) -> Result<Secret> {
        let _renewing = self.lock().await;
        let is_good = |tokens: &Tokens| {
            Ok::<_, anyhow::Error>(rejected != Some(tokens.secret()?) && !tokens.is_due())
        };
        let tokens = self.tokens().await?;
        if is_good(&tokens)? {
            return tokens.secret();
        }

        // Another node may be renewing it, or have just done so.
        let gateway = self.installation.gateway().context("the gateway is stopping")?;
        let _lease = gateway
            .gate
            .lease(&format!("connection:{}", gateway.gate.store().blind(&[&self.name()])))
            .await?;
        self.installation.catch_up().await?;
        let tokens = self.tokens().await?;
        if is_good(&tokens)? {
            return tokens.secret();
        }
        let Some(renewed) = tokens.renewed(&self.installation).await? else {
            return tokens.secret();
        };
        // It may have been disconnected or replaced meanwhile.
        let keep = async {
            if self.tokens().await?.secret()? == tokens.secret()? {
                self.store(&renewed).await?;
            }
            Ok(())
        };
        self.installation.sharing(keep).await?;
        renewed.secret()
    }

    async fn tokens(&self) -> Result<Tokens> {
        self.installation.stored_tokens(&self.name()).await
    }
}

#[async_trait::async_trait]
impl SecretSource for Connection {
    /// On a task of its own, so that stopping the call cannot lose a new refresh token.
    async fn secret(&self, rejected: Option<&Secret>) -> Result<Secret, String> {
        let secret = tokio::spawn(self.clone().current(rejected.cloned())).await;
        secret.map_err(Into::into).flatten().map_err(|error| {
            let name = &self.service.connection;
            format!(
                "the connection to `{name}` cannot be used: {error:#}. If that lasts, run \
                 `triggerfish connect {name}`"
            )
        })
    }
}
