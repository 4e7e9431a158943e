//! Running each job when it is due.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use triggerfish_policy::Priority;

use super::{Job, when};
use crate::channel::Channel;
use crate::notifications::MESSAGE_BYTES;
use crate::text::{one_line, shortened};
use crate::{Draft, Gateway};

const LATE: SignedDuration = SignedDuration::from_secs(10);
/// How often a disabled user's job is put off.
const WHILE_DISABLED: SignedDuration = SignedDuration::from_hours(1);
/// The clock may be set, or the machine suspended, during a longer wait.
const LOOK_EVERY: Duration = Duration::from_secs(20);
/// Later than this, a wrong clock is likelier than a long rest.
const LONG_OVERDUE: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Gateway {
    /// Runs each job when it is due, and never two runs of one at a time. After `stop`, it returns
    /// when the runs in hand have ended.
    pub(crate) async fn keep_schedule(self: Arc<Gateway>, stop: CancellationToken) {
        let Some(_lease) = stop.run_until_cancelled(self.take_duty("schedule")).await else {
            return;
        };
        let (mut runs, mut running) = (JoinSet::new(), HashSet::new());
        loop {
            let (now, mut wait) = (Timestamp::now(), LOOK_EVERY);
            let is_idle =
                |job: &Job| !running.contains(&job.id) && !self.awaits_the_clock(job, now);
            let idle = self.correct_jobs().await.and(self.jobs_that(is_idle).await);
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
        let zone = self.zone_of_job(job);
        let lateness =
            if Timestamp::now().duration_since(job.next_run) > LATE { ", late" } else { "" };
        // The time also keeps a report from being taken for a duplicate of the last.
        let due = job.next_run.to_zoned_datetime(zone.clone());
        let due = due
            .strftime(if due.second() == 0 { "%a %-d %b %R %Z" } else { "%a %-d %b %T %Z" })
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
                "This run was cut short, or was due before a backup was restored, and may have had \
                 some effect. It was not repeated."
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

    /// A job that runs once is not spent on the word of a clock that has just jumped far past it.
    fn awaits_the_clock(&self, job: &Job, now: Timestamp) -> bool {
        !job.repeats
            && now.duration_since(job.next_run) > LONG_OVERDUE
            && self.gate.calendar().at_least(triggerfish_gate::now()).0
                < job.next_run.as_millisecond()
    }
}
