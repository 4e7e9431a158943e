//! Actions that wait for a person's word.

mod posted;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use triggerfish_gate::{ApprovalOutcome, Guard, now};
use triggerfish_policy::{Level, SessionId, Timestamp, UserId};
use triggerfish_sandbox::Choice;

use crate::Gateway;
use crate::channel::ReplyTo;
use crate::sessions::owner;
use crate::standing::Coverage;
pub(crate) use posted::Posted;

/// Short enough to type, and random so that a late answer does not hit a new question.
pub(crate) const IDS: std::ops::Range<u32> = 100_000..1_000_000;

#[derive(Default)]
pub(crate) struct Approvals(watch::Sender<BTreeMap<u32, Waiting>>);

struct Waiting {
    question: Question,
    answer: oneshot::Sender<Answer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Approve,
    Deny,
    /// Approves, and makes a standing approval of it.
    Always,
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
    /// Whether it is more than a chat is shown.
    pub(crate) is_too_long: bool,
    pub(crate) expires: Timestamp,
    /// What `Always` would cover, if it is an answer.
    pub(crate) coverage: Option<Coverage>,
    /// That of the turn that waits.
    pub(crate) reply_to: ReplyTo,
}

/// What is stored of a question, so that a restart asks the same one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredQuestion {
    pub(crate) id: u32,
    pub(crate) expires: Timestamp,
    /// The length of the conversation when it was asked.
    pub(crate) position: usize,
    /// A keyed hash of all that an answer would cover.
    pub(crate) binding: String,
}

/// A question that is open. Dropping it withdraws the question.
pub(crate) struct Asked<'a> {
    pub(crate) id: u32,
    approvals: &'a Approvals,
    answer: oneshot::Receiver<Answer>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Unanswerable {
    /// There is no such question, or it is above whoever answered, or not theirs.
    Absent,
    /// It is not about a tool call.
    OnlyOnce,
    /// It is too long to have been read where the answer came from.
    Unread,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answerer {
    pub(crate) user: UserId,
    /// What they may be shown.
    pub(crate) level: Level,
    /// Whether they are where a question of any length is shown.
    pub(crate) is_at_terminal: bool,
}

impl Answerer {
    fn check(
        &self,
        answer: Answer,
        can_stand: bool,
        is_too_long: bool,
    ) -> Result<(), Unanswerable> {
        match answer {
            Answer::Deny => Ok(()),
            _ if is_too_long && !self.is_at_terminal => Err(Unanswerable::Unread),
            Answer::Always if !can_stand => Err(Unanswerable::OnlyOnce),
            Answer::Approve | Answer::Always => Ok(()),
        }
    }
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
    pub expires: jiff::Timestamp,
    /// What approving it for good would cover, if that can be done and shown.
    pub always: Option<String>,
}

impl Answer {
    pub(crate) fn choice(self, id: u32) -> Choice {
        let title = format!("{self:?}");
        Choice { command: format!("/{} {id}", title.to_lowercase()), title }
    }
}

pub(crate) fn choices(id: u32) -> Vec<Choice> {
    vec![Answer::Approve.choice(id), Answer::Deny.choice(id)]
}

/// The time from now until `then`.
pub(crate) fn until(then: Timestamp) -> Duration {
    Duration::from_millis(then.0.saturating_sub(now().0).try_into().unwrap_or_default())
}

impl Approvals {
    /// `id` is the one that it had before a restart.
    pub(crate) fn ask(&self, question: Question, id: Option<u32>) -> Asked<'_> {
        let mut id = id.unwrap_or_else(|| fastrand::u32(IDS));
        let (sender, answer) = oneshot::channel();
        self.0.send_modify(|waiting| {
            while waiting.contains_key(&id) {
                id += 1;
            }
            waiting.insert(id, Waiting { question, answer: sender });
        });
        Asked { id, approvals: self, answer }
    }

    pub(crate) async fn until_open(&self, id: u32) {
        self.0.subscribe().wait_for(|waiting| waiting.contains_key(&id)).await.ok();
    }

    /// The question that `session` is waiting on, if `user` may answer it.
    pub(crate) fn of_session(&self, session: &SessionId, user: &UserId) -> Option<u32> {
        let is_it = |question: &Question| question.session == *session && question.is_for(user);
        self.0.borrow().iter().find(|(_, waiting)| is_it(&waiting.question)).map(|(id, _)| *id)
    }

    /// `first` sees the question before its turn goes on.
    pub(crate) fn answer<T>(
        &self,
        id: u32,
        answer: Answer,
        who: &Answerer,
        first: impl FnOnce(&Question) -> T,
    ) -> Result<T, Unanswerable> {
        let is_theirs = |question: &&Question| {
            question.is_for(&who.user) && question.guard.live().taint().level.flows_to(who.level)
        };
        let mut taken = Err(Unanswerable::Absent);
        self.0.send_modify(|waiting| {
            taken = match waiting.get(&id).map(|found| &found.question).filter(is_theirs) {
                Some(Question { coverage, is_too_long, .. }) => who
                    .check(answer, coverage.is_some(), *is_too_long)
                    .and_then(|()| waiting.remove(&id).ok_or(Unanswerable::Absent)),
                None => Err(Unanswerable::Absent),
            }
        });
        let waiting = taken?;
        let seen = first(&waiting.question);
        waiting.answer.send(answer).map(|()| seen).map_err(|_| Unanswerable::Absent)
    }
}

