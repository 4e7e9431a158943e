//! Jobs: turns that the agent takes later, with the labels of the session that asked for them.

mod when;

use std::collections::{BTreeMap, HashSet};

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use triggerfish_gate::{Changing, Gate, Kept, StoreError, Stored, Write, random_id};
use triggerfish_policy::{Label, Level, Priority, UserId};

use crate::channel::Channel;
use crate::installation::audit_owner;
use crate::notifications::MESSAGE_BYTES;
use crate::text::{one_line, shortened};
use crate::{Draft, Gateway};

const PREFIX: &str = "cron:";
/// For one person at one level, so that a full list tells a lower session nothing.
const QUOTA: usize = 50;
const PROMPT_BYTES: usize = 8 << 10;
const LATE: SignedDuration = SignedDuration::from_secs(10);
/// How often a disabled user's job is put off.
const WHILE_DISABLED: SignedDuration = SignedDuration::from_hours(1);
/// The clock may be set, or the machine suspended, during a longer wait.
const LOOK_EVERY: Duration = Duration::from_secs(20);

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub user: UserId,
    pub when: String,
    pub prompt: String,
    #[serde(flatten)]
    pub label: Label,
    /// The level of the chat that asked for it, whose word counts for no more.
    pub authority: Level,
    pub next_run: Timestamp,
    pub repeats: bool,
    /// Stored before a run, so that one which a crash cut short is not made again.
    pub is_running: bool,
}

#[derive(Default)]
pub(crate) struct Schedules {
    jobs: Kept<Jobs>,
    pub(crate) changed: Notify,
}

/// By id.
#[derive(Default)]
pub(crate) struct Jobs(BTreeMap<String, Job>);

impl Stored for Jobs {
    const TOPIC: &str = "jobs";

    async fn load(gate: &Gate) -> Result<Jobs, StoreError> {
        let jobs = gate.store().all::<Job>(PREFIX).await?;
        Ok(Jobs(jobs.into_iter().map(|job| (job.id.clone(), job)).collect()))
    }
}

impl Gateway {
    /// `audit` runs once the job is known to be sound, and before it is stored.
    pub(crate) async fn add_job(
        &self,
        user: UserId,
        when: String,
        prompt: String,
        label: Label,
        authority: Level,
        audit: impl Future<Output = Result<()>>,
    ) -> Result<Job> {
        let limit = self.installation.users.level_of(user.as_str())?;
        ensure!(label.level.flows_to(limit), "`{user}` may only be sent {limit}");
        ensure!(
            !prompt.trim().is_empty() && prompt.len() <= PROMPT_BYTES && when.len() <= 200,
            "say what the job is to do, in {} KiB at most",
            PROMPT_BYTES >> 10
        );
        let (next_run, repeats) = when::next(
            &when,
            &self.installation.config().notifications.zone_of(&user),
            Timestamp::now(),
        )?;
        let mut jobs = self.schedules.jobs.change(&self.gate).await?;
        let alike =
            jobs.0.values().filter(|job| job.user == user && job.label.level == label.level);
        ensure!(alike.count() < QUOTA, "there are {QUOTA} jobs already; remove one first");
        let job = Job {
            id: random_id::<5>()?,
            user,
            when,
            prompt,
            label,
            authority,
            next_run,
            repeats,
            is_running: false,
        };
        audit.await?;
        self.store_job(&mut jobs, &job.id, Some(job.clone())).await?;
        self.schedules.changed.notify_one();
        Ok(job)
    }

    /// Soonest first.
    pub(crate) async fn jobs_that(
        &self,
        is_wanted: impl Fn(&Job) -> bool,
    ) -> Result<Vec<Job>, StoreError> {
        let mut found: Vec<_> = self
            .schedules
            .jobs
            .read(&self.gate)
            .await?
            .0
            .values()
            .filter(|job| is_wanted(job))
            .cloned()
            .collect();
        found.sort_by_key(|job| job.next_run);
        Ok(found)
    }

    /// A run that has begun goes on to its end.
    pub(crate) async fn remove_job_if(
        &self,
        id: &str,
        may: impl FnOnce(&Job) -> Result<()>,
    ) -> Result<()> {
        let mut jobs = self.schedules.jobs.change(&self.gate).await?;
        may(jobs.0.get(id.trim()).context(NO_SUCH_JOB)?)?;
        Ok(self.store_job(&mut jobs, id.trim(), None).await?)
    }

    /// From the command line.
    pub async fn schedule(
        &self,
        user: &str,
        when: String,
        prompt: String,
        level: Level,
    ) -> Result<Job> {
        self.add_job(
            self.installation.users.id_of(user)?,
            when,
            prompt,
            Label::trusted(level),
            self.terminal_sink()?.accepts,
            audit_owner(Some(&self.gate), "added", format!("a job for `{user}`")),
        )
        .await
    }

