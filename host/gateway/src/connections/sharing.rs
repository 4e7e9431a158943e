//! Which plugins have a connection that was not made for one alone. None has it at a lower level
//! than another that it was made for, or the same data would be read at both.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use triggerfish_policy::Level;
use triggerfish_sandbox::{Configured, Name, Service};

use super::{Connection, name_of, place_of};
use crate::registry::Component;
use crate::{Installation, Tokens};

type Sharers = BTreeMap<Name, Level>;

/// The plugins that a connection was made for, each at the last level that it was seen to have.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MadeFor(BTreeMap<Name, Option<Level>>);

impl MadeFor {
    pub(super) fn new(plugins: impl Iterator<Item = Name>) -> MadeFor {
        MadeFor(plugins.map(|name| (name, None)).collect())
    }

    /// With the levels of today. One that names nobody is taken to be for all who declare it.
    fn given(&self, sharers: &Sharers) -> MadeFor {
        let mut plugins = self.0.clone();
        for (name, level) in sharers {
            if self.0.is_empty() || self.0.contains_key(name) {
                plugins.insert(name.clone(), Some(*level));
            }
        }
        MadeFor(plugins)
    }

    /// The plugin on whose account `plugin` may not have the connection.
    fn outranking(&self, plugin: &Name, sharers: &Sharers) -> Option<Name> {
        let (own, MadeFor(all)) = (sharers.get(plugin)?, self.given(sharers));
        // One that was never seen to have a level may have had any.
        let is_new = !all.contains_key(plugin);
        let outranks =
            |level: &Option<Level>| level.or(is_new.then_some(Level::Restricted)) > Some(*own);
        all.iter().find(|(_, level)| outranks(level)).map(|(name, _)| name.clone())
    }
}

impl Connection {
    /// Whether `plugin` may have it, once it has been made. A damaged one is reported when it is used.
    pub(super) async fn is_open_to(&self, plugin: &Name) -> bool {
        let sharers = self.installation.sharers_of(&self.service);
        let is_withheld = |tokens: Tokens| tokens.made_for.outranking(plugin, &sharers).is_some();
        self.only_for.is_some() || !self.tokens().await.is_ok_and(is_withheld)
    }

    /// Whom a token that is given now is for.
    pub(super) fn made_for_now(&self) -> MadeFor {
        self.made_for.given(&self.installation.sharers_of(&self.service))
    }

    /// A sentence on each plugin that declares the service, for when a token has been given.
    pub fn describe_use(&self) -> Vec<String> {
        if let Some(plugin) = &self.only_for {
            return vec![format!("It is used by `{plugin}` alone.")];
        }
        let sharers = self.installation.sharers_of(&self.service);
        let describe = |(name, level)| match self.made_for.outranking(name, &sharers) {
            None => format!("It is used by `{name}` at {level}."),
            Some(_) => {
                format!("`{name}` is only {level}, so it needs one of its own: --plugin {name}.")
            }
        };
        sharers.iter().map(describe).collect()
    }
}

impl Installation {
    /// Notes the levels that each shared connection's plugins have now, so that blocking, replacing or
    /// removing one does not hand its connection down.
    pub(crate) async fn note_connection_levels(&self) -> Result<()> {
        let wiring = self.wiring();
        let services = wiring.tools.values().flat_map(|tool| tool.services());
        let services = BTreeMap::from_iter(services.map(|service| (place_of(service), service)));
        for service in services.into_values() {
            let sharers = self.sharers_of(service);
            for user in self.users.ids() {
                let name = name_of(&user, service, None);
                let outdated = async || {
                    let mut tokens = self.stored_tokens(&name).await.ok()?;
                    let now = tokens.made_for.given(&sharers);
                    (std::mem::replace(&mut tokens.made_for, now) != tokens.made_for)
                        .then_some(tokens)
                };
                if outdated().await.is_some() {
                    let _renewing = self.lock_connection(&name).await;
                    let note = async {
                        let Some(tokens) = outdated().await else { return Ok(()) };
                        self.store_tokens(&name, &tokens).await
                    };
                    self.sharing(note).await?;
                }
            }
        }
        Ok(())
    }

    /// A warning for each of a plugin's services whose shared connection it would have, or is denied.
    pub(crate) async fn shared_connections(
        &self,
        plugin: &Component,
        configured: &Configured,
    ) -> Vec<String> {
        let (name, mut warnings) = (plugin.name(), Vec::new());
        for service in configured.services.iter().filter(|_| plugin.author.is_none()) {
            let (connection, sharers) = (&service.connection, self.sharers_of(service));
            for user in self.users.ids() {
                let own = self.stored_tokens(&name_of(&user, service, Some(name))).await;
                let (Err(_), Ok(shared)) =
                    (own, self.stored_tokens(&name_of(&user, service, None)).await)
                else {
                    continue;
                };
                warnings.extend(match (sharers.get(name), shared.made_for.outranking(name, &sharers)) {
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

    /// The active plugins that declare `service` alike, and what it yields to each.
    pub(super) fn sharers_of(&self, service: &Service) -> Sharers {
        let mut sharers = BTreeMap::new();
        for tool in self.wiring().tools.values().filter(|tool| tool.shares_connections()) {
            for (_, reach) in tool
                .services()
                .zip(&tool.profile.services)
                .filter(|(other, _)| place_of(other) == place_of(service))
            {
                let level = sharers
                    .entry(tool.configured.package.manifest.name.clone())
                    .or_insert(reach.yields);
                *level = reach.yields.max(*level);
            }
        }
        sharers
    }
}
