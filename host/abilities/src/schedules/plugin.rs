//! A plugin's view of its user's jobs.

use triggerfish_gate::RemoveError;
use triggerfish_sandbox::{Ability, Call, State};

use super::{Job, JobError, NewJob, Schedules};
use crate::bindings::api::schedules::{self, Failure};
use crate::bindings::{Answer, Host, failure, service};

pub(crate) const ABILITY: Ability = Ability {
    grant: Some(("schedules", "its user's jobs")),
    runs_scripts: false,
    link: |linker| schedules::add_to_linker::<_, Host>(linker, |state| state),
};

type Extras = Vec<(String, String)>;

fn schedules_for(call: &Call, changes: bool) -> Result<&Schedules, Failure> {
    if !call.guard.scope().is_direct() {
        Err(failure(JobError::InGroup))
    } else if changes && !call.tool.effect {
        Err(failure(JobError::NoEffect))
    } else {
        Ok(service::<Schedules>(call)?)
    }
}

fn lower(all: &Schedules, job: Job) -> schedules::Job {
    let offset = all.zone_of(&job).to_offset(job.next_run);
    let next_run = format!("{:.0}", job.next_run.display_with_offset(offset));
    schedules::Job { id: job.id, when: job.when, prompt: job.prompt, next_run, extras: Vec::new() }
}

async fn add(call: &Call, when: String, prompt: String) -> Result<schedules::Job, Failure> {
    let (all, live, scope) = (schedules_for(call, true)?, call.guard.live(), call.guard.scope());
    if scope.is_job() {
        return Err(failure(JobError::InJob));
    }
    let (user, label, authority) = (live.user().clone(), live.taint(), scope.recipient());
    // The call that asks for it has its own audit record.
    let added = all.add(NewJob { user, when, prompt, label, authority }, None).await;
    Ok(lower(all, added.map_err(failure)?))
}

async fn list(call: &Call) -> Result<Vec<schedules::Job>, Failure> {
    let all = schedules_for(call, false)?;
    let mut jobs = all.jobs.read(&call.guard, "the schedule").await.map_err(failure)?;
    jobs.sort_by_key(|job| job.next_run);
    Ok(jobs.into_iter().map(|job| lower(all, job)).collect())
}

async fn remove(call: &Call, id: &str) -> Result<(), Failure> {
    let removed = schedules_for(call, true)?.jobs.remove(&call.guard, id.trim()).await;
    removed.map_err(|error| match error {
        RemoveError::Missing => failure(JobError::Unknown),
        RemoveError::Lower { item, session } => failure(JobError::Lower { item, session }),
        RemoveError::Store(error) => failure(error),
    })
}

impl schedules::Host for State {
    async fn add(&mut self, when: String, prompt: String, _: Extras) -> Answer<schedules::Job> {
        Ok(add(self.call_with(&ABILITY)?, when, prompt).await)
    }

    async fn jobs(&mut self) -> Answer<Vec<schedules::Job>> {
        Ok(list(self.call_with(&ABILITY)?).await)
    }

    async fn remove(&mut self, id: String) -> Answer<()> {
        Ok(remove(self.call_with(&ABILITY)?, &id).await)
    }
}