impl Question {
    fn is_for(&self, user: &UserId) -> bool {
        *user == owner() || self.user.as_ref() == Some(user)
    }
}

impl Asked<'_> {
    /// Lets `user` answer it, besides the owner.
    pub(crate) fn open_to(&self, user: &UserId) {
        self.approvals.0.send_modify(|waiting| {
            if let Some(found) = waiting.get_mut(&self.id) {
                found.question.user = Some(user.clone());
            }
        });
    }

    /// None if it expired.
    pub(crate) async fn answer(mut self, expires: Timestamp) -> Option<Answer> {
        tokio::time::timeout(until(expires), &mut self.answer).await.ok()?.ok()
    }
}

pub(crate) fn outcome_of(answer: Option<Answer>) -> ApprovalOutcome {
    match answer {
        Some(Answer::Approve | Answer::Always) => ApprovalOutcome::Approved,
        Some(Answer::Deny) => ApprovalOutcome::Denied,
        None => ApprovalOutcome::Expired,
    }
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.answer.close();
        self.approvals.0.send_modify(|waiting| {
            // Once answered, the id may have gone to another question.
            if waiting.get(&self.id).is_some_and(|found| found.answer.is_closed()) {
                waiting.remove(&self.id);
            }
        });
    }
}

impl Gateway {
    pub async fn pending_approvals(&self) -> Result<Vec<PendingApproval>> {
        let terminal = self.terminal_sink()?;
        let questions: Vec<_> = self
            .approvals
            .0
            .borrow()
            .iter()
            .map(|(id, waiting)| (*id, waiting.question.clone()))
            .collect();
        let mut pending = Vec::new();
        for (id, Question { session, guard, subject, grounds, content, expires, coverage, .. }) in
            questions
        {
            let shown = match guard
                .output("a request for approval", None, &terminal, content.clone())
                .for_the_owner()
            {
                Ok(cleared) => Some(cleared.commit().await?.into_inner()),
                Err(_) => None,
            };
            let (is_whole, content) = (shown == Some(content), shown);
            // A rule may have kept some of the arguments from the terminal.
            let always = coverage.filter(|_| is_whole).as_ref().map(Coverage::to_string);
            let expires = jiff::Timestamp::from_millisecond(expires.0)?;
            pending.push(PendingApproval {
                id,
                session,
                subject,
                grounds,
                content,
                expires,
                always,
            });
        }
        for posted in self.posted_elsewhere().await? {
            pending.push(self.show_posted(posted).await?);
        }
        Ok(pending)
    }

    /// Answers from the command line.
    pub async fn answer_approval(&self, id: u32, answer: Answer) -> Result<()> {
        let who =
            &Answerer { user: owner(), level: self.terminal_sink()?.accepts, is_at_terminal: true };
        let answered = match self.approvals.answer(id, answer, who, |_| ()) {
            Err(Unanswerable::Absent) => {
                self.answer_elsewhere(|posted| posted.id == id, answer, who).await?
            }
            answered => answered,
        };
        match answered {
            Ok(()) => Ok(()),
            Err(Unanswerable::OnlyOnce) => {
                bail!("only a tool call can be approved for good; leave out --always")
            }
            Err(Unanswerable::Absent | Unanswerable::Unread) => bail!(
                "nothing that the terminal may answer is waiting as {id}; see `triggerfish approval list`"
            ),
        }
    }
}
