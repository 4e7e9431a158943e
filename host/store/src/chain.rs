//! The audit log as a keyed hash chain, whose head is checkpointed outside storage.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use triggerfish_policy::Timestamp;

use crate::sealed::Sealed;
use crate::{Calendar, Result, StoreError, Write, now};

pub(crate) const PREFIX: &str = "audit:";
/// Holds the head as it was at the last record that has expired.
const START: &str = "meta:audit-start";

const FIRST_SKIP: u64 = 512;

/// The checkpoint is padded to this and overwritten in place: one sector, so it cannot tear.
const CHECKPOINT_BYTES: usize = 256;

fn key_of(sequence: u64) -> String {
    format!("{PREFIX}{sequence:020}")
}

/// One link of the chain. The store does not look into `body`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record<B> {
    /// Its place in the chain, from 1.
    pub sequence: u64,
    /// The keyed hash of the record before, or the store's id for the first.
    pub previous: String,
    /// When it happened.
    pub time: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub body: B,
}

/// A record read for its links alone.
type Link = Record<Unread>;

#[derive(Deserialize)]
struct Unread {}

/// A record that has no place in the chain yet. A commit that loses a race links it again.
#[derive(Clone)]
pub struct Event(Arc<dyn Fn(u64, String) -> serde_json::Result<Vec<u8>> + Send + Sync>);

impl Event {
    /// `body`, which must serialise as a map, as of now.
    pub fn new(body: impl Serialize + Send + Sync + 'static) -> Event {
        let time = now();
        Event(Arc::new(move |sequence, previous| {
            serde_json::to_vec(&Record { sequence, previous, time, body: &body })
        }))
    }
}

/// The newest record of a store's chain.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) store: String,
    sequence: u64,
    hash: String,
    /// Whether storage has continued from a record other than this home's last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_forked: bool,
    #[serde(default)]
    pub(crate) days: Calendar,
}

impl Head {
    pub(crate) fn of_empty(store: String) -> Head {
        let hash = store.clone();
        Head { store, sequence: 0, hash, has_forked: false, days: Calendar::default() }
    }

    /// None if there is no checkpoint at `path`.
    pub(crate) fn read_checkpoint(path: &Path) -> Result<Option<Head>> {
        match std::fs::read(path) {
            // Empty if the power failed just after the file was made.
            Ok(json) if json.is_empty() => Ok(None),
            Ok(json) => serde_json::from_slice(&json).map_err(|error| unusable(path, error)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unusable(path, error)),
        }
    }

    /// Whether the chain in `store` continues from this head. None if its record is missing.
    pub(crate) async fn is_behind(&self, store: &Sealed) -> Result<Option<bool>> {
        let key = key_of(self.sequence);
        let Some(sealed) = store.backend().get(&key).await? else { return Ok(None) };
        Ok(Some(open(store, &key, &sealed).is_some_and(|(_, hash)| hash == self.hash)))
    }

    pub(crate) fn sequence(&self) -> u64 {
        self.sequence
    }

    /// False if storage has lost the newest record. Its time starts the calendar, if there is none.
    pub(crate) async fn is_stored(&mut self, store: &Sealed) -> Result<bool> {
        let key = key_of(self.sequence);
        let Some(sealed) = store.backend().get(&key).await? else { return Ok(self.sequence == 0) };
        if let Some((record, _)) = open(store, &key, &sealed).filter(|_| self.days.is_empty()) {
            self.days.record_use(record.time);
        }
        Ok(true)
    }

    /// Where the next record goes.
    pub(crate) fn next_key(&self) -> String {
        key_of(self.sequence + 1)
    }

    /// Moves on by one record, and returns the write that stores it.
    pub(crate) fn append(&mut self, Event(link): Event, store: &Sealed) -> Result<Write> {
        self.sequence += 1;
        let key = key_of(self.sequence);
        let mut previous = std::mem::take(&mut self.hash);
        if std::mem::take(&mut self.has_forked) {
            previous.clear();
        }
        let plain = link(self.sequence, previous).map_err(|_| StoreError::Damaged(key.clone()))?;
        self.hash = hex::encode(store.chain.of(&[&plain]));
        Ok(Write { value: Some(store.sealer.seal(&key, &plain)?), key })
    }

    /// Moves past records that are newer than the checkpoint: after a crash, or from another node.
    /// It never moves back: a truncated tail stays a gap in the chain, for `verify` to find.
    pub(crate) async fn catch_up(&mut self, store: &Sealed) -> Result<()> {
        while self.advance(store).await? {
            self.skip_ahead(store).await?;
        }
        Ok(())
    }

    /// Moves past one page of such records. False if there are none.
    pub(crate) async fn advance(&mut self, store: &Sealed) -> Result<bool> {
        let mut scan = store.scan(PREFIX, Some(key_of(self.sequence)));
        let Some(mut last) = scan.next().await? else { return Ok(false) };
        let (first, _) =
            open(store, &last.0, &last.1).ok_or_else(|| StoreError::Damaged(last.0.clone()))?;
        let is_fork = first.sequence == self.sequence + 1 && first.previous != self.hash;
        while scan.has_more_in_page() {
            last = scan.next().await?.unwrap_or(last);
        }
        let (record, hash) = open(store, &last.0, &last.1).ok_or(StoreError::Damaged(last.0))?;
        // What this home wrote was replaced. Its next record will not follow, which keeps the evidence.
        self.has_forked |= is_fork;
        (self.sequence, self.hash) = (record.sequence, hash);
        Ok(true)
    }

