//! What a plugin keeps between calls, apart for each user and level.
//!
//! A session reads nothing above its level and writes only at it, so neither a value, nor its
//! absence, nor a full quota tells a lower session anything.

use serde::{Deserialize, Serialize};
use triggerfish_policy::{Audience, Label, Level, UserId};

use crate::{Gate, Guard, StoreError, Write};

/// What one plugin may keep for one user at one level.
pub const STATE_BYTES: usize = 1 << 20;
const KEY_BYTES: usize = 256;
/// What a record costs beyond its text, so that empty ones are bounded too.
const RECORD_BYTES: usize = 128;

/// Why state could not be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum StateError {
    #[error("a key may have {KEY_BYTES} bytes at most")]
    LongKey,
    #[error("this would pass the quota of {} MiB for state; delete some first", STATE_BYTES >> 20)]
    Full,
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Serialize, Deserialize)]
struct Record {
    key: String,
    value: String,
    outside_content: bool,
}

impl Record {
    fn cost(&self) -> usize {
        self.key.len() + self.value.len() + RECORD_BYTES
    }
}

/// One plugin's state, as one session sees it.
pub struct PluginState {
    guard: Guard,
    plugin: String,
    user: UserId,
}

impl Guard {
    /// The state that `plugin` keeps for `user`.
    pub fn plugin_state(&self, plugin: &str, user: UserId) -> PluginState {
        PluginState { guard: self.clone(), plugin: plugin.to_owned(), user }
    }
}

impl Gate {
    /// Deletes all that `plugin` has kept, for everyone.
    pub async fn forget_plugin_state(&self, plugin: &str) -> Result<(), StoreError> {
        // A call that was stopped may have left its write waiting.
        self.commit(None, Vec::new()).await?;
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
        for level in self.visible_levels() {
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
        let _writing = self.gate().state_writer().lock().await;
        // A call that was stopped may have left its write waiting.
        live.commit().await?;

        let Label { level, outside_content } = live.taint();
        let (shelf, name) = (self.shelf(level), self.record_key(level, &key));
        let record = value.map(|value| Record { key, value, outside_content });
        let freed = store.get::<Record>(&name).await?.as_ref().map_or(0, Record::cost);
        let used = store.get::<usize>(&shelf).await?.unwrap_or_default().saturating_sub(freed);
        let used = used + record.as_ref().map_or(0, Record::cost);
        if used > STATE_BYTES {
            return Err(StateError::Full);
        }
        let change = match record {
            Some(record) => store.put(name, &record)?,
            None => Write::delete(name),
        };
        Ok(live.write(vec![change, store.put(shelf, &used)?]).await?)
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
