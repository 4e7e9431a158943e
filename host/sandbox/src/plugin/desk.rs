//! What a plugin's grants let it ask of the gateway.

use std::sync::Arc;

use triggerfish_policy::Priority;

use crate::bindings::{Answer, notifications, proposals, schedules, skills};
use crate::instance::State;
use crate::limits::Exceeded;
use crate::{Device, Failure, FailureKind, Job, SkillPage, SourceFile};

/// The gateway, as one call of one session sees it. An error is given to the plugin.
#[async_trait::async_trait]
pub trait Desk: Send + Sync {
    async fn propose(&self, files: Vec<SourceFile>) -> Result<(), String>;
    /// `user` is none for the session's own.
    async fn notify(
        &self,
        user: Option<String>,
        message: String,
        priority: Priority,
    ) -> Result<(), String>;
    async fn add_job(&self, when: String, prompt: String) -> Result<Job, String>;
    async fn jobs(&self) -> Result<Vec<Job>, String>;
    async fn remove_job(&self, id: String) -> Result<(), String>;
    async fn read_skill(&self, name: String, path: Option<String>) -> Result<SkillPage, String>;
}

impl State {
    async fn at_desk<T, F>(
        &mut self,
        device: Device,
        ask: impl FnOnce(Arc<dyn Desk>) -> F,
    ) -> Answer<T>
    where
        F: Future<Output = Result<T, String>>,
    {
        let answer = match self.granted(device)?.desk.clone() {
            Some(desk) => ask(desk).await,
            None => Err("there is no gateway here".to_owned()),
        };
        Ok(answer.map_err(|why| Failure::new(FailureKind::Other, why)))
    }
}

impl proposals::Host for State {
    async fn propose(&mut self, files: Vec<SourceFile>) -> wasmtime::Result<Result<(), String>> {
        if std::mem::replace(&mut self.granted(Device::Propose)?.has_proposed, true) {
            return Err(Exceeded::Ungranted.into());
        }
        let answer =
            self.at_desk(Device::Propose, |desk| async move { desk.propose(files).await }).await?;
        Ok(answer.map_err(|failure| failure.message))
    }
}

impl notifications::Host for State {
    async fn send(
        &mut self,
        notifications::Notification { user, message, priority, .. }: notifications::Notification,
    ) -> Answer<()> {
        let priority = match priority {
            notifications::Priority::Critical => Priority::Critical,
            notifications::Priority::Normal => Priority::Normal,
            notifications::Priority::Low => Priority::Low,
        };
        self.at_desk(
            Device::Notify,
            |desk| async move { desk.notify(user, message, priority).await },
        )
        .await
    }
}

impl schedules::Host for State {
    async fn add(&mut self, when: String, prompt: String, _: Vec<(String, String)>) -> Answer<Job> {
        self.at_desk(Device::Schedules, |desk| async move { desk.add_job(when, prompt).await })
            .await
    }

    async fn jobs(&mut self) -> Answer<Vec<Job>> {
        self.at_desk(Device::Schedules, |desk| async move { desk.jobs().await }).await
    }

    async fn remove(&mut self, id: String) -> Answer<()> {
        self.at_desk(Device::Schedules, |desk| async move { desk.remove_job(id).await }).await
    }
}

impl skills::Host for State {
    async fn read(&mut self, name: String, path: Option<String>) -> Answer<SkillPage> {
        self.at_desk(Device::Skills, |desk| async move { desk.read_skill(name, path).await }).await
    }
}
