//! Jobs: turns that the agent takes later, with the labels of the session that asked for them.

mod running;
mod when;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use triggerfish_gate::{Changing, Gate, Kept, StoreError, Stored, Write, random_id};
use triggerfish_policy::{Label, Level, UserId};

use crate::Gateway;
use crate::owner_audit::audit_owner;

const PREFIX: &str = "cron:";
/// For one person at one level, so that a full list tells a lower session nothing.
const QUOTA: usize = 50;
const PROMPT_BYTES: usize = 8 << 10;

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
            audit_owner(&self.gate, "added", format!("a job for `{user}`")),
        )
        .await
    }

    /// Everyone's, with no more of each than the terminal may be shown.
    pub async fn jobs(&self) -> Result<Vec<Job>> {
        self.correct_jobs().await?;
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
        audit_owner(&self.gate, "removed", format!("job {}", id.trim())).await?;
        self.remove_job_if(id, |_| Ok(())).await
    }

    /// The zone that it names, or else its user's.
    pub fn zone_of_job(&self, job: &Job) -> TimeZone {
        let usual = self.installation.config().notifications.zone_of(&job.user);
        when::split_zone(&job.when, &usual).map_or(usual, |(_, zone)| zone)
    }

    /// Moves the runs that were planned in another zone, or while the clock was ahead.
    pub(crate) async fn correct_jobs(&self) -> Result<(), StoreError> {
        let now = Timestamp::now();
        if now.as_millisecond() < self.gate.calendar().last_steady_day().0 {
            return Ok(());
        }
        let corrected = |job: &Job| {
            // A disabled user's job has been put off on purpose.
            self.installation.users.level_of(job.user.as_str()).ok()?;
            when::corrected(&job.when, &self.zone_of_job(job), job.next_run, now)
        };
        for job in self.jobs_that(|job| corrected(job).is_some()).await? {
            let correct =
                |job: Job| Job { next_run: corrected(&job).unwrap_or(job.next_run), ..job };
            self.update_job(&job.id, |job| Some(correct(job))).await?;
            self.schedules.changed.notify_one();
        }
        Ok(())
    }

    /// Keeps the runs that were due before a restore at `time` from being made again.
    pub(crate) async fn mark_jobs_restored(
        &self,
        time: triggerfish_policy::Timestamp,
    ) -> Result<(), StoreError> {
        for job in self.jobs_that(|job| job.next_run.as_millisecond() <= time.0).await? {
            self.update_job(&job.id, |job| Some(Job { is_running: true, ..job })).await?;
        }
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
