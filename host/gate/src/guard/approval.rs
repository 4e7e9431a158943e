//! Parked actions that wait for a person. Only an [`Approver`]'s answer, or a standing approval, clears one.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use triggerfish_policy::{
    Answer, ApprovalTerms, Approver, Coverage, FixedRule, Hook, SessionId, Timestamp, Unanswerable,
    Verdict, visible,
};
use triggerfish_store::now;

use super::{ApprovedCall, Cleared, Guard, Parked};
use crate::lineage::Flow;
use crate::{ApprovalOutcome, AuditEvent, Refusal, explain};

/// Short enough to type, and random so that a late answer does not hit a new request.
pub const APPROVAL_IDS: Range<u32> = 100_000..1_000_000;
/// Longer arguments are read and approved at the terminal. Showing only their start would invite
/// hiding the harm at the end.
const INLINE_BYTES: usize = 6000;
const EXPIRED: &str = "the request for approval expired";

/// An open request for approval.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    /// What a person types to answer it.
    pub id: u32,
    /// The stable id of the session that waits.
    pub session: SessionId,
    /// A host-generated description of what is held.
    pub subject: String,
    /// The rule that holds it, and why.
    pub grounds: String,
    /// What would go ahead. It has the session's label.
    pub content: String,
    /// When it is refused unanswered.
    pub expires: Timestamp,
    /// Who may answer, and how.
    #[serde(flatten)]
    pub terms: ApprovalTerms,
}

/// What is stored of a question, so that a restart asks the same one.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredQuestion {
    /// As the question had it.
    pub id: u32,
    /// Likewise.
    pub expires: Timestamp,
    /// The length of the conversation when it was asked.
    pub position: usize,
    /// A keyed hash of all that an answer would cover.
    binding: String,
}

/// The questions that are open in this process.
#[derive(Default)]
pub struct Approvals(watch::Sender<BTreeMap<u32, Waiting>>);

struct Waiting {
    question: Question,
    guard: Guard,
    answer: oneshot::Sender<Answer>,
}

impl Approvals {
    /// Each question, with the hooks of the session that waits.
    pub fn list(&self) -> Vec<(Question, Guard)> {
        self.0.borrow().values().map(|one| (one.question.clone(), one.guard.clone())).collect()
    }

    /// The id and terms of the question that `session` is waiting on.
    pub fn of_session(&self, session: &SessionId) -> Option<(u32, ApprovalTerms)> {
        let waiting = self.0.borrow();
        let one = waiting.values().find(|one| one.question.session == *session)?;
        Some((one.question.id, one.question.terms.clone()))
    }

    /// Returns when a question has this id.
    pub async fn until_open(&self, id: u32) {
        self.0.subscribe().wait_for(|waiting| waiting.contains_key(&id)).await.ok();
    }

    /// Settles a question if `approver` may. `first` sees it before its turn goes on.
    pub fn answer<T>(
        &self,
        id: u32,
        answer: Answer,
        approver: &Approver,
        first: impl FnOnce(&Question) -> T,
    ) -> Result<T, Unanswerable> {
        let mut taken = Err(Unanswerable::Absent);
        self.0.send_modify(|waiting| {
            let Some(one) = waiting.get(&id) else { return };
            let checked = approver.check(answer, &one.question.terms);
            taken = checked.and_then(|()| waiting.remove(&id).ok_or(Unanswerable::Absent));
        });
        let waiting = taken?;
        let seen = first(&waiting.question);
        waiting.answer.send(answer).map(|()| seen).map_err(|_| Unanswerable::Absent)
    }
}

/// A parked action, with what its approver is shown.
pub struct ApprovalRequest<T> {
    parked: Parked<T>,
    content: String,
    /// Only a tool call has one.
    coverage: Option<Coverage>,
}

impl Parked<ApprovedCall> {
    /// `has_recipient` says whether an argument among `destinations` picks who gets the call. If none does,
    /// or an outsider could choose the rest, a standing approval covers only these very arguments.
    pub fn request_call(
        self,
        destinations: Vec<String>,
        has_recipient: bool,
    ) -> ApprovalRequest<ApprovedCall> {
        let (live, ApprovedCall { tool, arguments }) = (self.guard.live(), &self.payload);
        let content = arguments.to_string();
        let is_exact = self.label.outside_content || !has_recipient;
        let coverage = Coverage {
            user: live.user().clone(),
            tool: tool.name.clone(),
            digest: tool.digest.clone(),
            rule_id: self.refusal.rule_id().to_owned(),
            label: self.label,
            destinations,
            arguments: is_exact.then(|| live.gate().store().blind(&["arguments", &content])),
        };
        ApprovalRequest { parked: self, content, coverage: Some(coverage) }
    }
}

