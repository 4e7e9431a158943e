//! Where a plugin hands in a notification, which takes the labels of its session.

use std::sync::Arc;

use anyhow::{Result, ensure};
use triggerfish_gate::Guard;
use triggerfish_policy::{Priority, Sink, SinkKind, ToolProfile, UserId};
use triggerfish_sandbox::Notifier;

use crate::sessions::owner;
use crate::{Draft, Gateway};

pub(crate) struct Counter {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) guard: Guard,
    pub(crate) user: UserId,
    pub(crate) tool: ToolProfile,
}

#[async_trait::async_trait]
impl Notifier for Counter {
    async fn notify(
        &self,
        user: Option<String>,
        message: String,
        priority: Priority,
    ) -> Result<(), String> {
        let user = user.map_or_else(|| self.user.clone(), |name| UserId::new(name.trim()));
        self.take(user, message, priority).await.map_err(|error| format!("{error:#}"))
    }
}

impl Counter {
    async fn take(&self, user: UserId, message: String, mut priority: Priority) -> Result<()> {
        let from = (user != self.user).then(|| self.user.clone());
        // Only an effect waits for approval after outside content.
        ensure!(
            from.is_none() || self.tool.effect,
            "only a tool that has an effect may write to another user"
        );
        if priority == Priority::Critical && from.as_ref().is_some_and(|from| *from != owner()) {
            priority = Priority::Normal;
        }
        let accepts = self.gateway.installation.users.level_of(user.as_str())?;
        let sink = Sink { kind: SinkKind::Channel, name: format!("to {user}"), accepts };
        let cleared = self
            .guard
            .output("a notification", Some(&self.tool.name), &sink, message)
            .without_waiting()?;
        let (message, label) = (cleared.commit().await?.into_inner(), self.guard.live().taint());
        self.gateway.notify(Draft { user, from, message, priority, label }).await.map(drop)
    }
}
