//! A message as it is stored until it has been answered, and who has it in hand.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use triggerfish_gate::{Cluster, Entry, SessionKey, StoreError, Write, lock};
use triggerfish_policy::{Audience, ChannelId};

use triggerfish_sandbox::Incoming;

use super::Outlet;
use crate::Gateway;
use crate::approvals::StoredQuestion;
use crate::config::TERMINAL;
use crate::schedules::Job;
use crate::sessions::Slot;

const PREFIX: &str = "inbox:";
/// Begins the last part of a command's key, which then sorts before all messages.
const COMMAND: char = '!';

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
    /// In a cluster, the node that received it. None once it has had its turn and is owed only its
    /// reply, so that it holds up no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) node: Option<String>,
    /// It is `/new`, stored so that no turn starts ahead of it, after a crash or on another node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_reset: bool,
    /// It is another command that changes what is kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_command: bool,
    /// It came from a backup, and may have been dealt with after that was made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_restored: bool,
    /// Whether it was taken up from storage.
    #[serde(skip)]
    pub(crate) resumed: bool,
}

impl Delivery {
    /// `node` is this one, in a cluster.
    pub(super) fn of_message(id: String, node: Option<String>, message: Incoming) -> Delivery {
        let (audience, had_attachments) = (message.audience(), !message.attachments.is_empty());
        let Incoming {
            id: message_id, conversation, sender, thread, content, quotes_others, ..
        } = message;
        let blank = Delivery::blank(id, conversation, sender, audience);
        Delivery { message_id, thread, content, had_attachments, quotes_others, node, ..blank }
    }

    pub(super) fn of_job(id: String, key: &SessionKey, job: &Job) -> Delivery {
        let SessionKey { conversation, sender, audience, .. } = key.clone();
        let blank = Delivery::blank(id, conversation, sender, audience);
        Delivery { content: job.prompt.clone(), quotes_others: job.label.outside_content, ..blank }
    }

    fn blank(id: String, conversation: String, sender: String, audience: Audience) -> Delivery {
        Delivery {
            id,
            message_id: String::new(),
            conversation,
            thread: None,
            sender,
            audience,
            content: String::new(),
            had_attachments: false,
            quotes_others: false,
            question: None,
            node: None,
            is_reset: false,
            is_command: false,
            is_restored: false,
            resumed: false,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.content.trim().is_empty() && !self.had_attachments
    }

    pub(super) fn session_key(&self, channel: &ChannelId) -> SessionKey {
        let (conversation, sender) = (self.conversation.clone(), self.sender.clone());
        SessionKey { channel: channel.clone(), conversation, sender, audience: self.audience }
    }
}

/// The deliveries that this process has in hand, which no other listener may take up.
pub(crate) struct Deliveries {
    /// In a cluster, this node's id.
    node: Option<String>,
    last_id: AtomicI64,
    in_hand: Arc<Mutex<HashSet<String>>>,
}

pub(super) struct Claim {
    pub(super) key: String,
    in_hand: Arc<Mutex<HashSet<String>>>,
}

impl Deliveries {
    pub(crate) fn new(cluster: Option<&Cluster>) -> Deliveries {
        let node = cluster.map(|cluster| cluster.id().to_owned());
        Deliveries { node, last_id: AtomicI64::default(), in_hand: Arc::default() }
    }

    /// The time, kept rising within a process even if the clock is set back, and the node.
    pub(crate) fn next_id(&self) -> String {
        let now = jiff::Timestamp::now().as_microsecond();
        let next = |last: i64| now.max(last + 1);
        let time = next(self.last_id.update(Ordering::Relaxed, Ordering::Relaxed, next));
        self.node
            .as_ref()
            .map_or_else(|| format!("{time:020}"), |node| format!("{time:020}-{node}"))
    }

    pub(super) fn has_in_hand(&self, key: &str) -> bool {
        lock(&self.in_hand).contains(key)
    }

    pub(super) fn claim(&self, key: String) -> Option<Claim> {
        let is_free = lock(&self.in_hand).insert(key.clone());
        is_free.then(|| Claim { key, in_hand: self.in_hand.clone() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.in_hand).remove(&self.key);
    }
}

impl Gateway {
    /// A terminal has only its own conversation's messages, and any other channel all of its.
    pub(super) fn inbox_of_channel(&self, channel: &ChannelId, conversation: &str) -> String {
        let conversation = if channel.as_str() == TERMINAL { conversation } else { "" };
        format!("{PREFIX}{}:", self.gate.store().blind(&[channel.as_str(), conversation]))
    }

    /// The start of the keys of one sender's messages in one conversation.
    pub(super) fn inbox_of(
        &self,
        SessionKey { channel, conversation, sender, audience }: &SessionKey,
    ) -> String {
        let audience = if *audience == Audience::Direct { "direct" } else { "group" };
        let name = self.gate.store().blind(&[channel.as_str(), conversation, sender, audience]);
        format!("{}{name}:", self.inbox_of_channel(channel, conversation))
    }

