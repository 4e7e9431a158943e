//! Whose token a call gets.
//!
//! Plugins that declare a service alike may share a user's token. None gets it at a lower level than
//! another that it was made for, or the same data would be read at both.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Level, Name, Reach, Scope, UserId};

/// Names one stored token.
#[derive(Clone, PartialEq)]
pub struct ConnectionId {
    /// Whose it is.
    pub user: UserId,
    /// The one plugin that it is for. None if it is shared.
    pub only_for: Option<Name>,
    /// The service's origin and where in a request the token goes. A token never follows a change of either.
    pub endpoint: String,
}

impl ConnectionId {
    /// Where to look for the token of a call by `user`. The first that exists is the only one that counts.
    pub fn candidates(
        user: &UserId,
        plugin: &Name,
        is_agent_written: bool,
        endpoint: &str,
    ) -> impl Iterator<Item = ConnectionId> {
        let scopes = [Some(plugin.clone())].into_iter().chain((!is_agent_written).then_some(None));
        scopes.map(|only_for| ConnectionId {
            user: user.clone(),
            only_for,
            endpoint: endpoint.to_owned(),
        })
    }

    /// Its name among the secrets.
    pub fn secret_name(&self) -> String {
        let plugin = self.only_for.as_ref().map_or("*", Name::as_str);
        format!("connection:{}:{plugin}:{}", self.user.as_str(), self.endpoint)
    }
}

/// The active plugins that declare one service alike.
#[derive(Default)]
pub struct Sharers {
    /// What the service yields to each.
    pub yields: BTreeMap<Name, Level>,
    /// The most that any of them reads from it or sends to it.
    highest: Option<Level>,
}

/// Why a connection cannot be changed from a chat.
pub enum ChatConnectError {
    /// No active plugin would use it.
    Unused,
    /// The service is trusted with this level, which is above the chat's.
    AboveChat(Level),
}

impl Sharers {
    /// Counts one tool's use of the service.
    pub fn add(&mut self, plugin: &Name, Reach { sink, yields }: &Reach) {
        let level = self.yields.entry(plugin.clone()).or_insert(*yields);
        *level = yields.higher(*level);
        self.highest =
            Some(yields.higher(sink.accepts).higher(self.highest.unwrap_or(Level::Public)));
    }

    /// An adapter could lie about who is speaking, and connect an account of its own. So a chat may
    /// connect only a service that is sent no more than the chat itself is.
    pub fn check_from_chat(&self, scope: Scope) -> Result<(), ChatConnectError> {
        match self.highest.ok_or(ChatConnectError::Unused)? {
            level if level.flows_to(scope.recipient()) => Ok(()),
            level => Err(ChatConnectError::AboveChat(level)),
        }
    }
}

/// The plugins that a shared token was made for, each at the last level that it was seen to have.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MadeFor(BTreeMap<Name, Option<Level>>);

impl MadeFor {
    /// For these plugins, whose levels are not known yet.
    pub fn new(plugins: impl Iterator<Item = Name>) -> MadeFor {
        MadeFor(plugins.map(|name| (name, None)).collect())
    }

    /// With the current levels. One that names no plugin is taken to be for all that declare the service.
    #[must_use]
    pub fn updated(&self, sharers: &Sharers) -> MadeFor {
        let mut plugins = self.0.clone();
        for (name, level) in &sharers.yields {
            if self.0.is_empty() || self.0.contains_key(name) {
                plugins.insert(name.clone(), Some(*level));
            }
        }
        MadeFor(plugins)
    }

    /// The higher plugin because of which `plugin` does not get the token.
    pub fn outranking(&self, plugin: &Name, sharers: &Sharers) -> Option<Name> {
        let (own, MadeFor(all)) = (*sharers.yields.get(plugin)?, self.updated(sharers));
        // One that was never seen to have a level may have had any.
        let unknown = if all.contains_key(plugin) { Level::Public } else { Level::Restricted };
        let higher = all.into_iter().find(|(_, level)| !level.unwrap_or(unknown).flows_to(own));
        higher.map(|(name, _)| name)
    }
}
