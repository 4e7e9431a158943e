//! Speaking to one conversation. Everything said here has passed PRE_OUTPUT.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use triggerfish_gate::{Cleared, Guard, HostWords, Permit, Refusal, StoreError, lock};
use triggerfish_policy::{Label, Scope};
use triggerfish_sandbox::{Choice, Envelope, Purpose};

use super::courier::Undelivered;
use super::delivery::Claim;
use super::{Channel, Party};
use crate::approvals::StoredQuestion;
use crate::sessions::owner;
use crate::wiring::Wiring;

/// Why a turn ended early.
pub(crate) enum Halt {
    Refused(Refusal),
    /// The text may quote a guest, so it has the session's label.
    Failed(String),
    Storage(StoreError),
    Undelivered(Undelivered),
    /// By `/stop` or `/new`.
    Stopped,
}

impl Halt {
    pub(crate) fn failed(error: anyhow::Error) -> Halt {
        Halt::Failed(format!("{error:#}"))
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Halt {
        Halt::Refused(refusal)
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Halt {
        Halt::Storage(error)
    }
}

/// A party's session, and the way back to them.
pub(crate) struct Outlet {
    pub(crate) channel: Arc<Channel>,
    pub(crate) party: Party,
    pub(crate) guard: Guard,
    /// What was running when the turn began.
    wiring: Arc<Wiring>,
    /// The delivery that is being answered.
    pub(super) occasion: String,
    /// The question that is stored with that delivery.
    pub(super) question: Mutex<Option<StoredQuestion>>,
    /// The stored command that the next words answer.
    pub(super) command: Mutex<Option<Claim>>,
    /// Whether a call that changes something is running.
    pub(crate) is_acting: AtomicBool,
}

impl Channel {
    pub(crate) fn scope(&self, party: &Party) -> Scope {
        let best_provider = self.gateway.installation.wiring().providers.best_level();
        Scope::new(party.role, party.slot.key.audience, self.setup.levels, best_provider)
    }

    /// None if the session cannot be loaded, which the party has then been told.
    pub(crate) async fn outlet(
        self: &Arc<Channel>,
        party: Party,
        occasion: String,
    ) -> Option<Outlet> {
        match party.slot.live().await {
            Ok(live) => Some(Outlet {
                guard: live.guard(self.scope(&party)),
                wiring: self.gateway.installation.wiring(),
                channel: self.clone(),
                party,
                occasion,
                question: Mutex::default(),
                command: Mutex::default(),
                is_acting: AtomicBool::new(false),
            }),
            Err(error) => {
                self.report_outage(&party, &error).await;
                None
            }
        }
    }

    /// Likewise, for what answers no stored message.
    pub(crate) async fn outlet_apart(self: &Arc<Channel>, party: Party) -> Option<Outlet> {
        self.outlet(party, self.gateway.deliveries.next_id()).await
    }

    /// Answers in the host's own words, outside any turn.
    pub(super) async fn tell(
        self: &Arc<Channel>,
        party: Party,
        purpose: Purpose,
        words: HostWords<'_>,
    ) {
        if let Some(outlet) = self.outlet_apart(party).await {
            let told = outlet.host_words(purpose, words).await;
            outlet.conclude(told).await;
        }
    }

    pub(super) async fn report_outage(&self, party: &Party, error: &StoreError) {
        // What was to be said was about a session that has since gone.
        if let StoreError::SessionReset = error {
            return;
        }
        // Another node answers in its place.
        if matches!(error, StoreError::Evicted) && !self.is_live() {
            return;
        }
        let advice = if let StoreError::Damaged(_) = error {
            "; /new replaces a damaged session"
        } else {
            ""
        };
        tracing::error!("{error}{advice}");
        self.troubled.store(true, Ordering::Relaxed);
        let envelope = self.envelope(party, None);
        self.courier.carry(Purpose::Error, envelope, Some(Permit::storage_outage())).await.ok();
    }

    pub(super) async fn send_idle(&self, party: &Party) {
        if self.is_live() {
            let taint = party.slot.last_taint().await.ok();
            self.courier.carry(Purpose::Idle, self.envelope(party, taint), None).await.ok();
        }
    }

    pub(crate) async fn send_done(&self, party: &Party) {
        if self.is_live() && party.reply_to.get().is_some() {
            self.courier.carry(Purpose::Done, self.envelope(party, None), None).await.ok();
        }
    }

    /// Shows that the party's turn is at work, except while it waits for approval.
    pub(super) async fn keep_typing(&self, party: &Party) -> Infallible {
        let Some(seconds) = self.setup.configured.package.manifest.typing_seconds else {
            return std::future::pending().await;
        };
        loop {
            if self.gateway.approvals.of_session(&party.slot.id, &owner()).is_none() {
                self.courier.carry(Purpose::Typing, self.envelope(party, None), None).await.ok();
            }
            tokio::time::sleep(Duration::from_secs(seconds.get().into())).await;
        }
    }

    /// Whether it shows a turn while it runs.
    pub(crate) fn is_live(&self) -> bool {
        self.is_live
    }

    pub(super) fn envelope(&self, party: &Party, taint: Option<Label>) -> Envelope {
        Envelope {
            conversation: party.slot.key.conversation.clone(),
            thread: party.thread.clone(),
            in_reply_to: party.reply_to.get(),
            idempotency_key: self.gateway.deliveries.next_id(),
            choices: Vec::new(),
            session: Some(party.slot.id.clone()),
            taint,
        }
    }
}

impl Outlet {
    /// What the turn began with, unless the owner has withdrawn any trust since.
    pub(crate) fn wiring(&self) -> Arc<Wiring> {
        let now = self.channel.gateway.installation.wiring();
        if now.epoch == self.wiring.epoch { self.wiring.clone() } else { now }
    }

    pub(crate) fn stored_question(&self) -> Option<StoredQuestion> {
        lock(&self.question).clone()
    }

    /// Sends a reply, or a piece of one. `position` is its place in the conversation, which
    /// gives it the same idempotency key if it is sent again after a restart.
    pub(crate) async fn reply(
        &self,
        purpose: Purpose,
        position: usize,
        words: Permit<String>,
    ) -> Result<(), Halt> {
        let envelope = Envelope {
            idempotency_key: format!("{}-{position}", self.occasion),
            ..self.envelope()
        };
        self.channel.courier.carry(purpose, envelope, Some(words)).await.map_err(Halt::Undelivered)
    }

    /// Says something that may hold the session's data, or `otherwise` if that may not go out.
    pub(crate) async fn say(
        &self,
        purpose: Purpose,
        text: String,
        otherwise: HostWords<'_>,
    ) -> Result<(), Halt> {
        let what = match purpose {
            Purpose::Activity => "news of a tool call",
            Purpose::Error => "an error",
            _ => "a notice",
        };
        let cleared = self.clear(what, text).unwrap_or_else(|| self.guard.host_words(otherwise));
        self.send(purpose, cleared, Vec::new()).await
    }

    pub(crate) fn clear(&self, what: &str, text: String) -> Option<Cleared<String>> {
        self.guard.output(what, None, &self.guard.readers(), text).without_waiting().ok()
    }

    pub(crate) async fn host_words(
        &self,
        purpose: Purpose,
        words: HostWords<'_>,
    ) -> Result<(), Halt> {
        self.send(purpose, self.guard.host_words(words), Vec::new()).await
    }

    pub(crate) async fn refusal(&self, refusal: &Refusal) -> Result<(), Halt> {
        if refusal.quotes_guest() {
            return self
                .say(Purpose::Refusal, refusal.to_string(), HostWords::Refusal(refusal))
                .await;
        }
        self.host_words(Purpose::Refusal, HostWords::Refusal(refusal)).await
    }

    /// Sends anything but a reply. The turn goes on even if the channel cannot deliver it.
    pub(crate) async fn send(
        &self,
        purpose: Purpose,
        words: Cleared<String>,
        choices: Vec<Choice>,
    ) -> Result<(), Halt> {
        if matches!(purpose, Purpose::Refusal | Purpose::Error) {
            self.channel.troubled.store(true, Ordering::Relaxed);
        }
        // Once it has been refused, a restart must not obey it after all.
        let command = lock(&self.command).take();
        if let Some(claim) = command {
            self.channel.discard(&claim).await?;
        }
        let (words, envelope) = (words.commit().await?, Envelope { choices, ..self.envelope() });
        self.channel.courier.carry(purpose, envelope, Some(words)).await.ok();
        Ok(())
    }

    /// Says why a turn ended, if it ended early. False if its message is still owed an answer.
    pub(crate) async fn conclude(&self, outcome: Result<(), Halt>) -> bool {
        let Err(halt) = outcome else { return true };
        self.channel.troubled.store(true, Ordering::Relaxed);
        let told = match halt {
            Halt::Refused(refusal) => self.refusal(&refusal).await,
            Halt::Failed(text) => {
                let otherwise =
                    HostWords::Fixed("The turn failed, and the cause may not be shown here.");
                self.say(Purpose::Error, text, otherwise).await
            }
            Halt::Stopped if self.is_acting.load(Ordering::Relaxed) => {
                let words =
                    HostWords::Fixed("Stopped. The call that was running may have taken effect.");
                self.host_words(Purpose::Notice, words).await
            }
            Halt::Stopped => self.host_words(Purpose::Notice, HostWords::Fixed("Stopped.")).await,
            Halt::Undelivered(undelivered) => return !undelivered.may_pass,
            storage @ Halt::Storage(_) => Err(storage),
        };
        if let Err(Halt::Storage(error)) = &told {
            self.channel.report_outage(&self.party, error).await;
        }
        told.is_ok()
    }

    fn envelope(&self) -> Envelope {
        self.channel.envelope(&self.party, Some(self.guard.live().taint()))
    }
}
