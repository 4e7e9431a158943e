//! What a plugin keeps between calls, apart for each user and level.
//!
//! A session reads nothing above its level and writes only at it, so neither a value, nor its
//! absence, nor a full quota tells a lower session anything.

use serde::{Deserialize, Serialize};
use triggerfish_policy::{Audience, Label, Level, UserId};

use crate::search::{self, Index};
use crate::{Gate, Guard, StoreError, Write};

const MOST_MATCHES: usize = 100;
const KEY_BYTES: usize = 256;
/// What a record costs beyond its text, so that empty ones are bounded too.
const RECORD_BYTES: usize = 128;

/// Why state could not be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum StateError {
    #[error("a key may have {KEY_BYTES} bytes at most")]
    LongKey,
    #[error("this would pass the quota of {} MiB for state; delete some first", .0 >> 20)]
    Full(usize),
    #[error(
        "this session has read outside content, so it cannot replace that; use another name, or \
         delete it first"
    )]
    Clean,
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) key: String,
    pub(crate) value: String,
    outside_content: bool,
}

impl Record {
    pub(crate) fn cost(&self) -> usize {
        self.key.len() + self.value.len() + RECORD_BYTES
    }
}

/// How one call may use its plugin's state.
#[derive(Clone, Copy)]
pub struct StateTerms {
    /// In bytes, at each level.
    pub quota: usize,
    /// Whether a session that has read outside content must leave alone what a clean one wrote.
    pub keeps_clean_values: bool,
    /// Whether the plugin could tell a service how far it had got before a look raised the session.
    pub has_network: bool,
}

/// One plugin's state, as one session sees it.
#[derive(Clone)]
pub struct PluginState {
    guard: Guard,
    plugin: String,
    user: UserId,
    terms: StateTerms,
}

impl Guard {
    /// The state that `plugin` keeps for `user`.
    pub fn plugin_state(&self, plugin: &str, user: UserId, terms: StateTerms) -> PluginState {
        PluginState { guard: self.clone(), plugin: plugin.to_owned(), user, terms }
    }
}

impl Gate {
    /// Deletes all that `plugin` has kept, for everyone.
    pub async fn forget_plugin_state(&self, plugin: &str) -> Result<(), StoreError> {
        let mut indexes = self.state_writer().lock().await;
        *indexes = Default::default();
        // A call that was stopped may have left its write waiting.
        self.settle().await?;
        let keys = self.store().keys(&self.state_prefix(plugin)).await?;
        self.commit(None, keys.into_iter().map(Write::delete).collect()).await
    }

    fn state_prefix(&self, plugin: &str) -> String {
        format!("state:{}:", self.store().blind(&[plugin]))
    }
}

impl PluginState {
    /// The highest copy of `key` that the session may see.
    pub async fn get(&self, key: &str) -> Result<Option<String>, StateError> {
        self.get_among(key, self.visible_levels()).await
    }

    async fn get_among(
        &self,
        key: &str,
        levels: impl IntoIterator<Item = Level>,
    ) -> Result<Option<String>, StateError> {
        for level in levels {
            if let Some(record) =
                self.gate().store().get::<Record>(&self.record_key(level, key)).await?
            {
                self.read(Label { level, outside_content: record.outside_content }).await?;
                return Ok(Some(record.value));
            }
        }
        Ok(None)
    }

    /// The keys that the session may see, in order.
    pub async fn keys(&self) -> Result<Vec<String>, StateError> {
        let (store, mut keys, mut label) = (self.gate().store(), Vec::new(), Label::CLEAN);
        for level in self.visible_levels() {
            let mut scan = store.scan(&format!("{}:", self.shelf(level)), None);
            while let Some((name, sealed)) = scan.next().await? {
                let Record { key, outside_content, .. } = store.open(&name, &sealed)?;
                label = label.join(Label { level, outside_content });
                keys.push(key);
            }
        }
        self.read(label).await?;
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }

    /// Writes or deletes the copy at the session's level.
    pub async fn set(&self, key: String, value: Option<String>) -> Result<(), StateError> {
        if key.len() > KEY_BYTES {
            return Err(StateError::LongKey);
        }
        let (live, store) = (self.guard.live(), self.gate().store());
        let Label { level, outside_content } = live.taint();
        let (shelf, name) = (self.shelf(level), self.record_key(level, &key));
        let _lease = self.gate().lease(&shelf).await?;
        let mut indexes = self.gate().state_writer().lock().await;
        // A call that was stopped may have left its write waiting.
        self.gate().settle().await?;

        let record = value.map(|value| Record { key: key.clone(), value, outside_content });
        let earlier = store.get::<Record>(&name).await?;
        if self.terms.keeps_clean_values
            && outside_content
            && earlier.as_ref().is_some_and(|earlier| !earlier.outside_content)
        {
            return Err(StateError::Clean);
        }
        let freed = earlier.as_ref().map_or(0, Record::cost);
        let stamp = store.backend().get(&shelf).await?;
        let used = stamp
            .as_ref()
            .map_or(Ok(0), |sealed| store.open::<usize>(&shelf, sealed))?
            .saturating_sub(freed);
        let cost = record.as_ref().map_or(0, Record::cost);
        let used = used + cost;
        // An update may have lowered the quota below what is stored.
        if used > self.terms.quota && cost > freed {
            return Err(StateError::Full(self.terms.quota));
        }
        let change = match &record {
            Some(record) => store.put(name, record)?,
            None => Write::delete(name),
        };
        // It is put back only once the write is known to have been made.
        let (index, quota) = (indexes.take(&shelf, &stamp), store.put(shelf.clone(), &used)?);
        live.write(vec![change, quota.clone()]).await?;
        if let Some(mut index) = index {
            index.stamp = quota.value;
            index.set(&key, record);
            indexes.keep(shelf, index);
        }
        Ok(())
    }

