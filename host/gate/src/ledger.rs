//! The one writer. It orders every change, chains the audit, and commits in groups.
//!
//! Changes wait in memory until someone needs them durable. Then all that are waiting,
//! from every session, share one commit.

use std::sync::{Arc, OnceLock};

use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};

use crate::audit::Happening;
use crate::chain::{Head, HeadNote};

use crate::{Store, StoreError, Write};

/// Set once a change of its holder's is lost. The holder's later changes are then
/// dropped, so that storage never has a step without the one before it.
pub(crate) type Fuse = Arc<OnceLock<StoreError>>;

struct Change {
    happenings: Vec<Happening>,
    writes: Vec<Write>,
    fuse: Fuse,
}

enum Request {
    Stage(Change),
    Flush(oneshot::Sender<Head>),
}

pub(crate) struct Ledger {
    requests: mpsc::UnboundedSender<Request>,
    writer: Arc<Mutex<Writer>>,
}

impl Ledger {
    pub(crate) fn start(store: Arc<Store>, head: Head, note: Option<HeadNote>) -> Ledger {
        let (requests, queue) = mpsc::unbounded_channel();
        let writer = Arc::new(Mutex::new(Writer { store, head, note, head_is_certain: true }));
        tokio::spawn(run(writer.clone(), queue));
        Ledger { requests, writer }
    }

    /// Keeps storage as it is until the writer is dropped. Commits wait meanwhile.
    pub(crate) async fn pause(&self) -> Result<OwnedMutexGuard<Writer>, StoreError> {
        self.flush(&Fuse::default()).await?;
        let mut writer = self.writer.clone().lock_owned().await;
        writer.make_certain().await?;
        Ok(writer)
    }

    pub(crate) fn stage(&self, happenings: Vec<Happening>, writes: Vec<Write>, fuse: &Fuse) {
        let change = Change { happenings, writes, fuse: fuse.clone() };
        if self.requests.send(Request::Stage(change)).is_err() {
            fuse.get_or_init(|| StoreError::Closed);
        }
    }

    /// Returns once everything staged so far has been tried. Fails if any change staged
    /// with `fuse` was lost.
    pub(crate) async fn flush(&self, fuse: &Fuse) -> Result<Head, StoreError> {
        let (reply, flushed) = oneshot::channel();
        self.requests.send(Request::Flush(reply)).map_err(|_| StoreError::Closed)?;
        let head = flushed.await.map_err(|_| StoreError::Closed)?;
        fuse.get().map_or(Ok(head), |error| Err(error.clone()))
    }
}

async fn run(writer: Arc<Mutex<Writer>>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let mut staged = Vec::new();
    let mut batch = Vec::new();
    while requests.recv_many(&mut batch, usize::MAX).await > 0 {
        let mut waiting = Vec::new();
        for request in batch.drain(..) {
            match request {
                Request::Stage(change) => staged.push(change),
                Request::Flush(reply) => waiting.push(reply),
            }
        }
        if waiting.is_empty() {
            continue;
        }

        let mut writer = writer.lock().await;
        staged.retain(|change| change.fuse.get().is_none());
        let fuses: Vec<Fuse> = staged.iter().map(|change| change.fuse.clone()).collect();
        if let Err(error) = writer.commit(std::mem::take(&mut staged)).await {
            tracing::debug!(%error, "a commit failed");
            writer.head_is_certain = false;
            for fuse in fuses {
                fuse.get_or_init(|| error.clone());
            }
        }
        for reply in waiting {
            // A cancelled turn no longer listens.
            reply.send(writer.head.clone()).ok();
        }
    }
}

pub(crate) struct Writer {
    store: Arc<Store>,
    pub(crate) head: Head,
    pub(crate) note: Option<HeadNote>,
    /// False after a failed commit, some of which may have reached storage anyway.
    head_is_certain: bool,
}

impl Writer {
    async fn make_certain(&mut self) -> Result<(), StoreError> {
        if !self.head_is_certain {
            self.head.catch_up(&self.store).await?;
            self.head_is_certain = true;
        }
        Ok(())
    }

    async fn commit(&mut self, changes: Vec<Change>) -> Result<(), StoreError> {
        if changes.is_empty() {
            return Ok(());
        }
        self.make_certain().await?;

        // Records go before the state they describe, for backends that write one by one.
        let mut head = self.head.clone();
        let mut writes = Vec::new();
        for change in changes {
            for happening in change.happenings {
                writes.push(head.append(happening, &self.store)?);
            }
            writes.extend(change.writes);
        }
        // If the next record is there already, going on would fork the chain.
        self.store.backend().commit(Some(self.head.next_key()), writes).await?;
        self.head = head;
        self.note.as_ref().map_or(Ok(()), |note| note.write(&self.head))
    }
}
