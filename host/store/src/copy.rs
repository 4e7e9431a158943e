//! Copying a whole store. Values stay encrypted, and a copy cannot be opened until it is verified.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::OwnedMutexGuard;

use crate::chain::{Checkpoint, Head};
use crate::ledger::Committer;
use crate::sealed::{Scan, Sealed};
use crate::store::BATCH_RECORDS;
use crate::{Backend, Header, Result, Store, StoreError, Write, header};

const BATCH_BYTES: usize = 4 << 20;

/// Where a copy goes.
pub struct Destination {
    /// It must be empty, or hold an unfinished copy.
    pub backend: Arc<dyn Backend>,
    /// As for [`Store::open`].
    pub checkpoint: Option<PathBuf>,
    /// Whether it may instead hold a store under the same key, which is then lost.
    pub overwrite: bool,
}

/// How far one pass over a store has got.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Pass {
    /// Whether it is reading back what an earlier pass wrote.
    #[serde(skip)]
    pub is_verifying: bool,
    /// How many of the original's records it has seen.
    pub records: u64,
    /// How many it has had to write or delete.
    pub written: u64,
}

/// Called for each record.
pub type Progress<'a> = &'a (dyn Fn(Pass) + Sync);

/// Keys and encrypted values in order, without the header.
#[async_trait::async_trait]
pub(crate) trait Records: Send {
    async fn next_record(&mut self) -> Result<Option<(String, String)>>;
}

#[async_trait::async_trait]
impl Records for Scan<'_> {
    async fn next_record(&mut self) -> Result<Option<(String, String)>> {
        match self.next().await? {
            Some((key, _)) if key == header::KEY => self.next().await,
            record => Ok(record),
        }
    }
}

/// A destination that is marked incomplete.
pub(crate) struct Replica {
    store: Sealed,
    header: Header,
    checkpoint: Option<PathBuf>,
}

impl Replica {
    pub(crate) async fn begin(keys: &Sealed, id: &str, to: Destination) -> Result<Replica> {
        let store = keys.on(to.backend);
        let found = Header::read(&*store.backend()).await?;
        if let Some(found) = &found {
            found.store_id(&store.sealer)?;
            if !found.incomplete && !to.overwrite {
                return Err(StoreError::Occupied);
            }
        }
        let mut header = Header::new(&store, id)?;
        header.incomplete = true;
        let unused = Vec::from_iter(found.is_none().then(|| Write::absent(header::KEY.to_owned())));
        store.backend().commit(unused, vec![header.write()]).await?;
        Ok(Replica { store, header, checkpoint: to.checkpoint })
    }

    /// Walks both in order, and writes only where they differ, so that a second try resumes.
    pub(crate) async fn mirror(
        &self,
        mut original: impl Records,
        is_verifying: bool,
        progress: Progress<'_>,
    ) -> Result<Pass> {
        // A new instance has only what reached the backend. One with no checkpoint would forget it all.
        if is_verifying && self.checkpoint.is_some() {
            self.store.backend().close().await?;
        }
        let mut copy = self.store.scan("", None);
        let (mut wanted, mut found) = (original.next_record().await?, copy.next_record().await?);
        let mut pass = Pass { is_verifying, ..Pass::default() };
        let (mut writes, mut bytes) = (Vec::new(), 0);
        loop {
            let order = match (&wanted, &found) {
                (None, None) => break,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some((wanted, _)), Some((found, _))) => wanted.cmp(found),
            };
            let write = match order {
                Ordering::Greater => found.take().map(|(key, _)| Write::delete(key)),
                _ if wanted == found => None,
                _ => wanted.take().map(|(key, value)| Write { key, value: Some(value) }),
            };
            if let Some(write) = write {
                pass.written += 1;
                bytes += write.value.as_ref().map_or(0, String::len);
                writes.push(write);
            }
            if order.is_le() {
                pass.records += 1;
                wanted = original.next_record().await?;
            }
            if order.is_ge() {
                found = copy.next_record().await?;
            }
            let is_last = wanted.is_none() && found.is_none();
            let is_full = writes.len() == BATCH_RECORDS || bytes >= BATCH_BYTES;
            if is_full || (is_last && !writes.is_empty()) {
                self.store.backend().commit(Vec::new(), std::mem::take(&mut writes)).await?;
                bytes = 0;
            }
            progress(pass);
        }
        Ok(pass)
    }

    /// Makes it a store that opens, if the last pass found nothing to write.
    pub(crate) async fn complete(
        &mut self,
        last: Pass,
        head: &Head,
        mut additions: Vec<Write>,
    ) -> Result<Option<Checkpoint>> {
        if last.written > 0 {
            return Err(StoreError::Unfaithful);
        }
        let checkpoint = self.checkpoint.clone().map(Checkpoint::open).transpose()?;
        checkpoint.as_ref().map(|checkpoint| checkpoint.write(head)).transpose()?;
        self.header.incomplete = false;
        additions.push(self.header.write());
        self.store.backend().commit(Vec::new(), additions).await?;
        Ok(checkpoint)
    }
}

/// A verified copy. Nothing is committed to the original while this lasts.
pub struct Migration {
    /// The totals of the copy.
    pub copied: Pass,
    store: Store,
    backend: Arc<dyn Backend>,
    checkpoint: Option<Checkpoint>,
    writer: OwnedMutexGuard<Committer>,
}

impl Store {
    /// Copies the store while it is in use, and holds commits back only to verify the copy.
    pub async fn migrate(&self, to: Destination, progress: Progress<'_>) -> Result<Migration> {
        let (store, backend) = (self.sealed(), to.backend.clone());
        let source = Header::read(&*store.backend()).await?;
        let headers = source.zip(Header::read(&*backend).await?);
        if headers.is_some_and(|(source, found)| source.is_same_as(&found)) {
            return Err(StoreError::SameStore);
        }
        let mut replica = Replica::begin(store, &self.ledger().head().await?.store, to).await?;
        let first = replica.mirror(store.scan("", None), false, progress).await?;

        let writer = self.ledger().pause().await?;
        let mut last = replica.mirror(store.scan("", None), true, progress).await?;
        let written = first.written + last.written;
        if last.written > 0 {
            last = replica.mirror(store.scan("", None), true, progress).await?;
        }
        let checkpoint = replica.complete(last, &writer.head, Vec::new()).await?;
        let copied = Pass { written, ..last };
        Ok(Migration { copied, store: self.clone(), backend, checkpoint, writer })
    }
}

impl Migration {
    /// Switches to the copy, and releases the original.
    pub async fn switch(mut self) {
        self.writer.checkpoint = self.checkpoint;
        if let Err(error) = self.store.sealed().switch_to(self.backend).close().await {
            tracing::warn!("the storage that was migrated from did not close: {error}");
        }
    }
}
