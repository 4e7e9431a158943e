//! Each user's own token for a plugin's service.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use triggerfish_gate::{Gate, lock};
use triggerfish_policy::UserId;
use triggerfish_sandbox::{
    Configured, Grant, Kind, Name, Secret, SecretSource, Service, did_you_mean,
};

use crate::installation::audit_owner;
use crate::oauth::Tokens;
use crate::registry::Component;
use crate::secrets::as_secret;
use crate::sessions::owner;
use crate::wiring::ActiveTool;
use crate::{Installation, OAuthClient};

/// A lock for each connection. A refresh token may work only once.
pub(crate) type Renewals = Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>;

/// One user's connection to one service, whether or not it has been made.
#[derive(Clone)]
pub struct Connection {
    installation: Arc<Installation>,
    user: UserId,
    pub service: Service,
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
            if plugin.level().is_ok() { 0 } else { 1 + u8::from(plugin.bundled) }
        };
        let best = declaring.clone().map(rank).min();

        let mut found = Vec::new();
        for plugin in declaring.filter(|plugin| Some(rank(plugin)) == best) {
            let configured = self.parts(&registry).plugin(plugin)?;
            let services =
                configured.services.iter().filter(|service| service.name.as_str() == name);
            found.extend(services.map(|service| self.connection_to(service, &user)));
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
            "several plugins have a service `{name}`, and send its token differently; pick one with --plugin"
        );
        Ok((connection, best == Some(0)))
    }

    fn connection_to(self: &Arc<Self>, service: &Service, user: &UserId) -> Connection {
        Connection { installation: self.clone(), user: user.clone(), service: service.clone() }
    }

    /// A tool's services, each with `user`'s own connection, if they have one.
    pub(crate) async fn tool_grants(
        self: &Arc<Self>,
        tool: &ActiveTool,
        user: &UserId,
    ) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for service in tool.services() {
            let is_connected = self.stored_secret(&name_of(user, service)).await?.is_some();
            let secret = is_connected
                .then(|| Arc::new(self.connection_to(service, user)) as Arc<dyn SecretSource>);
            grants.push(Grant { service: service.clone(), secret });
        }
        Ok(grants)
    }

    /// Plugins that name a service alike share its connection, which a reviewer has to know.
    pub(crate) async fn connections_it_would_use(
        &self,
        plugin: &Component,
        configured: &Configured,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        for service in configured.services.iter().filter(|_| plugin.level().is_err()) {
            if let Ok(Some(_)) = self.stored_secret(&name_of(&owner(), service)).await {
                let (name, connection) = (&service.name, &service.connection);
                warnings.push(format!("service `{name}` would use the owner's connection `{connection}`; classify it as high as what that can read"));
            }
        }
        warnings
    }
}

/// A token never follows a service to another address, or to another part of a request, where
/// the service might publish it.
fn name_of(user: &UserId, service: &Service) -> String {
    let origin = service.base.url.origin().ascii_serialization();
    format!("connection:{user}:{}:{origin}, in {}", service.connection, service.auth)
}

impl Connection {
    /// The only place that the token goes.
    pub fn origin(&self) -> String {
        self.service.base.url.origin().ascii_serialization()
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

    pub async fn set(&self, gate: &Gate, tokens: Tokens) -> Result<()> {
        let _renewing = self.lock().await;
        audit_owner(Some(gate), "set", self.name()).await?;
        self.store(&tokens).await
    }

    /// Forgets the token. The service itself is not told.
    pub async fn disconnect(&self, gate: &Gate) -> Result<()> {
        let (_renewing, name) = (self.lock().await, self.name());
        ensure!(
            self.installation.stored_secret(&name).await?.is_some(),
            "`{}` is not connected",
            self.service.name
        );
        audit_owner(Some(gate), "removed", name.clone()).await?;
        self.installation.open_vault().await?.set_secret(&name, None).await
    }

    fn name(&self) -> String {
        name_of(&self.user, &self.service)
    }

    async fn lock(&self) -> tokio::sync::OwnedMutexGuard<()> {
        let mutex = lock(&self.installation.renewals).entry(self.name()).or_default().clone();
        mutex.lock_owned().await
    }

    async fn store(&self, tokens: &Tokens) -> Result<()> {
        let text = zeroize::Zeroizing::new(serde_json::to_string(tokens)?);
        self.installation.open_vault().await?.set_secret(&self.name(), Some(&text)).await
    }

    async fn current(self, rejected: Option<Secret>) -> Result<Secret> {
        let _renewing = self.lock().await;
        let text =
            self.installation.stored_secret(&self.name()).await?.context("it was disconnected")?;
        let tokens: Tokens =
            serde_json::from_str(&text).ok().context("what is stored is damaged")?;
        let secret = tokens.secret()?;
        if rejected.as_ref() != Some(&secret) && !tokens.is_due() {
            return Ok(secret);
        }
        let Some(renewed) = tokens.renewed(&self.installation).await? else { return Ok(secret) };
        self.store(&renewed).await?;
        renewed.secret()
    }
}

#[async_trait::async_trait]
impl SecretSource for Connection {
    /// On a task of its own, so that stopping the call cannot lose a new refresh token.
    async fn secret(&self, rejected: Option<&Secret>) -> Result<Secret, String> {
        let secret = tokio::spawn(self.clone().current(rejected.cloned())).await;
        secret.map_err(Into::into).flatten().map_err(|error| {
            let name = &self.service.connection;
            format!("the connection to `{name}` cannot be used: {error:#}. If that lasts, run `triggerfish connect {name}`")
        })
    }
}