impl<T> Parked<T> {
    /// For an output. `content` is shown only at the terminal, since putting it in the question would send it.
    pub fn request(self, content: String) -> ApprovalRequest<T> {
        ApprovalRequest { parked: self, content, coverage: None }
    }

    pub(super) fn settle_as_asked_for(self, owner: &Approver) -> Result<Cleared<T>, Refusal> {
        let terms =
            ApprovalTerms { user: None, label: self.label, is_too_long: true, always: None };
        let is_approved = owner.check(Answer::Approve, &terms).is_ok();
        self.settle(if is_approved { ApprovalOutcome::Approved } else { ApprovalOutcome::Denied })
    }

    fn settle(self, outcome: ApprovalOutcome) -> Result<Cleared<T>, Refusal> {
        let (subject, live) = (self.refusal.subject(), self.guard.live());
        live.audit(AuditEvent::Approval { subject: subject.to_owned(), outcome });
        match outcome {
            ApprovalOutcome::Approved | ApprovalOutcome::Standing if live.taint() == self.label => {
                if let Some(sink) = &self.sink {
                    live.update(|state| state.trace(Flow::Out { sink: sink.to_string() }));
                }
                Ok(self.guard.cleared(self.sink.as_ref(), self.payload))
            }
            ApprovalOutcome::Approved | ApprovalOutcome::Standing => {
                let message = "the session read more while the approval was pending";
                let verdict = Verdict::block(FixedRule::StaleApproval, message);
                let hook = if self.sink.is_some() { Hook::PreOutput } else { Hook::PreToolCall };
                Err(self.guard.refuse(hook, subject, &verdict, None))
            }
            ApprovalOutcome::Denied => Err(self.refuse("approval was denied")),
            ApprovalOutcome::Expired => Err(self.refuse(EXPIRED)),
        }
    }

    pub(super) fn refuse(self, outcome: &str) -> Refusal {
        let refusal = self.refusal.with_outcome(outcome);
        self.guard.live().update(|state| state.set_last_refusal(refusal.host_words()));
        refusal
    }
}

impl<T> ApprovalRequest<T> {
    /// What a standing approval of it would cover. None unless it is a tool call.
    pub fn coverage(&self) -> Option<&Coverage> {
        self.coverage.as_ref()
    }

    /// Settles it if one of `standing` covers it.
    pub fn settle_by(
        self,
        standing: &[Coverage],
    ) -> ControlFlow<Result<Cleared<T>, Refusal>, Self> {
        match &self.coverage {
            Some(call) if standing.iter().any(|one| one.includes(call)) => {
                ControlFlow::Break(self.parked.settle(ApprovalOutcome::Standing))
            }
            _ => ControlFlow::Continue(self),
        }
    }

    /// Opens it to the owner for `timeout`. If `earlier` was about the very same thing, it keeps that id and deadline.
    pub fn open(
        self,
        approvals: &Approvals,
        earlier: Option<StoredQuestion>,
        timeout: Duration,
    ) -> Result<OpenQuestion<'_, T>, Refusal> {
        let ApprovalRequest { parked, content, coverage } = self;
        let (live, held) = (parked.guard.live(), &parked.refusal);
        let covered =
            serde_json::json!([held.subject(), held.rule_id(), parked.label, coverage, content]);
        let binding = live.gate().store().blind(&[covered.to_string()]);
        let earlier = earlier.filter(|earlier| earlier.binding == binding);
        let wait = earlier.as_ref().map_or(timeout, |earlier| until(earlier.expires));
        if wait.is_zero() {
            let subject = held.subject().to_owned();
            live.audit(AuditEvent::Approval { subject, outcome: ApprovalOutcome::Expired });
            return Err(parked.refuse(EXPIRED));
        }

