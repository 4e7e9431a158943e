//! Messages on their way in. Each is stored before it is acknowledged, and stays stored
//! until it has been answered.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use triggerfish_gate::{HostWords, SessionKey, StoreError, Write, lock};
use triggerfish_policy::{Audience, ChannelId, Role};
use triggerfish_sandbox::{Failure, FailureKind, Inbox, Incoming, Purpose};

use super::commands::Command;
use super::obeyed::Obeyed;
use super::throttle::Pace;
use super::{Channel, Halt, Outlet, Party};
use crate::Gateway;
use crate::approvals::{StoredQuestion, until};
use crate::config::TERMINAL;
use crate::notifications::Address;
use crate::schedules::Job;
use crate::sessions::Ticket;
use crate::turn::Turn;

/// Several hundred pages, and more than most models can read.
const MESSAGE_BYTES: usize = 1 << 20;
const ID_BYTES: usize = 1 << 10;
const STATE_BYTES: usize = 1 << 20;
/// How many of one session's messages may wait for their turn.
const QUEUED_MESSAGES: usize = 100;
/// How many messages one channel may have in hand.
const CHANNEL_MESSAGES: usize = 10_000;
/// How long listening waits for the questions from before a restart to be open again.
const REOPENING: Duration = Duration::from_secs(5);

/// A message as it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct Delivery {
    /// Sorts in the order of arrival.
    pub(crate) id: String,
    pub(crate) message_id: String,
    pub(super) conversation: String,
    pub(super) thread: Option<String>,
    pub(super) sender: String,
    pub(super) audience: Audience,
    pub(crate) content: String,
    pub(crate) had_attachments: bool,
    pub(crate) quotes_others: bool,
    /// What its turn is waiting on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) question: Option<StoredQuestion>,
    /// Whether it was taken up from storage.
    #[serde(skip)]
    pub(crate) resumed: bool,
}

impl Delivery {
    pub(super) fn of_job(id: String, key: &SessionKey, job: &Job) -> Delivery {
        let SessionKey { conversation, sender, audience, .. } = key.clone();
        let (content, quotes_others) = (job.prompt.clone(), job.label.outside_content);
        let (message_id, thread, had_attachments, question, resumed) = Default::default();
        Delivery {
            id,
            message_id,
            conversation,
            thread,
            sender,
            audience,
            content,
            had_attachments,
            quotes_others,
            question,
            resumed,
        }
    }

    fn is_empty(&self) -> bool {
        self.content.trim().is_empty() && !self.had_attachments
    }

    pub(super) fn session_key(&self, channel: &ChannelId) -> SessionKey {
        let (conversation, sender) = (self.conversation.clone(), self.sender.clone());
        SessionKey { channel: channel.clone(), conversation, sender, audience: self.audience }
    }
}

/// The deliveries that this process has in hand, which no other listener may take up.
#[derive(Default)]
pub(crate) struct Deliveries {
    last_id: AtomicI64,
    in_hand: Arc<Mutex<HashSet<String>>>,
}

struct Claim {
    key: String,
    in_hand: Arc<Mutex<HashSet<String>>>,
}

impl Deliveries {
    /// The time, kept rising within a process even if the clock is set back.
    pub(crate) fn next_id(&self) -> String {
        let now = jiff::Timestamp::now().as_microsecond();
        let next = |last: i64| now.max(last + 1);
        format!("{:020}", next(self.last_id.update(Ordering::Relaxed, Ordering::Relaxed, next)))
    }

    fn claim(&self, key: String) -> Option<Claim> {
        let is_free = lock(&self.in_hand).insert(key.clone());
        is_free.then(|| Claim { key, in_hand: self.in_hand.clone() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.in_hand).remove(&self.key);
    }
}

enum Work {
    Turn(Delivery, Claim),
    Command(Command),
    /// The host's own words, and nothing else.
    Tell(Purpose, &'static str),
    Nothing,
}

pub(super) struct Receiver(pub(super) Arc<Channel>);

#[async_trait::async_trait]
impl Inbox for Receiver {
    async fn deliver(&self, messages: Vec<Incoming>, state: Option<String>) -> Result<(), Failure> {
        let failure = |kind, message: &str| Failure::new(kind, message.to_owned());
        let has_long_id = |message: &Incoming| {
            let ids = [&message.id, &message.conversation, &message.sender];
            ids.into_iter().chain(&message.thread).any(|id| id.len() > ID_BYTES)
        };
        if messages.iter().any(has_long_id)
            || state.as_ref().is_some_and(|state| state.len() > STATE_BYTES)
        {
            return Err(failure(
                FailureKind::Other,
                "an id may be 1 KiB at most, and the state 1 MiB",
            ));
        }
        if self.0.tasks.len() + messages.len() > CHANNEL_MESSAGES {
            return Err(failure(
                FailureKind::RateLimited,
                "too many messages are waiting; deliver fewer, or later",
            ));
        }
        let received = self.0.receive(messages, state).await;
        received.map_err(|error| failure(FailureKind::Unavailable, &error.to_string()))
    }
}

impl Gateway {
    /// A terminal has only its own conversation's messages, and any other channel all of its.
    fn inbox_prefix(&self, channel: &ChannelId, conversation: &str) -> String {
        let conversation = if channel.as_str() == TERMINAL { conversation } else { "" };
        format!("inbox:{}:", self.gate.store().blind(&[channel.as_str(), conversation]))
    }