    /// Skips ahead in doubling steps, so that a new node need not read a long log to find its end.
    async fn skip_ahead(&mut self, store: &Sealed) -> Result<()> {
        let mut step = FIRST_SKIP;
        loop {
            let key = key_of(self.sequence.saturating_add(step));
            let Some(sealed) = store.backend().get(&key).await? else { return Ok(()) };
            let (record, hash) = open(store, &key, &sealed).ok_or(StoreError::Damaged(key))?;
            (self.sequence, self.hash) = (record.sequence, hash);
            step = step.saturating_mul(2);
        }
    }

    /// The start of the retained part of this chain. It is authenticated, so a backend cannot
    /// pretend that what it dropped had expired.
    async fn start(&self, store: &Sealed) -> Result<Head> {
        match store.get::<Head>(START).await? {
            None => Ok(Head::of_empty(self.store.clone())),
            Some(start) if start.store == self.store && start.sequence < self.sequence => Ok(start),
            Some(_) => Err(StoreError::Damaged(START.to_owned())),
        }
    }

    /// Checks each record after `from` up to this head, moving `from` on while `continues`.
    async fn walk(
        &self,
        store: &Sealed,
        from: &mut Head,
        continues: impl Fn(&Link) -> bool,
    ) -> Result<Option<Verification>> {
        let mut scan = store.scan(PREFIX, Some(key_of(from.sequence)));
        for sequence in from.sequence + 1..=self.sequence {
            let broken = |problem| Ok(Some(Verification::Broken { sequence, problem }));
            let Some((key, sealed)) = scan.next().await? else {
                return broken("is missing: the end of the log was cut off");
            };
            if key != key_of(sequence) {
                return broken("is missing, or has something in its place");
            }
            let Some((record, hash)) = open(store, &key, &sealed) else {
                return broken("was altered, or moved from elsewhere");
            };
            if record.previous != from.hash {
                return broken("does not follow from the record before it");
            }
            if sequence == self.sequence && (hash != self.hash || self.has_forked) {
                return broken("is not the record that this home wrote last");
            }
            if !continues(&record) {
                break;
            }
            (from.sequence, from.hash) = (sequence, hash);
        }
        Ok(None)
    }

    /// Walks the retained part of the chain, up to this head.
    pub(crate) async fn verify(&self, store: &Sealed) -> Result<Verification> {
        let mut from = self.start(store).await?;
        let (expired, records) = (from.sequence, self.sequence - from.sequence);
        let broken = self.walk(store, &mut from, |_| true).await?;
        Ok(broken.unwrap_or(Verification::Intact { records, expired }))
    }

    /// Finds the records from before `cutoff`. It never passes a break, which is evidence, or
    /// the newest record.
    pub(crate) async fn expire(&self, store: &Sealed, cutoff: Timestamp) -> Result<Expiry> {
        let mut start = self.start(store).await?;
        let before = start.sequence;
        let has_expired = |record: &Link| record.time < cutoff && record.sequence < self.sequence;
        self.walk(store, &mut start, has_expired).await?;
        let new_start = store.put(START.to_owned(), &start)?;
        Ok(Expiry { records: start.sequence - before, new_start, first_kept: start.next_key() })
    }

    /// The last `count` records before `end` and up to this head, oldest first.
    pub(crate) async fn tail<B: DeserializeOwned>(
        &self,
        store: &Sealed,
        count: u64,
        end: u64,
    ) -> Result<Vec<Record<B>>> {
        let last = self.sequence.min(end.saturating_sub(1));
        let mut scan = store.scan(PREFIX, Some(key_of(last.saturating_sub(count))));
        let (last, mut records) = (key_of(last), Vec::new());
        while let Some((key, sealed)) = scan.next().await?.filter(|(key, _)| *key <= last) {
            records.push(store.open(&key, &sealed)?);
        }
        Ok(records)
    }
}

pub(crate) struct Expiry {
    pub(crate) records: u64,
    pub(crate) new_start: Write,
    pub(crate) first_kept: String,
}

fn open(store: &Sealed, key: &str, sealed: &str) -> Option<(Link, String)> {
    let plain = store.sealer.open(key, sealed)?;
    Some((serde_json::from_slice(&plain).ok()?, hex::encode(store.chain.of(&[&plain]))))
}

/// The outcome of checking the audit log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub enum Verification {
    /// Every record but the first `expired` is there, unchanged and in its place.
    Intact { records: u64, expired: u64 },
    /// The first record that is not. `problem` completes "record N ...".
    Broken { sequence: u64, problem: &'static str },
}

/// The file in the home that records the head.
pub(crate) struct Checkpoint {
    path: PathBuf,
    file: File,
}

impl Checkpoint {
    pub(crate) fn open(path: PathBuf) -> Result<Checkpoint> {
        let mut options = OpenOptions::new();
        let file = options.write(true).create(true).truncate(false).mode(0o600).open(&path);
        Ok(Checkpoint { file: file.map_err(|error| unusable(&path, error))?, path })
    }

    /// Not synced: after a power cut it may lag storage, which `catch_up` corrects.
    pub(crate) fn write(&self, head: &Head) -> Result<()> {
        let text = serde_json::to_string(head).map_err(|error| unusable(&self.path, error))?;
        let padded = format!("{text:CHECKPOINT_BYTES$}");
        self.file.write_all_at(padded.as_bytes(), 0).map_err(|error| unusable(&self.path, error))
    }
}

fn unusable(path: &Path, error: impl ToString) -> StoreError {
    StoreError::Checkpoint(path.to_owned(), error.to_string())
}
