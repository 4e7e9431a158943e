//! Each person's latest commands on a channel, by their messages' ids. A platform may deliver a
//! message twice, and a second `/approve` would answer the next question. A bare "yes" or "no"
//! is listed too, whether or not it answered one.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use triggerfish_gate::{Gate, SessionKey, Space};
use triggerfish_policy::UserId;
use triggerfish_store::{Lease, Store, StoreError, Table, Write};

const COMMANDS_PER_USER: usize = 100;

/// The lists that one batch of messages has loaded and added to.
pub(crate) struct RecentCommands<'a> {
    store: &'a Store,
    table: Table<VecDeque<String>>,
    /// Keeps other nodes from running the same command at the same time.
    lease: Option<Lease>,
    lists: HashMap<String, VecDeque<String>>,
}

impl<'a> RecentCommands<'a> {
    pub(crate) fn new(gate: &'a Gate) -> RecentCommands<'a> {
        let table = gate.table(Space::RecentCommands);
        RecentCommands { store: gate.store(), table, lease: None, lists: HashMap::new() }
    }

    /// Records the command that came in `message`.
    pub(crate) async fn is_repeat(
        &mut self,
        key: &SessionKey,
        user: &UserId,
        message: &str,
    ) -> Result<bool, StoreError> {
        if self.lists.is_empty() {
            self.lease = self.store.lease(&format!("commands:{}", key.channel)).await?;
        }
        let list_id = self.store.blind(&[key.channel.as_str(), user.as_str()]);
        let list = match self.lists.entry(list_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unread) => match self.table.get(unread.key()).await {
                Err(StoreError::Damaged(_)) => unread.insert(VecDeque::new()),
                found => unread.insert(found?.unwrap_or_default()),
            },
        };
        let id = self.store.blind(&[&key.conversation, message]);
        let is_repeat = list.contains(&id);
        if !is_repeat {
            list.truncate(COMMANDS_PER_USER - 1);
            list.push_front(id);
        }
        Ok(is_repeat)
    }

    pub(crate) fn writes(&self) -> Result<Vec<Write>, StoreError> {
        self.lists.iter().map(|(id, list)| self.table.put(id, list)).collect()
    }
}
