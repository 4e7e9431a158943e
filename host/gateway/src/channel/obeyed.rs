//! Each person's latest commands on a channel, by their messages' ids. A platform may deliver a
//! message twice, and a second `/approve` would answer the next question.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use triggerfish_gate::{Store, StoreError, Write};
use triggerfish_policy::Role;

use super::Party;

const KEPT: usize = 100;

/// What one delivery has read of them, and added.
pub(super) struct Obeyed<'a> {
    store: &'a Store,
    lists: HashMap<String, VecDeque<String>>,
}

impl<'a> Obeyed<'a> {
    pub(super) fn new(store: &'a Store) -> Obeyed<'a> {
        Obeyed { store, lists: HashMap::new() }
    }

    /// Notes the message that `party` is to be answered for. A stranger's commands decide nothing.
    pub(super) async fn is_repeat(
        &mut self,
        Party { slot, user, role, reply_to, .. }: &Party,
    ) -> Result<bool, StoreError> {
        let Some(id) = reply_to.get().filter(|_| *role != Role::Stranger) else { return Ok(false) };
        let id = self.store.blind(&[&slot.key.conversation, &id]);
        let list = match self.lists.entry(format!(
            "commands:{}",
            self.store.blind(&[slot.key.channel.as_str(), user.as_str()])
        )) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unread) => {
                let stored = match self.store.get(unread.key()).await {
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

    pub(super) fn writes(self) -> Result<Vec<Write>, StoreError> {
        self.lists.into_iter().map(|(key, list)| self.store.put(key, &list)).collect()
    }
}
