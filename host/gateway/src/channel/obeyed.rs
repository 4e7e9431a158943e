//! Each person's latest commands on a channel, by their messages' ids. A platform may deliver a
//! message twice, and a second `/approve` would answer the next question.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use triggerfish_gate::{Gate, Lease, StoreError, Write};
use triggerfish_policy::Role;

use super::Party;

const KEPT: usize = 100;

/// What one delivery has read of them, and added.
pub(super) struct Obeyed<'a> {
    gate: &'a Gate,
    /// Keeps other nodes from obeying the same message at the same time.
    lease: Option<Lease>,
    lists: HashMap<String, VecDeque<String>>,
}

impl<'a> Obeyed<'a> {
    pub(super) fn new(gate: &'a Gate) -> Obeyed<'a> {
        Obeyed { gate, lease: None, lists: HashMap::new() }
    }

    /// Notes the message that `party` is to be answered for. A stranger's commands decide nothing.
    pub(super) async fn is_repeat(
        &mut self,
        Party { slot, user, role, reply_to, .. }: &Party,
    ) -> Result<bool, StoreError> {
        let Some(id) = reply_to.get().filter(|_| *role != Role::Stranger) else { return Ok(false) };
        if self.lists.is_empty() {
            self.lease = self.gate.lease(&format!("commands:{}", slot.key.channel)).await?;
        }
        let id = self.gate.store().blind(&[&slot.key.conversation, &id]);
        let list = match self.lists.entry(format!(
            "commands:{}",
            self.gate.store().blind(&[slot.key.channel.as_str(), user.as_str()])
        )) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unread) => {
                let stored = match self.gate.store().get(unread.key()).await {
                    Err(StoreError::Damaged(_)) => None,
                    found => found?,
                };
                unread.insert(stored.unwrap_or_default())
            }
        };
        let is_repeat = list.contains(&id);
        if !is_repeat {
            list.truncate(KEPT - 1);
            list.push_front(id);
        }
        Ok(is_repeat)
    }

    pub(super) fn writes(&self) -> Result<Vec<Write>, StoreError> {
        self.lists.iter().map(|(key, list)| self.gate.store().put(key.clone(), list)).collect()
    }
}