    /// Everyone's, with no more of each than the terminal may be shown.
    pub async fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = self.jobs_that(|_| true).await?;
        for job in &mut jobs {
            let shown =
                self.for_the_terminal("a job", job.label, std::mem::take(&mut job.prompt)).await?;
            job.prompt = shown.unwrap_or_else(|| "(This terminal may not be shown it.)".to_owned());
        }
        Ok(jobs)
    }

    pub async fn bring_forward(&self, id: &str) -> Result<()> {
        ensure!(
            self.jobs_that(|job| job.id == id.trim() && job.is_running).await?.is_empty(),
            "that job is running now"
        );
        ensure!(
            self.update_job(id.trim(), |job| Some(Job { next_run: Timestamp::now(), ..job }))
                .await?,
            NO_SUCH_JOB
        );
        self.schedules.changed.notify_one();
        Ok(())
    }

    pub async fn unschedule(&self, id: &str) -> Result<()> {
        ensure!(!self.jobs_that(|job| job.id == id.trim()).await?.is_empty(), NO_SUCH_JOB);
        audit_owner(Some(&self.gate), "removed", format!("job {}", id.trim())).await?;
        self.remove_job_if(id, |_| Ok(())).await
    }

    /// Runs each job when it is due, and never two runs of one at a time. After `stop`, it returns
    /// when the runs in hand have ended.
    pub(crate) async fn keep_schedule(self: Arc<Gateway>, stop: CancellationToken) {
        let Some(_lease) = stop.run_until_cancelled(self.take_duty("schedule")).await else {
            return;
        };
        let (mut runs, mut running) = (JoinSet::new(), HashSet::new());
        loop {
            let (now, mut wait) = (Timestamp::now(), LOOK_EVERY);
            let idle = self.jobs_that(|job| !running.contains(&job.id)).await;
            for job in idle
                .inspect_err(|error| tracing::warn!("the schedule cannot be read: {error}"))
                .unwrap_or_default()
            {
                match Duration::try_from(now.duration_until(job.next_run)) {
                    Ok(until) => wait = wait.min(until),
                    Err(_) => {
                        running.insert(job.id.clone());
                        runs.spawn(self.clone().run_job(job));
                    }
                }
            }
            tokio::select! {
                Some(Ok(id)) = runs.join_next() => { running.remove(&id); }
                () = self.schedules.changed.notified() => {}
                () = tokio::time::sleep(wait) => {}
                () = stop.cancelled() => return drop(runs.join_all().await),
            }
        }
    }

    async fn run_job(self: Arc<Gateway>, job: Job) -> String {
        if let Err(error) = self.try_job(&job).await {
            tracing::warn!("job {} failed: {error:#}", job.id);
            tokio::time::sleep(LOOK_EVERY).await;
        }
        job.id
    }

    async fn try_job(self: &Arc<Gateway>, job: &Job) -> Result<()> {
        self.installation.catch_up().await?;
        let zone = self.installation.config().notifications.zone_of(&job.user);
        let lateness =
            if Timestamp::now().duration_since(job.next_run) > LATE { ", late" } else { "" };
        // The time also keeps a report from being taken for a duplicate of the last.
        let due = job.next_run.to_zoned_datetime(zone.clone());
        let due = due
            .strftime(if due.second() == 0 { "%a %-d %b %R" } else { "%a %-d %b %T" })
            .to_string();
        let title = format!(
            "**{}** ({due}{lateness})",
            shortened(&one_line(&job.prompt), 80).replace('*', "\\*")
        );

        let Ok(level) = self.installation.users.level_of(job.user.as_str()) else {
            let next_run = Timestamp::now().checked_add(WHILE_DISABLED)?;
            return Ok(self
                .update_job(&job.id, |job| Some(Job { next_run, ..job }))
                .await
                .map(drop)?);
        };
        let (report, label) = if job.is_running {
            (
                "This run was cut short, and may have had some effect. It was not repeated."
                    .to_owned(),
                job.label,
            )
        } else if self.update_job(&job.id, |job| Some(Job { is_running: true, ..job })).await? {
            Channel::run_job(self, job, level).await?
        } else {
            return Ok(());
        };
        let mut message = format!("{title}\n\n{report}");
        if message.len() > MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MESSAGE_BYTES - 100));
            message.push_str("\n\n(The rest was too long for a notification.)");
        }
        if let Err(error) = self
            .notify(Draft {
                user: job.user.clone(),
                from: None,
                message,
                priority: Priority::Normal,
                label,
            })
            .await
        {
            tracing::warn!("the report of job {} was not queued: {error:#}", job.id);
        }
        // Counted from now, so that all the times that were missed make one run.
        let next = when::next(&job.when, &zone, Timestamp::now()).ok().filter(|_| job.repeats);
        self.update_job(&job.id, |job| {
            next.map(|(next_run, _)| Job { next_run, is_running: false, ..job })
        })
        .await?;
        Ok(())
    }

    /// False if it has been removed.
    async fn update_job(
        &self,
        id: &str,
        change: impl FnOnce(Job) -> Option<Job>,
    ) -> Result<bool, StoreError> {
        let mut jobs = self.schedules.jobs.change(&self.gate).await?;
        let Some(job) = jobs.0.get(id).cloned() else { return Ok(false) };
        self.store_job(&mut jobs, id, change(job)).await.map(|()| true)
    }

    async fn store_job(
        &self,
        jobs: &mut Changing<'_, Jobs>,
        id: &str,
        job: Option<Job>,
    ) -> Result<(), StoreError> {
        let key = format!("{PREFIX}{id}");
        let write = job
            .as_ref()
            .map_or(Ok(Write::delete(key.clone())), |job| self.gate.store().put(key, job))?;
        jobs.commit(vec![write]).await?;
        jobs.0.remove(id);
        jobs.0.extend(job.map(|job| (id.to_owned(), job)));
        Ok(())
    }
}

pub(crate) const NO_SUCH_JOB: &str = "there is no such job; list them, and give one's id";