    /// The highest copy of `key` up to `reach`. It raises the session to what it finds.
    pub async fn recall(&self, key: &str, reach: Level) -> Result<Option<String>, StateError> {
        let levels = self.levels_up_to(reach).await?;
        self.get_among(key, levels).await
    }

    /// The keys and values up to `reach` that best match `query`. It raises the session to those.
    pub async fn search(
        &self,
        query: &str,
        limit: usize,
        reach: Level,
    ) -> Result<Vec<(String, String)>, StateError> {
        let levels = self.levels_up_to(reach).await?;
        let mut indexes = self.gate().state_writer().lock().await;
        let mut shelves = Vec::new();
        for shelf in levels.iter().map(|level| self.shelf(*level)) {
            let stamp = self.gate().store().backend().get(&shelf).await?;
            let index = match indexes.take(&shelf, &stamp) {
                Some(index) => index,
                None => self.index(&shelf, stamp).await?,
            };
            shelves.push((shelf, index));
        }
        let (mut found, mut label) = (Vec::new(), Label::CLEAN);
        for (place, record) in search::rank(
            &shelves.iter().map(|(_, index)| index).collect::<Vec<_>>(),
            query,
            limit.min(MOST_MATCHES),
        ) {
            label = label.join(Label {
                level: levels.get(place).copied().unwrap_or(reach),
                outside_content: record.outside_content,
            });
            found.push((record.key.clone(), record.value.clone()));
        }
        shelves.into_iter().for_each(|(shelf, index)| indexes.keep(shelf, index));
        drop(indexes);
        self.read(label).await?;
        Ok(found)
    }

    async fn index(&self, shelf: &str, stamp: Option<String>) -> Result<Index, StoreError> {
        // A call that was stopped may have left its write waiting.
        self.gate().settle().await?;
        let (store, mut index) = (self.gate().store(), Index::default());
        index.stamp = stamp;
        let mut scan = store.scan(&format!("{shelf}:"), None);
        while let Some((name, sealed)) = scan.next().await? {
            let record: Record = store.open(&name, &sealed)?;
            index.set(&record.key.clone(), Some(record));
        }
        Ok(index)
    }

    /// The levels that hold anything, highest first. Finding nothing at one says something too, so a
    /// session that an outsider or the plugin could use to probe is raised before it looks.
    async fn levels_up_to(&self, reach: Level) -> Result<Vec<Level>, StoreError> {
        let (taint, mut levels) = (self.guard.live().taint(), Vec::new());
        for level in
            Level::ALL.iter().copied().rev().filter(|level| level.flows_to(reach.max(taint.level)))
        {
            if self
                .gate()
                .store()
                .get::<usize>(&self.shelf(level))
                .await?
                .is_some_and(|used| used > 0)
            {
                levels.push(level);
            }
        }
        if let Some(highest) =
            levels.first().filter(|_| taint.outside_content || self.terms.has_network)
        {
            self.read(Label::trusted(*highest)).await?;
        }
        Ok(levels)
    }

    /// Raises the session for reading state.
    pub async fn read(&self, label: Label) -> Result<(), StoreError> {
        self.guard.read(&format!("the state of `{}`", self.plugin), label).await
    }

    fn visible_levels(&self) -> impl Iterator<Item = Level> + use<> {
        let taint = self.guard.live().taint().level;
        Level::ALL.iter().copied().rev().filter(move |level| level.flows_to(taint))
    }

    /// The key of one user's quota at one level, and the start of the keys that count against it.
    fn shelf(&self, level: Level) -> String {
        let session = self.guard.live().record().key;
        let mut names = vec![&self.plugin, self.user.as_str(), level.name()];
        if session.audience == Audience::Group {
            names.extend([session.channel.as_str(), &session.conversation]);
        }
        self.gate().state_prefix(&self.plugin) + &self.gate().store().blind(&names)
    }

    fn record_key(&self, level: Level, key: &str) -> String {
        let shelf = self.shelf(level);
        format!("{shelf}:{}", self.gate().store().blind(&[&shelf, key]))
    }

    fn gate(&self) -> &Gate {
        self.guard.live().gate()
    }
}
