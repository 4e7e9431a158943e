//! Giving each stored message its turn: in order, and on one node at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use triggerfish_gate::{Ending, HostWords, StoreError, Write, lock};
use triggerfish_sandbox::Purpose;

use super::commands::{Command, STARTED_AFRESH};
use super::delivery::Claim;
use super::{Channel, Delivery, Halt, Party};
use crate::approvals::until;
use crate::config::TERMINAL;
use crate::sessions::Ticket;
use crate::turn::Turn;

pub(super) const FROM_BEFORE_RESTORE: &str = "A message of yours from before a backup was restored \
    may have been dealt with already, so it was not acted on. Send it again if need be.";
const CUT_SHORT: &str = "The gateway stopped during a command about your notes. /remember shows \
    whether it was obeyed.";

/// How long listening waits for the questions from before a restart to be open again.
const REOPENING: Duration = Duration::from_secs(5);
/// Between looks at an earlier message that another node has.
const FIRST_WAIT: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// Where the oldest of a session's earlier messages is.
enum Ahead {
    Nothing,
    /// This node took it up after the later one.
    Here,
    Elsewhere,
}

impl Channel {
    /// Takes up the messages that were received and never answered, and that no node has in hand.
    pub(crate) async fn resume(self: &Arc<Channel>) -> anyhow::Result<()> {
        self.resume_if(|_| true).await
    }

    pub(super) async fn resume_if(
        self: &Arc<Channel>,
        is_wanted: fn(&Delivery) -> bool,
    ) -> anyhow::Result<()> {
        let (gateway, mut reopening) = (&self.gateway, Vec::new());
        // A message from someone unknown is dropped, and another node may have just added them.
        gateway.installation.catch_up().await?;
        let conversation =
            self.fittings.terminal.as_ref().map(|terminal| terminal.info().conversation);
        let inbox =
            gateway.inbox_of_channel(&self.setup.id, conversation.as_deref().unwrap_or_default());
        for key in gateway.gate.store().keys(&inbox).await? {
            // Read only once claimed, as another listener may be about to finish it.
            let Some(claim) = gateway.deliveries.claim(key) else { continue };
            let Some(delivery) = gateway.stored_delivery(&claim.key).await? else { continue };
            if !is_wanted(&delivery) || gateway.is_with_another_node(&delivery).await? {
                continue;
            }
            let Some(party) = self.party_of(&delivery) else {
                self.discard(&claim).await?;
                continue;
            };
            let open =
                delivery.question.as_ref().filter(|question| !until(question.expires).is_zero());
            reopening.extend(open.map(|question| gateway.approvals.until_open(question.id)));
            self.start_turn(party, Delivery { resumed: true, ..delivery }, claim);
        }
        // An answer may have been waiting at the platform.
        tokio::time::timeout(REOPENING, futures::future::join_all(reopening)).await.ok();
        Ok(())
    }

    /// Takes the message's place in the queue at once, so that order is kept.
    pub(super) fn start_turn(self: &Arc<Channel>, party: Party, delivery: Delivery, claim: Claim) {
        if delivery.is_reset {
            return self.start_reset(party, delivery.resumed, claim);
        } else if delivery.is_restored {
            return self.decline(party, FROM_BEFORE_RESTORE, claim);
        } else if delivery.is_command {
            let is_safe = |command: &Command| !delivery.resumed || command.can_be_repeated();
            return match Command::parse(&delivery.content).filter(is_safe) {
                Some(command) => self.obey(party, command, Some(claim)),
                None => self.decline(party, CUT_SHORT, claim),
            };
        }
        let is_resumed = delivery.resumed;
        let (channel, mut ticket) = (self.clone(), party.slot.enqueue());
        self.spawn(party.clone(), async move {
            channel.ask_again(party.clone()).await;
            // Unless a caller is waiting, a message is safer in the inbox than begun and cut short.
            let stopping = if channel.is_live() {
                CancellationToken::new()
            } else {
                channel.gateway.stopping()
            };
            let awaited = tokio::select! {
                biased;
                () = stopping.cancelled() => return,
                awaited = channel.await_turn(&party, &mut ticket, delivery, &claim) => awaited,
            };
            let is_settled = match awaited {
                Ok(Some(delivery)) => {
                    Box::pin(channel.take_turn(party.clone(), delivery, &ticket)).await
                }
                Ok(None) if is_resumed => return,
                Ok(None) => {
                    return channel
                        .tell(party, Purpose::Notice, HostWords::Fixed("Stopped."))
                        .await;
                }
                Err(error) => {
                    tracing::warn!(
                        "a message on channel `{}` has to wait: {error:#}",
                        channel.setup.id
                    );
                    return channel.owing.notify_one();
                }
            };
            if is_settled && channel.gateway.gate.cluster().is_none() {
                return channel.discard_soon(claim);
            }
            // In a cluster, a message that is left in the inbox holds up those after it.
            let noted = if is_settled {
                channel.discard(&claim).await
            } else {
                channel.set_aside(&claim).await
            };
            if noted.inspect_err(warn_of_repeat).is_err() || !is_settled {
                channel.owing.notify_one();
            }
        });
    }

    fn decline(self: &Arc<Channel>, party: Party, why: &'static str, claim: Claim) {
        let channel = self.clone();
        self.spawn(party.clone(), async move {
            channel.tell(party, Purpose::Notice, HostWords::Fixed(why)).await;
            channel.discard_soon(claim);
        });
    }