        let is_too_long =
            coverage.is_some() && content.len() > INLINE_BYTES && !live.key().channel.is_terminal();
        let always = coverage.as_ref().map(Coverage::to_string);
        let wait_ms = wait.as_millis().try_into().unwrap_or(i64::MAX);
        let mut question = Question {
            id: earlier.map_or_else(|| fastrand::u32(APPROVAL_IDS), |earlier| earlier.id),
            session: live.stable_id().clone(),
            subject: held.subject().to_owned(),
            grounds: held.grounds(),
            content,
            expires: Timestamp(now().0.saturating_add(wait_ms)),
            terms: ApprovalTerms { user: None, label: parked.label, is_too_long, always },
        };
        let (sender, answer) = oneshot::channel();
        approvals.0.send_modify(|waiting| {
            while waiting.contains_key(&question.id) {
                question.id += 1;
            }
            let (question, guard) = (question.clone(), parked.guard.clone());
            waiting.insert(question.id, Waiting { question, guard, answer: sender });
        });
        let Question { id, expires, .. } = question;
        let stored = StoredQuestion { id, expires, position: live.position(), binding };
        let listed = Listed { approvals, id, answer };
        Ok(OpenQuestion { question, stored, parked, wait, listed })
    }
}

/// Dropping it withdraws the question.
pub struct OpenQuestion<'a, T> {
    /// As approvers see it. Changing this copy changes nothing.
    pub question: Question,
    /// For a restart.
    pub stored: StoredQuestion,
    parked: Parked<T>,
    wait: Duration,
    listed: Listed<'a>,
}

/// A question as its own conversation is asked it.
pub struct Asking {
    /// The message.
    pub text: Cleared<String>,
    /// The answers that count there.
    pub answers: Vec<Answer>,
}

impl<T> OpenQuestion<'_, T> {
    /// Writes the question for its own conversation. Its user may answer from then on if they are
    /// shown all of it and no owner rule requires the approval. The owner has the terminal to read
    /// what it leaves out.
    pub fn ask(&mut self) -> Asking {
        let (guard, Question { id, terms, .. }) = (&self.parked.guard, &self.question);
        let clear = |text| guard.to_readers("a request for approval", text).without_waiting().ok();
        let in_full = self.question.in_full(Some(self.wait)).and_then(clear);
        let mut answers = vec![Answer::Approve, Answer::Deny, Answer::Always];
        answers.retain(|answer| match answer {
            Answer::Approve => !terms.is_too_long,
            Answer::Deny => true,
            Answer::Always => in_full.is_some(),
        });
        let (user, approvable) = (guard.live().user(), Some(*id).filter(|_| !terms.is_too_long));
        let is_fixed_rule = self.parked.refusal.rule_id() == FixedRule::OutsideContent.id();
        if user.is_owner() || (in_full.is_some() && is_fixed_rule) {
            self.question.terms.user = Some(user.clone());
            self.listed.approvals.0.send_modify(|waiting| {
                let listed = waiting.entry(self.listed.id);
                listed.and_modify(|one| one.question.terms.user = Some(user.clone()));
            });
        }
        let brief =
            || guard.host_text(explain::question(&self.parked.refusal, approvable, self.wait));
        Asking { text: in_full.unwrap_or_else(brief), answers }
    }

    /// Waits for the answer, which is returned too if it clears the action.
    pub async fn settle(mut self) -> Result<(Cleared<T>, Answer), Refusal> {
        let answered = tokio::time::timeout(until(self.stored.expires), &mut self.listed.answer);
        let (outcome, answer) = match answered.await {
            Ok(Ok(Answer::Deny)) => (ApprovalOutcome::Denied, Answer::Deny),
            Ok(Ok(yes @ (Answer::Approve | Answer::Always))) => (ApprovalOutcome::Approved, yes),
            Ok(Err(_)) | Err(_) => (ApprovalOutcome::Expired, Answer::Deny),
        };
        Ok((self.parked.settle(outcome)?, answer))
    }
}

impl Question {
    /// With a call's real arguments, unless they are too long to read in a chat.
    pub fn in_full(&self, wait: Option<Duration>) -> Option<String> {
        let Question { id, subject, grounds, content, terms, .. } = self;
        let coverage = terms.always.as_ref().filter(|_| !terms.is_too_long)?;
        let within =
            wait.map(|wait| format!(", within {} seconds", wait.as_secs())).unwrap_or_default();
        Some(visible(&format!(
            "Approval is needed for {subject}, with {content}\n{grounds}\n\
             /approve {id} or /deny {id}{within}.\n/always {id} approves {coverage}."
        )))
    }
}

struct Listed<'a> {
    approvals: &'a Approvals,
    id: u32,
    answer: oneshot::Receiver<Answer>,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.answer.close();
        // Once answered, the id may have gone to another question.
        self.approvals.0.send_modify(|waiting| {
            waiting.retain(|id, one| *id != self.id || !one.answer.is_closed())
        });
    }
}

/// The time from now until `then`.
pub fn until(then: Timestamp) -> Duration {
    Duration::from_millis(then.0.saturating_sub(now().0).try_into().unwrap_or_default())
}
