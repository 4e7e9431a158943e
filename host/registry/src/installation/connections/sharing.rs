//! Connections that several plugins share: which of them get one, and telling the owner.

use std::collections::BTreeMap;

use anyhow::Result;
use triggerfish_policy::Name;

use super::{Connection, endpoint_of};
use crate::{Component, Components, Current, Tokens};

impl Connection {
    /// Whether `plugin` gets it, once it has been made. A damaged one is reported when it is used.
    pub(super) async fn is_open_to(&self, plugin: &Name) -> bool {
        let is_withheld =
            |tokens: Tokens| tokens.made_for.outranking(plugin, &self.sharers()).is_some();
        !self.tokens().await.is_ok_and(is_withheld)
    }

    /// A sentence on each plugin that declares the service, for when a token has been given.
    pub fn describe_use(&self) -> Vec<String> {
        if let Some(plugin) = &self.id.only_for {
            return vec![format!("It is used by `{plugin}` alone.")];
        }
        let sharers = self.sharers();
        let describe = |(name, level)| match self.made_for.outranking(name, &sharers) {
            None => format!("It is used by `{name}` at {level}."),
            Some(_) => {
                format!("`{name}` is only {level}, so it needs one of its own: --plugin {name}.")
            }
        };
        sharers.yields.iter().map(describe).collect()
    }

    /// The stored tokens with their plugins' current levels, if those differ.
    async fn with_current_levels(&self) -> Option<Tokens> {
        let mut tokens = self.tokens().await.ok()?;
        let now = tokens.made_for.updated(&self.sharers());
        (std::mem::replace(&mut tokens.made_for, now) != tokens.made_for).then_some(tokens)
    }
}

impl Current<'_> {
    /// Records the levels that each shared connection's plugins have now, so that blocking,
    /// replacing or removing one does not pass its connection to a lower plugin.
    pub(crate) async fn record_connection_levels(self) -> Result<()> {
        let resolved = self.resolved();
        let services = resolved.tools.values().flat_map(|tool| tool.services());
        let by_endpoint = BTreeMap::from_iter(services.map(|one| (endpoint_of(one), one)));
        for service in by_endpoint.into_values() {
            for user in self.people().ids() {
                let connection = &self.connection_for(service, &user, None);
                if connection.with_current_levels().await.is_some() {
                    let _renewing = connection.lock().await;
                    self.change(|edit| async move {
                        let Some(tokens) = connection.with_current_levels().await else {
                            return Ok(());
                        };
                        edit.store_tokens(&connection.id, &tokens).await
                    })
                    .await?;
                }
            }
        }
        Ok(())
    }

    /// A warning for each of a plugin's services whose shared connection it would get, or is
    /// denied.
    pub async fn connection_warnings(
        self,
        components: &Components,
        plugin: &Component,
    ) -> Vec<String> {
        let (name, mut warnings) = (plugin.name(), Vec::new());
        let configured = self.resolver(components).plugin(plugin);
        let (Ok(configured), None) = (configured, &plugin.author) else { return warnings };
        for service in &configured.services {
            for user in self.people().ids() {
                let own = self.connection_for(service, &user, Some(name)).tokens().await;
                let shared = self.connection_for(service, &user, None);
                let (Err(_), Ok(tokens)) = (own, shared.tokens().await) else { continue };
                let (connection, sharers) = (&service.connection, shared.sharers());
                warnings.extend(match (sharers.yields.get(name), tokens.made_for.outranking(name, &sharers)) {
                    (None, _) => Some(format!(
                        "`{name}` would use the existing connection `{connection}`, if classified as \
                         high as the plugins that it was made for"
                    )),
                    (Some(own), Some(other)) => Some(format!(
                        "`{name}` reads at {own}, so it is not given the connection `{connection}`, \
                         which was made for `{other}`; classify it as high, or give it its \
                         own with `triggerfish connect {} --plugin {name}`",
                        service.name
                    )),
                    (Some(_), None) => None,
                });
            }
        }
        warnings.dedup();
        warnings
    }
}
