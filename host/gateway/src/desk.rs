//! What the gateway does for a plugin that has the grants. All that it keeps for one takes the labels
//! of the plugin's session.

mod proposals;

use std::sync::Arc;

use anyhow::{Result, ensure};
use triggerfish_gate::Guard;
use triggerfish_policy::{Audience, Label, Priority, Sink, SinkKind, ToolProfile, UserId};
use triggerfish_sandbox::{self as sandbox, SkillPage, SourceFile};

use crate::channel::JOB_CHANNEL;
use crate::schedules::{Job, NO_SUCH_JOB};
use crate::sessions::owner;
use crate::{Draft, Gateway};

pub(crate) struct Desk {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) guard: Guard,
    pub(crate) user: UserId,
    pub(crate) tool: ToolProfile,
}

fn told<T>(result: Result<T>) -> Result<T, String> {
    result.map_err(|error| format!("{error:#}"))
}

#[async_trait::async_trait]
impl sandbox::Desk for Desk {
    async fn propose(&self, files: Vec<SourceFile>) -> Result<(), String> {
        told(self.take_proposal(files).await)
    }

    async fn notify(
        &self,
        user: Option<String>,
        message: String,
        priority: Priority,
    ) -> Result<(), String> {
        let user = user.map_or_else(|| self.user.clone(), |name| UserId::new(name.trim()));
        told(self.take_notification(user, message, priority).await)
    }

    async fn add_job(&self, when: String, prompt: String) -> Result<sandbox::Job, String> {
        told(self.take_job(when, prompt).await)
    }

    async fn jobs(&self) -> Result<Vec<sandbox::Job>, String> {
        told(self.list_jobs().await)
    }

    async fn remove_job(&self, id: String) -> Result<(), String> {
        let level = self.guard.live().taint().level;
        let may = |job: &Job| {
            ensure!(job.user == self.user && job.label.level <= level, NO_SUCH_JOB);
            // Its going would tell a lower session something.
            ensure!(
                job.label.level == level,
                "that job is {}, and this session {level}; ask again after /new",
                job.label.level
            );
            Ok(())
        };
        told(self.may_schedule(true))?;
        told(self.gateway.remove_job_if(&id, may).await)
    }

    async fn read_skill(&self, name: String, path: Option<String>) -> Result<SkillPage, String> {
        told(self.gateway.read_skill(&self.guard, name.trim(), path).await)
    }
}

impl Desk {
    async fn take_notification(
        &self,
        user: UserId,
        message: String,
        mut priority: Priority,
    ) -> Result<()> {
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

    fn may_schedule(&self, changes: bool) -> Result<()> {
        ensure!(
            self.guard.live().record().key.audience == Audience::Direct,
            "jobs are seen to in a direct chat"
        );
        ensure!(
            !changes || self.tool.effect,
            "only a tool that has an effect may change the schedule"
        );
        Ok(())
    }

    async fn take_job(&self, when: String, prompt: String) -> Result<sandbox::Job> {
        self.may_schedule(true)?;
        let live = self.guard.live();
        ensure!(live.record().key.channel.as_str() != JOB_CHANNEL, "a job cannot add jobs");
        Ok(self.lower(
            self.gateway
                .add_job(
                    self.user.clone(),
                    when,
                    prompt,
                    live.taint(),
                    self.guard.scope().recipient(),
                    // The call that asks for it has its record.
                    async { Ok(()) },
                )
                .await?,
        ))
    }

    async fn list_jobs(&self) -> Result<Vec<sandbox::Job>> {
        self.may_schedule(false)?;
        let level = self.guard.live().taint().level;
        let jobs = self
            .gateway
            .jobs_that(|job| job.user == self.user && job.label.level.flows_to(level))
            .await?;
        self.guard
            .read(
                "the schedule",
                jobs.iter().fold(Label::CLEAN, |label, job| label.join(job.label)),
            )
            .await?;
        Ok(jobs.into_iter().map(|job| self.lower(job)).collect())
    }

    fn lower(&self, job: Job) -> sandbox::Job {
        let offset = self.gateway.zone_of_job(&job).to_offset(job.next_run);
        let Job { id, when, prompt, next_run, .. } = job;
        sandbox::Job {
            id,
            when,
            prompt,
            next_run: format!("{:.0}", next_run.display_with_offset(offset)),
            extras: Vec::new(),
        }
    }
}