    fn start_reset(self: &Arc<Channel>, party: Party, is_resumed: bool, claim: Claim) {
        let interrupted = (!is_resumed).then(|| party.slot.interrupt_all());
        let mut ticket = if is_resumed { party.slot.enqueue_next() } else { party.slot.enqueue() };
        let channel = self.clone();
        self.spawn(party.clone(), async move {
            let reset = async {
                if let Some(interrupted) = interrupted {
                    interrupted.await?;
                }
                ticket.take_session().await?;
                // Another node may have taken it up too.
                if channel.gateway.stored_delivery(&claim.key).await?.is_none() {
                    return Ok(false);
                }
                ticket.end_session(&channel.gateway, Ending::Reset).await?;
                channel.discard(&claim).await.map(|()| true)
            };
            match reset.await {
                Ok(true) => {
                    channel.tell(party, Purpose::Answer, HostWords::Fixed(STARTED_AFRESH)).await
                }
                Ok(false) => {}
                Err(error) => {
                    channel.owing.notify_one();
                    channel.report_outage(&party, &error).await;
                }
            }
        });
    }

    /// Returns when the session is this message's. None if it has been answered or cancelled meanwhile.
    async fn await_turn(
        &self,
        party: &Party,
        ticket: &mut Ticket,
        delivery: Delivery,
        claim: &Claim,
    ) -> anyhow::Result<Option<Delivery>> {
        ticket.wait().await;
        if self.gateway.gate.cluster().is_some() {
            self.await_other_nodes(party, ticket, claim).await?;
        } else if !delivery.resumed {
            return Ok(Some(delivery));
        }
        let stored = self.gateway.stored_delivery(&claim.key).await?;
        Ok(stored.map(|stored| Delivery { resumed: delivery.resumed, ..stored }))
    }

    async fn await_other_nodes(
        &self,
        party: &Party,
        ticket: &mut Ticket,
        claim: &Claim,
    ) -> anyhow::Result<()> {
        let mut wait = FIRST_WAIT;
        loop {
            match self.ahead_of(party, claim).await? {
                Ahead::Nothing => break,
                Ahead::Here => ticket.go_to_the_back(),
                Ahead::Elsewhere => wait = LONGEST_WAIT.min(wait * 3 / 2),
            }
            tokio::time::sleep(wait).await;
            ticket.wait().await;
        }
        ticket.take_session().await?;
        self.gateway.installation.catch_up().await
    }

    async fn ahead_of(&self, party: &Party, claim: &Claim) -> Result<Ahead, StoreError> {
        // Nothing takes up what a terminal left behind until someone opens that chat again.
        if self.setup.id.as_str() == TERMINAL {
            return Ok(Ahead::Nothing);
        }
        let gateway = &self.gateway;
        let keys = gateway.gate.store().keys(&gateway.inbox_of(&party.slot.key)).await?;
        for key in keys.iter().take_while(|key| **key < claim.key) {
            if gateway.deliveries.has_in_hand(key) {
                return Ok(Ahead::Here);
            } else if gateway
                .stored_delivery(key)
                .await?
                .is_some_and(|earlier| earlier.node.is_some())
            {
                return Ok(Ahead::Elsewhere);
            }
        }
        Ok(Ahead::Nothing)
    }

    /// False if the message is still owed an answer.
    async fn take_turn(
        self: &Arc<Channel>,
        Party { slot, thread, reply_to, .. }: Party,
        delivery: Delivery,
        ticket: &Ticket,
    ) -> bool {
        let _room = self.gateway.room_for_turns.acquire().await;
        // The owner may have disabled, lowered or unlinked them while the message waited.
        let party = self.party(slot.key.clone(), thread, reply_to);
        let Some(party) = party.filter(|party| party.slot.id == slot.id) else { return true };
        let timer = self.gateway.metrics.begin_turn(&self.setup.id, &slot.id);
        let Some(outlet) = self.outlet(party, delivery.id.clone()).await else { return false };
        lock(&outlet.question).clone_from(&delivery.question);
        let ended = tokio::select! {
            biased;
            () = ticket.stop.cancelled() => Err(Halt::Stopped),
            never = self.keep_typing(&outlet.party) => match never {},
            ended = Turn::new(&outlet).answer(delivery) => ended,
        };
        timer.end(&ended);
        self.gateway.sessions.linger(&slot, outlet.guard.live());
        outlet.conclude(ended).await
    }

    pub(super) async fn discard(&self, claim: &Claim) -> Result<(), StoreError> {
        self.gateway.gate.commit(None, vec![Write::delete(claim.key.clone())]).await
    }

    /// Nothing waits for it: if it is lost, the stored reply is only sent again.
    fn discard_soon(&self, claim: Claim) {
        let discarded = self.gateway.gate.commit_soon(Write::delete(claim.key.clone()));
        self.tasks.spawn(async move {
            discarded.await.inspect_err(warn_of_repeat).ok();
            drop(claim);
        });
    }

    /// Lets the session's later messages go ahead of one whose reply could not be sent.
    async fn set_aside(&self, claim: &Claim) -> Result<(), StoreError> {
        let gate = &self.gateway.gate;
        if gate.cluster().is_some()
            && let Some(delivery) = self.gateway.stored_delivery(&claim.key).await?
        {
            gate.commit(
                None,
                vec![gate.store().put(claim.key.clone(), &Delivery { node: None, ..delivery })?],
            )
            .await?;
        }
        Ok(())
    }
}

fn warn_of_repeat(error: &StoreError) {
    tracing::warn!("an answer may be sent again, because {error}");
}
