//! Messages on their way in. Each is stored before it is acknowledged, and stays stored
//! until it has been answered.

use std::sync::Arc;

use triggerfish_gate::{HostWords, SessionKey, StoreError, Write, now};
use triggerfish_policy::{Audience, Role, Timestamp};
use triggerfish_sandbox::{Failure, FailureKind, Inbox, Incoming, Purpose};

use super::commands::Command;
use super::delivery::Claim;
use super::obeyed::Obeyed;
use super::throttle::Pace;
use super::turns::FROM_BEFORE_RESTORE;
use super::{Channel, Delivery, Party};
use crate::notifications::Address;

/// Several hundred pages, and more than most models can read.
const MESSAGE_BYTES: usize = 1 << 20;
const MINUTE_MS: i64 = 60_000;
const ID_BYTES: usize = 1 << 10;
const STATE_BYTES: usize = 1 << 20;
/// How many of one session's messages may wait for their turn.
const QUEUED_MESSAGES: usize = 100;
/// How many messages one channel may have in hand.
const CHANNEL_MESSAGES: usize = 10_000;

#[expect(clippy::large_enum_variant, reason = "nearly all work is a turn")]
enum Work {
    /// A message or a command that is stored until it is done.
    Stored(Delivery, Claim),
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
        // A sender who has just been added on another node is not a stranger.
        let caught_up = self.0.gateway.installation.catch_up().await;
        caught_up.map_err(|error| failure(FailureKind::Unavailable, &format!("{error:#}")))?;
        let received =
            self.0.receive(messages, state).await.inspect_err(|error| tracing::error!("{error}"));
        received.map_err(|error| failure(FailureKind::Unavailable, &error.to_string()))
    }

    async fn report_undelivered(
        &self,
        conversation: &str,
        key: Option<&str>,
    ) -> Result<(), Failure> {
        let noted = self.0.gateway.note_undelivered(&self.0.setup.id, conversation, key).await;
        noted.map_err(|error| Failure::new(FailureKind::Unavailable, error.to_string()))
    }
}

impl Channel {
    async fn receive(
        self: &Arc<Channel>,
        messages: Vec<Incoming>,
        state: Option<String>,
    ) -> Result<(), StoreError> {
        let gate = &self.gateway.gate;
        let (mut accepted, mut writes, mut obeyed) = (Vec::new(), Vec::new(), Obeyed::new(gate));
        for message in messages {
            let sent_at = message.sent_at();
            let is_old = sent_at.is_some_and(|time| self.gateway.is_before_restore(time));
            let node = gate.cluster().map(|cluster| cluster.id().to_owned());
            let delivery = Delivery::of_message(self.gateway.deliveries.next_id(), node, message);
            let command = Command::parse(&delivery.content)
                .map(|command| if delivery.quotes_others { Command::Quoted } else { command });
            if let Some(Command::Pair(code)) = &command
                && let Some((purpose, words)) = self
                    .pair(
                        &delivery,
                        self.gateway
                            .attempt_pairing(&self.setup.id, code, delivery.audience)
                            .await?,
                    )
                    .await
            {
                self.note_address(self.party_of(&delivery).as_ref()).await?;
                accepted.push((self.passer_by(&delivery), Work::Tell(purpose, words)));
                continue;
            }
            let party = self.party_of(&delivery);
            self.note_address(party.as_ref()).await?;
            let (party, mut work) = match party
                .map(|party| (self.pace_of(&party, &delivery, command.as_ref(), sent_at), party))
            {
                Some((Pace::Fine, party)) if is_old => {
                    (party, Work::Tell(Purpose::Notice, FROM_BEFORE_RESTORE))
                }
                Some((Pace::Fine, party)) => {
                    (party.clone(), self.work_for(&party, delivery, command).await?)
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
            let is_command = match &work {
                Work::Stored(delivery, _) => delivery.is_reset || delivery.is_command,
                other => matches!(other, Work::Command(_)),
            };
            if is_command && obeyed.is_repeat(&party).await? {
                work = Work::Nothing;
            }
            for key in self.cancelled_by(&party, &work, &writes).await? {
                writes.retain(|write| write.key != key);
                writes.push(Write::delete(key));
            }
            if let Work::Stored(delivery, claim) = &work {
                writes.push(gate.store().put(claim.key.clone(), delivery)?);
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

    /// The messages that a command puts an end to. They go in the commit that acknowledges it, so
    /// that no crash can bring them back.
    async fn cancelled_by(
        &self,
        party: &Party,
        work: &Work,
        writes: &[Write],
    ) -> Result<Vec<String>, StoreError> {
        let waiting = || self.gateway.waiting_in(&party.slot.key, writes);
        match work {
            Work::Stored(Delivery { is_reset: true, .. }, _) => waiting().await,
            Work::Command(Command::Stop) if !self.is_terminal() => {
                Ok(Vec::from_iter(self.gateway.running_among(waiting().await?).await?))
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Stopping a turn, answering its question and saying nothing are never too fast. Nor is what
    /// a user wrote during downtime, which all arrives at once.
    fn pace_of(
        &self,
        party: &Party,
        delivery: &Delivery,
        command: Option<&Command>,
        sent_at: Option<Timestamp>,
    ) -> Pace {
        let is_late = sent_at.is_some_and(|time| now().0.saturating_sub(time.0) > MINUTE_MS);
        match command {
            _ if is_late && party.role != Role::Stranger => Pace::Fine,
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

    async fn work_for(
        &self,
        party: &Party,
        mut delivery: Delivery,
        command: Option<Command>,
    ) -> Result<Work, StoreError> {
        // At a terminal, the person sees whether a command was obeyed.
        if let Some(command) = command.as_ref().filter(|_| !self.is_terminal()) {
            delivery.is_reset = *command == Command::New;
            delivery.is_command = command.is_lasting() && party.role != Role::Stranger;
        }
        let is_message = !delivery.is_reset && !delivery.is_command;
        Ok(if let Some(command) = command.filter(|_| is_message) {
            Work::Command(command)
        } else if delivery.is_empty() {
            Work::Nothing
        } else if delivery.content.len() > MESSAGE_BYTES {
            Work::Tell(
                Purpose::Error,
                "That message is longer than the limit of 1 MiB. Send a shorter one.",
            )
        } else if party.slot.queued() >= QUEUED_MESSAGES && is_message {
            Work::Tell(
                Purpose::Error,
                "A hundred messages are already waiting here. Send that one again later.",
            )
        } else {
            let key = self.gateway.place(&party.slot.key, &mut delivery).await?;
            self.gateway
                .deliveries
                .claim(key)
                .map_or(Work::Nothing, |claim| Work::Stored(delivery, claim))
        })
    }

    /// Takes the message's place in the queue at once, so that order is kept.
    fn start(self: &Arc<Channel>, party: Party, work: Work) {
        let channel = self.clone();
        match work {
            Work::Stored(delivery, claim) => self.start_turn(party, delivery, claim),
            Work::Command(command) => self.obey(party, command, None),
            Work::Tell(purpose, words) => self.spawn(party.clone(), async move {
                channel.tell(party, purpose, HostWords::Fixed(words)).await;
            }),
            Work::Nothing => self.spawn(party, async {}),
        }
    }
}
