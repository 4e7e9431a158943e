//! Actions that wait for the owner's word.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::sync::oneshot;
use triggerfish_gate::{ApprovalOutcome, Guard, lock};
use triggerfish_policy::{Level, SessionId, UserId};

use triggerfish_sandbox::Choice;

use crate::Gateway;
use crate::sessions::owner;

/// Short enough to type, and random so that a late answer does not hit a new question.
const IDS: std::ops::Range<u32> = 100_000..1_000_000;

#[derive(Default)]
pub(crate) struct Approvals(Mutex<BTreeMap<u32, Waiting>>);

struct Waiting {
    question: Question,
    answer: oneshot::Sender<bool>,
}

#[derive(Clone)]
pub(crate) struct Question {
    pub(crate) session: SessionId,
    pub(crate) guard: Guard,
    /// Who may answer besides the owner.
    pub(crate) user: Option<UserId>,
    pub(crate) subject: String,
    pub(crate) grounds: String,
    /// What would go ahead. It has the session's label.
    pub(crate) content: String,
}

/// A question that is open. Dropping it withdraws the question.
pub(crate) struct Asked<'a> {
    pub(crate) id: u32,
    approvals: &'a Approvals,
    answer: oneshot::Receiver<bool>,
}

/// A question, as the command line shows it.
#[derive(Serialize)]
pub struct PendingApproval {
    pub id: u32,
    pub session: SessionId,
    pub subject: String,
    pub grounds: String,
    /// None if the terminal may not be shown it.
    pub content: Option<String>,
}

pub(crate) fn choices(id: u32) -> Vec<Choice> {
    let choice = |title: &str| Choice {
        title: title.to_owned(),
        command: format!("/{} {id}", title.to_lowercase()),
    };
    vec![choice("Approve"), choice("Deny")]
}

impl Approvals {
    pub(crate) fn ask(&self, question: Question) -> Asked<'_> {
        let mut waiting = lock(&self.0);
        let mut id = fastrand::u32(IDS);
        while waiting.contains_key(&id) {
            id += 1;
        }
        let (sender, answer) = oneshot::channel();
        waiting.insert(id, Waiting { question, answer: sender });
        Asked { id, approvals: self, answer }
    }

    /// The question that `session` is waiting on, if `user` may answer it.
    pub(crate) fn of_session(&self, session: &SessionId, user: &UserId) -> Option<u32> {
        let is_it = |question: &Question| question.session == *session && question.is_for(user);
        lock(&self.0).iter().find(|(_, waiting)| is_it(&waiting.question)).map(|(id, _)| *id)
    }

    /// Answers for `user`, who may be shown `level`, and returns the session that asked.
    /// None if there is no such question, or it is above them or not theirs.
    pub(crate) fn answer(
        &self,
        id: u32,
        approve: bool,
        user: &UserId,
        level: Level,
    ) -> Option<SessionId> {
        let mut waiting = lock(&self.0);
        let question = &waiting.get(&id)?.question;
        if !question.is_for(user) || !question.guard.live().taint().level.flows_to(level) {
            return None;
        }
        let Waiting { question, answer } = waiting.remove(&id)?;
        answer.send(approve).ok().map(|()| question.session)
    }
}

impl Question {
    fn is_for(&self, user: &UserId) -> bool {
        *user == owner() || self.user.as_ref() == Some(user)
    }
}

impl Asked<'_> {
    pub(crate) async fn outcome(mut self, timeout: Duration) -> ApprovalOutcome {
        match tokio::time::timeout(timeout, &mut self.answer).await {
            Ok(Ok(true)) => ApprovalOutcome::Approved,
            Ok(_) => ApprovalOutcome::Denied,
            Err(_) => ApprovalOutcome::Expired,
        }
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.answer.close();
        let mut waiting = lock(&self.approvals.0);
        // Once answered, the id may have gone to another question.
        if waiting.get(&self.id).is_some_and(|found| found.answer.is_closed()) {
            waiting.remove(&self.id);
        }
    }
}

impl Gateway {
    pub async fn pending_approvals(&self) -> Result<Vec<PendingApproval>> {
        let terminal = self.terminal_sink()?;
        let questions: Vec<_> = lock(&self.approvals.0)
            .iter()
            .map(|(id, waiting)| (*id, waiting.question.clone()))
            .collect();
        let mut pending = Vec::new();
        for (id, Question { session, guard, subject, grounds, content, .. }) in questions {
            let content = match guard
                .output("a request for approval", None, &terminal, content)
                .for_the_owner()
            {
                Ok(cleared) => Some(cleared.commit().await?.into_inner()),
                Err(_) => None,
            };
            pending.push(PendingApproval { id, session, subject, grounds, content });
        }
        Ok(pending)
    }

    /// Answers from the command line.
    pub fn answer_approval(&self, id: u32, approve: bool) -> Result<()> {
        self.approvals.answer(id, approve, &owner(), self.terminal_sink()?.accepts).map(drop).with_context(|| {
            format!("nothing that the terminal may answer is waiting as {id}; see `triggerfish approval list`")
        })
    }
}