    /// Drops a session's messages that an earlier run left behind. Without the conversation
    /// they would look new, and a call that had its effect would be made again.
    pub(crate) async fn forget_unanswered(&self, session: &SessionKey) -> Result<(), StoreError> {
        let store = self.gate.store();
        for key in store.keys(&self.inbox_prefix(&session.channel, &session.conversation)).await? {
            let Some(claim) = self.deliveries.claim(key) else { continue };
            let delivery = match store.get::<Delivery>(&claim.key).await {
                Err(StoreError::Damaged(_)) => None,
                found => found?,
            };
            if delivery.is_some_and(|delivery| delivery.session_key(&session.channel) == *session) {
                self.gate.commit(None, vec![Write::delete(claim.key.clone())]).await?;
            }
        }
        Ok(())
    }
}

impl Channel {
    async fn receive(
        self: &Arc<Channel>,
        messages: Vec<Incoming>,
        state: Option<String>,
    ) -> Result<(), StoreError> {
        let gate = &self.gateway.gate;
        let (mut accepted, mut writes, mut obeyed) =
            (Vec::new(), Vec::new(), Obeyed::new(gate.store()));
        for message in messages {
            let delivery = Delivery {
                id: self.gateway.deliveries.next_id(),
                audience: message.audience(),
                had_attachments: !message.attachments.is_empty(),
                message_id: message.id,
                conversation: message.conversation,
                thread: message.thread,
                sender: message.sender,
                content: message.content,
                quotes_others: message.quotes_others,
                question: None,
                resumed: false,
            };
            let command = Command::parse(&delivery.content)
                .map(|command| if delivery.quotes_others { Command::Quoted } else { command });
            if let Some(Command::Pair(code)) = &command
                && let Some((purpose, words)) = self.pair(&delivery, code).await
            {
                self.note_address(self.party_of(&delivery).as_ref()).await?;
                accepted.push((self.passer_by(&delivery), Work::Tell(purpose, words)));
                continue;
            }
            let party = self.party_of(&delivery);
            self.note_address(party.as_ref()).await?;
            let (party, mut work) = match party
                .map(|party| (self.pace_of(&party, &delivery, command.as_ref()), party))
            {
                Some((Pace::Fine, party)) => {
                    (party.clone(), self.work_for(&party, delivery, command))
                }
                Some((Pace::Warned, _)) => (
                    self.passer_by(&delivery),
                    Work::Tell(
                        Purpose::Error,
                        "That is too many messages for one minute. Wait a little, and send it again.",
                    ),
                ),
                Some((Pace::Dropped, _)) | None if self.is_live() => {
                    (self.passer_by(&delivery), Work::Nothing)
                }
                Some((Pace::Dropped, _)) | None => continue,
            };
            match &work {
                Work::Turn(delivery, claim) => {
                    writes.push(gate.store().put(claim.key.clone(), delivery)?)
                }
                Work::Command(_) if obeyed.is_repeat(&party).await? => work = Work::Nothing,
                _ => {}
            }
            accepted.push((party, work));
        }
        writes.extend(obeyed.writes()?);
        writes.extend(state.map(|state| gate.store().put(self.state_key(), &state)).transpose()?);
        if !writes.is_empty() {
            gate.commit(None, writes).await?;
        }
        accepted.into_iter().for_each(|(party, work)| self.start(party, work));
        Ok(())
    }

    /// Stopping a turn, answering its question and saying nothing are never too fast.
    fn pace_of(&self, party: &Party, delivery: &Delivery, command: Option<&Command>) -> Pace {
        match command {
            Some(Command::Stop | Command::Answer { .. })
                if party.slot.queued() > 0 && party.role != Role::Stranger =>
            {
                Pace::Fine
            }
            None if delivery.is_empty() => Pace::Fine,
            _ => self.pace(party),
        }
    }

    /// A live channel has people only while they wait for an answer, so it is no place to notify them.
    async fn note_address(&self, party: Option<&Party>) -> Result<(), StoreError> {
        let is_reachable = |party: &&Party| {
            !self.is_live()
                && party.role != Role::Stranger
                && party.slot.key.audience == Audience::Direct
        };
        let Some(Party { slot, user, .. }) = party.filter(is_reachable) else { return Ok(()) };
        let SessionKey { channel, conversation, sender, .. } = slot.key.clone();
        self.gateway
            .note_address(Address { user: user.clone(), channel, conversation, sender })
            .await
    }