    /// The key for a new message. Whatever other nodes' clocks say, it sorts after their messages. A
    /// command sorts before them all.
    pub(super) async fn place(
        &self,
        session: &SessionKey,
        delivery: &mut Delivery,
    ) -> Result<String, StoreError> {
        let inbox = self.inbox_of(session);
        if delivery.is_reset || delivery.is_command {
            return Ok(format!("{inbox}{COMMAND}{}", delivery.id));
        } else if self.gate.cluster().is_some() {
            let last = self.gate.store().keys(&inbox).await?.pop().unwrap_or_default();
            let time = last.strip_prefix(&inbox).and_then(|id| id.split('-').next()?.parse().ok());
            self.deliveries
                .last_id
                .fetch_max(time.unwrap_or(0).min(i64::MAX / 2), Ordering::Relaxed);
            delivery.id = self.deliveries.next_id();
        }
        Ok(inbox + &delivery.id)
    }

    /// Whether another node, which is still a member, is seeing to it.
    pub(super) async fn is_with_another_node(
        &self,
        delivery: &Delivery,
    ) -> Result<bool, StoreError> {
        match (self.gate.cluster(), &delivery.node) {
            (Some(cluster), Some(node)) if node != cluster.id() => cluster.has_member(node).await,
            _ => Ok(false),
        }
    }

    /// None if it is damaged, too.
    pub(super) async fn stored_delivery(&self, key: &str) -> Result<Option<Delivery>, StoreError> {
        match self.gate.store().get(key).await {
            Err(damaged @ StoreError::Damaged(_)) => {
                tracing::warn!("skipped a waiting message: {damaged}");
                Ok(None)
            }
            found => found,
        }
    }

    /// The keys of a session's messages that are not commands, oldest first: those that are stored,
    /// and those that `writes` will store.
    pub(super) async fn waiting_in(
        &self,
        session: &SessionKey,
        writes: &[Write],
    ) -> Result<Vec<String>, StoreError> {
        let inbox = self.inbox_of(session);
        let mut keys = self.gate.store().keys(&inbox).await?;
        for Write { key, value, .. } in writes {
            keys.retain(|other| other != key);
            keys.extend(value.as_ref().map(|_| key.clone()));
        }
        keys.retain(|key| key.strip_prefix(&inbox).is_some_and(|id| !id.starts_with(COMMAND)));
        Ok(keys)
    }

    /// The first of `keys` that is being seen to, on any node.
    pub(super) async fn running_among(
        &self,
        keys: Vec<String>,
    ) -> Result<Option<String>, StoreError> {
        for key in keys {
            if self.deliveries.has_in_hand(&key)
                || self.stored_delivery(&key).await?.is_some_and(|one| one.node.is_some())
            {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Drops a session's messages from before the id `before`, and those that an earlier run left.
    pub(crate) async fn forget_waiting(&self, slot: &Slot, before: &str) -> Result<(), StoreError> {
        let end = self.inbox_of(&slot.key) + before;
        for key in self.waiting_in(&slot.key, &[]).await? {
            if key < end || (self.gate.cluster().is_none() && !self.deliveries.has_in_hand(&key)) {
                self.gate.commit(None, vec![Write::delete(key)]).await?;
            }
        }
        Ok(())
    }

    /// Drops a session's messages whose turns have begun. Without the conversation they would look
    /// new, and a call that had its effect would be made again.
    pub(crate) async fn forget_begun(&self, slot: &Slot) -> Result<(), StoreError> {
        for key in self.waiting_in(&slot.key, &[]).await? {
            if self.has_begun(slot, &key).await? {
                self.gate.commit(None, vec![Write::delete(key)]).await?;
            }
        }
        Ok(())
    }

    /// Keeps every stored message from being acted on.
    pub(crate) async fn mark_inbox_restored(&self) -> Result<(), StoreError> {
        for key in self.gate.store().keys(PREFIX).await? {
            if let Some(delivery) = self.stored_delivery(&key).await? {
                let marked = Delivery { is_restored: true, question: None, ..delivery };
                self.gate.commit(None, vec![self.gate.store().put(key, &marked)?]).await?;
            }
        }
        Ok(())
    }

    async fn has_begun(&self, slot: &Slot, key: &str) -> Result<bool, StoreError> {
        let Some(delivery) = self.stored_delivery(key).await? else { return Ok(true) };
        let is_its = |entry: &Entry| {
            entry.origin.as_ref().is_some_and(|origin| origin.delivery == delivery.id)
        };
        match slot.live().await {
            Ok(live) => Ok(live.with_entries(|entries| entries.iter().any(is_its))),
            Err(StoreError::Damaged(_)) => Ok(!self.deliveries.has_in_hand(key)),
            Err(error) => Err(error),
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
        let gateway = &self.channel.gateway;
        let (gate, key) = (&gateway.gate, gateway.inbox_of(&self.party.slot.key) + &self.occasion);
        // `tool run` answers no message.
        let Some(delivery) = gate.store().get::<Delivery>(&key).await? else { return Ok(()) };
        self.guard.live().commit().await?;
        gate.commit(None, vec![gate.store().put(key, &Delivery { question, ..delivery })?]).await
    }
}
