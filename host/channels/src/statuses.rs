//! How each remote channel is doing, and the routes that are open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::{Notify, watch};
use triggerfish_policy::{
    Audience, ChannelId, Label, Level, Name, Role, one_line, shortened, visible,
};
use triggerfish_registry::{ChannelSetup, ResolvedConfig};
use triggerfish_sandbox::Route;
use triggerfish_store::lock;

#[derive(Default, Clone)]
pub struct ChannelStatuses {
    statuses: Arc<Mutex<HashMap<ChannelId, Status>>>,
    /// Signals that a channel has a message to answer later. It outlives a restart of the channel.
    resend: Arc<Mutex<HashMap<ChannelId, Arc<Notify>>>>,
    pub routes: watch::Sender<HashMap<ChannelId, Arc<Route>>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelState {
    Connected,
    Connecting,
    /// Another node of the cluster is listening.
    Standby,
    /// It is waiting to start again.
    Failed,
    #[default]
    Stopped,
}

#[derive(Clone, Default, Serialize)]
pub struct Status {
    pub state: ChannelState,
    pub since: Option<Timestamp>,
    pub last_error: Option<Incident>,
}

#[derive(Clone, Serialize)]
pub struct Incident {
    pub time: Timestamp,
    pub message: String,
}

#[derive(Serialize)]
pub struct ChannelListing {
    pub name: ChannelId,
    pub component: Name,
    pub classification: Level,
    #[serde(flatten)]
    pub status: Status,
    /// Of its route.
    pub url: Option<String>,
}

impl ChannelStatuses {
    pub(crate) fn resend(&self, channel: &ChannelId) -> Arc<Notify> {
        lock(&self.resend).entry(channel.clone()).or_default().clone()
    }

    pub(crate) fn set(&self, channel: &ChannelId, state: ChannelState) {
        let mut statuses = lock(&self.statuses);
        let status = statuses.entry(channel.clone()).or_default();
        if status.state != state {
            (status.state, status.since) = (state, Some(Timestamp::now()));
        }
    }

    pub fn state(&self, channel: &ChannelId) -> ChannelState {
        lock(&self.statuses).get(channel).map(|status| status.state).unwrap_or_default()
    }

    /// Returns the text as it is stored.
    pub(crate) fn record_error(&self, channel: &ChannelId, text: &str) -> String {
        let message = visible(&shortened(&one_line(text), 400));
        let incident = Incident { time: Timestamp::now(), message: message.clone() };
        lock(&self.statuses).entry(channel.clone()).or_default().last_error = Some(incident);
        message
    }

    /// Every channel but the terminal, for the terminal.
    pub fn listings(&self, resolved: &ResolvedConfig) -> Result<Vec<ChannelListing>> {
        let terminal = resolved.terminal()?.scope(Role::Owner, Audience::Direct, None);
        let config = &resolved.config;
        let base = config.public_url.clone().unwrap_or_else(|| format!("http://{}", config.listen));
        let listing = |setup: &Arc<ChannelSetup>| {
            let mut status = lock(&self.statuses).get(&setup.id).cloned().unwrap_or_default();
            // The adapter may be quoting a message.
            let is_hidden = !terminal.may_show(Label::trusted(setup.level));
            if let Some(incident) = status.last_error.as_mut().filter(|_| is_hidden) {
                incident.message = "It may not be shown on this terminal.".to_owned();
            }
            ChannelListing {
                name: setup.id.clone(),
                component: setup.configured.package.manifest.name.clone(),
                classification: setup.level,
                status,
                url: setup.route.as_ref().map(|path| format!("{base}{path}")),
            }
        };
        Ok(resolved.remote_channels().map(listing).collect())
    }
}
