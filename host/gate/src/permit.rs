//! Proof that a hook allowed something, and the states on the way to it.

use std::marker::PhantomData;
use std::time::Duration;

use triggerfish_policy::{FixedRule, Hook, Label, Sink, Verdict};

use crate::lineage::Flow;

use crate::{ApprovalOutcome, AuditEvent, Guard, HostWords, LiveSession, Refusal, StoreError};

/// A payload that a hook allowed, and whose audit record is durable.
///
/// It holds the payload as it was judged, redactions made, so nothing else can be sent
/// in its name. Outside this crate it can be passed on:
///
/// ```
/// fn pass_on(permit: triggerfish_gate::Permit<String>) -> triggerfish_gate::Permit<String> {
///     permit
/// }
/// ```
///
/// It cannot be made or copied:
///
/// ```compile_fail
/// let forged = triggerfish_gate::Permit(String::from("unchecked"));
/// ```
///
/// ```compile_fail
/// fn twice(permit: triggerfish_gate::Permit<String>) {
///     let again = permit.clone();
/// }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Permit<T>(T);

impl<T> Permit<T> {
    /// The payload.
    pub fn get(&self) -> &T {
        &self.0
    }

    /// Spends the permit.
    pub fn into_inner(self) -> T {
        self.0
    }

    /// Spends the permit, for a payload that leaves in another form.
    pub fn spend(self) -> (T, Spent<T>) {
        (self.0, Spent(PhantomData))
    }
}

/// Proof that a `T` was permitted.
pub struct Spent<T>(PhantomData<fn(T)>);

impl Permit<String> {
    /// The only words that go out with no audit record: that none can be written.
    pub fn storage_outage() -> Permit<String> {
        let words = "Stopped: storage failed, so nothing more can be audited or sent. \
                     The gateway's log has the cause.";
        Permit(words.to_owned())
    }
}

/// A payload that a hook allowed, whose record may not be durable yet.
#[must_use]
pub struct Cleared<T> {
    pub(crate) live: LiveSession,
    pub(crate) payload: T,
}

impl<T> Cleared<T> {
    /// Waits until the verdict, and all that the session did before it, is durable.
    pub async fn commit(self) -> Result<Permit<T>, StoreError> {
        self.live.commit().await?;
        Ok(Permit(self.payload))
    }

    /// The payload as it will go out.
    pub fn get(&self) -> &T {
        &self.payload
    }
}

/// What a hook that can wait made of a payload.
#[must_use]
pub enum Decision<T> {
    /// It may go ahead.
    Cleared(Cleared<T>),
    /// It needs a person's approval.
    Parked(Parked<T>),
    /// It may not.
    Refused(Refusal),
}

impl<T> Decision<T> {
    /// What would go ahead, redactions made, unless it was refused.
    pub fn payload(&self) -> Option<&T> {
        match self {
            Decision::Cleared(Cleared { payload, .. })
            | Decision::Parked(Parked { payload, .. }) => Some(payload),
            Decision::Refused(_) => None,
        }
    }

    /// For what the owner asked to see on the command line: the asking is the approval,
    /// and is audited as one. Otherwise nobody could read what they are to approve.
    pub fn for_the_owner(self) -> Result<Cleared<T>, Refusal> {
        match self {
            Decision::Parked(parked) => parked.settle(ApprovalOutcome::Approved),
            settled => settled.without_waiting(),
        }
    }

    /// For callers that cannot wait, to whom a need for approval is a refusal.
    pub fn without_waiting(self) -> Result<Cleared<T>, Refusal> {
        match self {
            Decision::Cleared(cleared) => Ok(cleared),
            Decision::Parked(parked) => {
                Err(parked.refuse("it needs approval, and nothing can wait at this point"))
            }
            Decision::Refused(refusal) => Err(refusal),
        }
    }
}

/// A payload held for approval. The approval covers this payload, at this label, once.
#[must_use]
pub struct Parked<T> {
    pub(crate) guard: Guard,
    /// None for a tool call.
    pub(crate) sink: Option<Sink>,
    pub(crate) label: Label,
    pub(crate) payload: T,
    pub(crate) refusal: Refusal,
}

impl<T> Parked<T> {
    /// What would go ahead.
    pub fn get(&self) -> &T {
        &self.payload
    }

    /// What is held, in the host's words.
    pub fn subject(&self) -> &str {
        self.refusal.subject()
    }

    /// Whether the session's own user may answer. A rule of the owner's needs the owner.
    pub fn is_for_its_user(&self) -> bool {
        self.refusal.rule_id() == FixedRule::OutsideContent.id()
    }

    /// The rule that holds it.
    pub fn rule_id(&self) -> &str {
        self.refusal.rule_id()
    }

    /// Why it is held.
    pub fn grounds(&self) -> String {
        self.refusal.grounds()
    }

    /// The host's own words that ask for approval, without the payload.
    pub fn question(&self, id: Option<u32>, wait: Duration) -> Cleared<String> {
        self.guard.host_words(HostWords::Question(&self.refusal, id, wait))
    }

    /// Ends the wait.
    pub fn settle(self, outcome: ApprovalOutcome) -> Result<Cleared<T>, Refusal> {
        let subject = self.subject().to_owned();
        let live = self.guard.live.clone();
        live.update(|state| state.audit(AuditEvent::Approval { subject, outcome }));
        match outcome {
            ApprovalOutcome::Approved | ApprovalOutcome::Standing if live.taint() == self.label => {
                self.sink.inspect(|sink| {
                    live.update(|state| state.trace(Flow::Out { sink: sink.to_string() }))
                });
                Ok(Cleared { live, payload: self.payload })
            }
            ApprovalOutcome::Approved | ApprovalOutcome::Standing => {
                let message = "the session read more while the approval was pending";
                let verdict = Verdict::block(FixedRule::StaleApproval, message);
                let hook = if self.sink.is_some() { Hook::PreOutput } else { Hook::PreToolCall };
                Err(self.guard.refuse(hook, self.subject(), &verdict, None))
            }
            ApprovalOutcome::Denied => Err(self.refuse("approval was denied")),
            ApprovalOutcome::Expired => Err(self.refuse("the request for approval expired")),
        }
    }

    fn refuse(self, outcome: &str) -> Refusal {
        let refusal = self.refusal.with_outcome(outcome);
        self.guard.live.update(|state| state.note_refusal(refusal.host_words()));
        refusal
    }
}

/// One verdict that covers every piece of a reply.
pub struct StreamPermit {
    pub(crate) live: LiveSession,
    pub(crate) label: Label,
}

impl Permit<StreamPermit> {
    /// A permit for one piece, unless the session has changed since the verdict.
    pub fn piece(&self, text: String) -> Option<Permit<String>> {
        let StreamPermit { live, label } = &self.0;
        (live.taint() == *label && live.failure().is_none()).then_some(Permit(text))
    }
}
