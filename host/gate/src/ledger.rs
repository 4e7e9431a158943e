//! The one writer. It orders every change, chains the audit, and commits in groups.
//!
//! Changes wait in memory until someone needs them durable. Then all that are waiting,
//! from every session, share one commit.

use std::sync::{Arc, OnceLock};

use tokio::sync::{mpsc, oneshot};

use crate::audit::Happening;
use crate::chain::{Head, HeadNote};
use crate::key::KeyedHash;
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

#[derive(Clone)]
pub(crate) struct Ledger(mpsc::UnboundedSender<Request>);

impl Ledger {
    pub(crate) fn start(
        store: Arc<Store>,
        hasher: KeyedHash,
        head: Head,
        note: Option<HeadNote>,
    ) -> Ledger {
        let (sender, requests) = mpsc::unbounded_channel();
        tokio::spawn(Writer { store, hasher, head, note, head_is_certain: true }.run(requests));
        Ledger(sender)
    }

    pub(crate) fn stage(&self, happenings: Vec<Happening>, writes: Vec<Write>, fuse: &Fuse) {
        let change = Change { happenings, writes, fuse: fuse.clone() };
        if self.0.send(Request::Stage(change)).is_err() {
            fuse.get_or_init(|| StoreError::Closed);
        }
    }

    /// Returns once everything staged so far has been tried. Fails if any change staged
    /// with `fuse` was lost.
    pub(crate) async fn flush(&self, fuse: &Fuse) -> Result<Head, StoreError> {
        let (reply, flushed) = oneshot::channel();
        self.0.send(Request::Flush(reply)).map_err(|_| StoreError::Closed)?;
        let head = flushed.await.map_err(|_| StoreError::Closed)?;
        fuse.get().map_or(Ok(head), |error| Err(error.clone()))
    }
}

struct Writer {
    store: Arc<Store>,
    hasher: KeyedHash,
    head: Head,
    note: Option<HeadNote>,
    /// False after a failed commit, some of which may have reached storage anyway.
    head_is_certain: bool,
}

impl Writer {
    async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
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

            staged.retain(|change| change.fuse.get().is_none());
            let fuses: Vec<Fuse> = staged.iter().map(|change| change.fuse.clone()).collect();
            if let Err(error) = self.commit(std::mem::take(&mut staged)).await {
                tracing::debug!(%error, "a commit failed");
                self.head_is_certain = false;
                for fuse in fuses {
                    fuse.get_or_init(|| error.clone());
                }
            }
            for reply in waiting {
                // A cancelled turn no longer listens.
                reply.send(self.head.clone()).ok();
            }
        }
    }

    async fn commit(&mut self, changes: Vec<Change>) -> Result<(), StoreError> {
        if changes.is_empty() {
            return Ok(());
        }
        if !self.head_is_certain {
            self.head.catch_up(&self.store, &self.hasher).await?;
            self.head_is_certain = true;
        }

        // Records go before the state they describe, for backends that write one by one.
        let mut head = self.head.clone();
        let mut writes = Vec::new();
        for change in changes {
            for happening in change.happenings {
                writes.push(head.append(happening, &self.store, &self.hasher)?);
            }
            writes.extend(change.writes);
        }
        self.store.backend.commit(writes).await?;
        self.head = head;
        self.note.as_ref().map_or(Ok(()), |note| note.write(&self.head))
    }
}
