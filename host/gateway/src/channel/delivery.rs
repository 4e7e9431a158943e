//! A message as it is stored until it has been answered, and who has it in hand.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use triggerfish_gate::{Cluster, Entry, SessionKey, StoreError, Write, lock};
use triggerfish_policy::{Audience, ChannelId};

use super::Outlet;
use crate::Gateway;
use crate::approvals::StoredQuestion;
use crate::config::TERMINAL;
use crate::schedules::Job;
use crate::sessions::Slot;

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
    /// In a cluster: it is `/new`, stored so that no node starts a turn ahead of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_reset: bool,
    /// Whether it was taken up from storage.
    #[serde(skip)]
    pub(crate) resumed: bool,
}

impl Delivery {
    pub(super) fn of_job(id: String, key: &SessionKey, job: &Job) -> Delivery {
        let SessionKey { conversation, sender, audience, .. } = key.clone();
        let (content, quotes_others) = (job.prompt.clone(), job.label.outside_content);
        let (message_id, thread, had_attachments, question, node, is_reset, resumed) =
            Default::default();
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
            node,
            is_reset,
            resumed,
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
        format!("inbox:{}:", self.gate.store().blind(&[channel.as_str(), conversation]))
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
    /// reset sorts before them all.
    pub(super) async fn place(
        &self,
        session: &SessionKey,
        delivery: &mut Delivery,
    ) -> Result<String, StoreError> {
        let inbox = self.inbox_of(session);
        if delivery.is_reset {
            return Ok(format!("{inbox}!{}", delivery.id));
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

    /// Drops a session's messages that an earlier run left behind. Without the conversation
    /// they would look new, and a call that had its effect would be made again.
    pub(crate) async fn forget_unanswered(&self, slot: &Slot) -> Result<(), StoreError> {
        for key in self.gate.store().keys(&self.inbox_of(&slot.key)).await? {
            let is_left_behind = (self.gate.cluster().is_none()
                && !self.deliveries.has_in_hand(&key))
                || self.has_begun(slot, &key).await?;
            if is_left_behind {
                self.gate.commit(None, vec![Write::delete(key)]).await?;
            }
        }
        Ok(())
    }

    /// Any other message that is in hand, here or on another node, will get its turn.
    async fn has_begun(&self, slot: &Slot, key: &str) -> Result<bool, StoreError> {
        let Some(delivery) = self.stored_delivery(key).await? else { return Ok(true) };
        let is_its = |entry: &Entry| {
            entry.origin.as_ref().is_some_and(|origin| origin.delivery == delivery.id)
        };
        match slot.live().await {
            Ok(live) => Ok(live.with_entries(|entries| entries.iter().any(is_its))),
            Err(StoreError::Damaged(_)) => {
                Ok(!delivery.is_reset && !self.deliveries.has_in_hand(key))
            }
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