    fn work_for(&self, party: &Party, delivery: Delivery, command: Option<Command>) -> Work {
        if let Some(command) = command {
            Work::Command(command)
        } else if delivery.is_empty() {
            Work::Nothing
        } else if delivery.content.len() > MESSAGE_BYTES {
            Work::Tell(
                Purpose::Error,
                "That message is longer than the limit of 1 MiB. Send a shorter one.",
            )
        } else if party.slot.queued() >= QUEUED_MESSAGES {
            Work::Tell(
                Purpose::Error,
                "A hundred messages are already waiting here. Send that one again later.",
            )
        } else {
            let key = format!("{}{}", self.inbox_prefix(), delivery.id);
            self.gateway
                .deliveries
                .claim(key)
                .map_or(Work::Nothing, |claim| Work::Turn(delivery, claim))
        }
    }

    /// Takes up the messages that were received and never answered.
    pub(crate) async fn resume(self: &Arc<Channel>) -> Result<(), StoreError> {
        let (store, mut reopening) = (self.gateway.gate.store(), Vec::new());
        for key in store.keys(&self.inbox_prefix()).await? {
            // Read only once claimed, as another listener may be about to finish it.
            let Some(claim) = self.gateway.deliveries.claim(key) else { continue };
            match store.get::<Delivery>(&claim.key).await {
                Ok(Some(delivery)) => match self.party_of(&delivery) {
                    Some(party) => {
                        let open = delivery
                            .question
                            .as_ref()
                            .filter(|question| !until(question.expires).is_zero());
                        reopening.extend(
                            open.map(|question| self.gateway.approvals.until_open(question.id)),
                        );
                        self.start(party, Work::Turn(Delivery { resumed: true, ..delivery }, claim))
                    }
                    None => self.discard(claim).await?,
                },
                Ok(None) => {}
                Err(damaged @ StoreError::Damaged(_)) => {
                    tracing::warn!("skipped a waiting message: {damaged}")
                }
                Err(error) => return Err(error),
            }
        }
        // An answer may have been waiting at the platform.
        tokio::time::timeout(REOPENING, futures::future::join_all(reopening)).await.ok();
        Ok(())
    }

    fn inbox_prefix(&self) -> String {
        let conversation =
            self.fittings.terminal.as_ref().map(|terminal| terminal.info().conversation);
        self.gateway.inbox_prefix(&self.setup.id, conversation.as_deref().unwrap_or_default())
    }

    async fn discard(&self, claim: Claim) -> Result<(), StoreError> {
        self.gateway.gate.commit(None, vec![Write::delete(claim.key.clone())]).await
    }

    /// False if the message is still owed an answer.
    async fn take_turn(
        self: &Arc<Channel>,
        Party { slot, thread, reply_to, .. }: Party,
        delivery: Delivery,
        ticket: &Ticket,
    ) -> bool {
        // The owner may have disabled, lowered or unlinked them while the message waited.
        let party = self.party(slot.key.clone(), thread, reply_to);
        let Some(party) = party.filter(|party| party.slot.id == slot.id) else { return true };
        let Some(outlet) = self.outlet(party, delivery.id.clone()).await else { return false };
        lock(&outlet.question).clone_from(&delivery.question);
        let ended = tokio::select! {
            biased;
            () = ticket.stop.cancelled() => Err(Halt::Stopped),
            never = self.keep_typing(&outlet.party) => match never {},
            ended = Turn::new(&outlet).answer(delivery) => ended,
        };
        outlet.conclude(ended).await
    }

    /// Takes the message's place in the queue at once, so that order is kept.
    fn start(self: &Arc<Channel>, party: Party, work: Work) {
        let channel = self.clone();
        match work {
            Work::Turn(delivery, claim) => {
                let ticket = party.slot.enqueue();
                self.spawn(party.clone(), async move {
                    channel.ask_again(party.clone()).await;
                    ticket.wait().await;
                    if !channel.take_turn(party, delivery, &ticket).await {
                        channel.owing.notify_one();
                    } else if let Err(error) = channel.discard(claim).await {
                        tracing::warn!(
                            "an answer may be sent again after a restart, because {error}"
                        );
                    }
                });
            }
            Work::Command(command) => self.obey(party, command),
            Work::Tell(purpose, words) => self.spawn(party.clone(), async move {
                channel.tell(party, purpose, HostWords::Fixed(words)).await;
            }),
            Work::Nothing => self.spawn(party, async {}),
        }
    }
}

impl Outlet {
    /// Stores what the turn waits on with its message, or that it waits on nothing.
    pub(crate) async fn store_question(
        &self,
        question: Option<StoredQuestion>,
    ) -> Result<(), StoreError> {
        let earlier = std::mem::replace(&mut *lock(&self.question), question.clone());
        if earlier.is_none() && question.is_none() {
            return Ok(());
        }
        let (gate, key) = (
            &self.channel.gateway.gate,
            format!("{}{}", self.channel.inbox_prefix(), self.occasion),
        );
        // `tool run` answers no message.
        let Some(delivery) = gate.store().get::<Delivery>(&key).await? else { return Ok(()) };
        self.guard.live().commit().await?;
        gate.commit(None, vec![gate.store().put(key, &Delivery { question, ..delivery })?]).await
    }
}
