//! The sessions in use: one copy of each in memory, and its turns in order.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use triggerfish_gate::{Ending, Gate, LiveSession, SessionKey, StoreError, lock};
use triggerfish_policy::{SessionId, UserId};

use crate::Gateway;

pub(crate) fn owner() -> UserId {
    UserId::new("owner")
}

type Slots = Mutex<HashMap<SessionId, Weak<Slot>>>;

pub(crate) struct Sessions {
    gate: Gate,
    slots: Arc<Slots>,
}

/// A session that something is using. It leaves memory with its last user.
pub(crate) struct Slot {
    pub(crate) id: SessionId,
    pub(crate) key: SessionKey,
    user: UserId,
    /// False for a one-off session.
    stored: bool,
    gate: Gate,
    slots: Arc<Slots>,
    live: tokio::sync::Mutex<Option<LiveSession>>,
    /// The one at the front is running.
    queue: watch::Sender<VecDeque<Arc<CancellationToken>>>,
}

/// A place in a session's queue, given up when it is dropped.
pub(crate) struct Ticket {
    slot: Arc<Slot>,
    pub(crate) stop: Arc<CancellationToken>,
}

impl Sessions {
    pub(crate) fn new(gate: Gate) -> Sessions {
        Sessions { gate, slots: Arc::default() }
    }

    pub(crate) fn slot(&self, key: SessionKey, user: UserId) -> Arc<Slot> {
        let mut slots = lock(&self.slots);
        let id = self.gate.session_id(&key, &user);
        if let Some(slot) = slots.get(&id).and_then(Weak::upgrade) {
            return slot;
        }
        let slot = self.new_slot(true, key, user);
        slots.insert(id, Arc::downgrade(&slot));
        slot
    }

    /// A session that leaves only its audit records. No other may have its `key`.
    pub(crate) fn one_off(&self, key: SessionKey, user: UserId) -> Arc<Slot> {
        let slot = self.detached(key, user);
        lock(&self.slots).insert(slot.id.clone(), Arc::downgrade(&slot));
        slot
    }

    /// Likewise, but no message finds it.
    pub(crate) fn detached(&self, key: SessionKey, user: UserId) -> Arc<Slot> {
        self.new_slot(false, key, user)
    }

    /// Stops each turn of `user`'s that is running.
    pub(crate) fn stop_all_of(&self, user: &str) {
        // Dropping a slot takes the lock.
        let slots: Vec<_> = lock(&self.slots).values().filter_map(Weak::upgrade).collect();
        for slot in slots.iter().filter(|slot| slot.user.as_str() == user) {
            slot.stop();
        }
    }

    fn new_slot(&self, stored: bool, key: SessionKey, user: UserId) -> Arc<Slot> {
        let (id, gate, slots) =
            (self.gate.session_id(&key, &user), self.gate.clone(), self.slots.clone());
        Arc::new(Slot {
            id,
            key,
            user,
            stored,
            gate,
            slots,
            live: Default::default(),
            queue: Default::default(),
        })
    }
}

impl Slot {
    /// The session, loaded afresh if the copy in memory has lost a write.
    pub(crate) async fn live(&self) -> Result<LiveSession, StoreError> {
        let mut loaded = self.live.lock().await;
        if let Some(live) = loaded.as_ref().filter(|live| live.failure().is_none()) {
            return Ok(live.clone());
        }
        let (key, user) = (self.key.clone(), self.user.clone());
        let live = if self.stored {
            self.gate.session(key, user).await?
        } else {
            self.gate.one_off_session(key, user)?
        };
        Ok(loaded.insert(live).clone())
    }

    /// How many turns are running or waiting.
    pub(crate) fn queued(&self) -> usize {
        self.queue.borrow().len()
    }

    pub(crate) fn enqueue(self: &Arc<Slot>) -> Ticket {
        self.ticket_at(usize::MAX)
    }

    /// Stops the turn that is running, and says whether there was one.
    pub(crate) fn stop(&self) -> bool {
        self.queue.borrow().front().map(|running| running.cancel()).is_some()
    }

    /// Stops the running turn now, and drops taint and conversation before the next begins, which is
    /// when the ticket is dropped.
    pub(crate) fn reset(
        self: &Arc<Slot>,
        gateway: Arc<Gateway>,
    ) -> impl Future<Output = Result<Ticket, StoreError>> + use<> {
        let ticket = self.ticket_at(1);
        self.stop();
        async move {
            ticket.wait().await;
            ticket.end_session(&gateway, Ending::Reset).await.map(|()| ticket)
        }
    }

    fn ticket_at(self: &Arc<Slot>, position: usize) -> Ticket {
        let stop = Arc::new(CancellationToken::new());
        self.queue.send_modify(|queue| queue.insert(position.min(queue.len()), stop.clone()));
        Ticket { slot: self.clone(), stop }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut slots = lock(&self.slots);
        // Another slot may have taken this id already.
        if slots.get(&self.id).is_some_and(|slot| slot.strong_count() == 0) {
            slots.remove(&self.id);
        }
    }
}

impl Ticket {
    /// Drops the session's taint and conversation. Call it only once this is first in the queue.
    pub(crate) async fn end_session(
        &self,
        gateway: &Gateway,
        ending: Ending,
    ) -> Result<(), StoreError> {
        let Slot { gate, key, user, live, .. } = &*self.slot;
        gateway.forget_unanswered(key).await?;
        let mut loaded = live.lock().await;
        gate.end_session(key.clone(), user.clone(), loaded.take(), ending).await
    }

    /// Returns when every turn ahead has ended.
    pub(crate) async fn wait(&self) {
        let is_first =
            |queue: &VecDeque<_>| queue.front().is_some_and(|first| Arc::ptr_eq(first, &self.stop));
        self.slot.queue.subscribe().wait_for(is_first).await.ok();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.slot.queue.send_modify(|queue| queue.retain(|other| !Arc::ptr_eq(other, &self.stop)));
    }
}
