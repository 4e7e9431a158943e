//! The one writer. It orders every change, chains the audit, and commits in groups.
//!
//! Changes wait in memory until someone needs them durable. Then all that are waiting,
//! from every session, share one commit.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};
use tokio::time::Instant;

use crate::audit::Happening;
use crate::chain::{Head, HeadNote};
use crate::cluster::MEMBERS;
use crate::{AuditEvent, Calendar, Store, StoreError, Write, lock, now};

/// For this long after another node has added to the chain, it is taken to want to again.
const RIVALRY: Duration = Duration::from_millis(500);
/// The longest that a node stands back for the others after a commit of its own.
const LONGEST_COURTESY: Duration = Duration::from_millis(100);

/// What has become of one holder's changes.
#[derive(Default)]
pub(crate) struct Fuse {
    /// Set once one is lost. The holder's later changes are then dropped, so that storage never
    /// has a step without the one before it.
    pub(crate) blown: OnceLock<StoreError>,
    untried: AtomicUsize,
}

/// What this process has committed since it started.
#[derive(Clone, Default)]
pub struct Counts {
    /// By the names of hook and action.
    pub verdicts: BTreeMap<(&'static str, &'static str), u64>,
    /// Commits that were made.
    pub durable: u64,
    /// Commits that were lost.
    pub failed: u64,
    /// Commits that had to be built again, because another node was first.
    pub contended: u64,
    /// Whether the last one was lost.
    pub is_failing: bool,
}

#[derive(Clone)]
struct Change {
    happenings: Vec<Happening>,
    writes: Vec<Write>,
    fuse: Arc<Fuse>,
}

enum Request {
    Stage(Change),
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub(crate) struct Ledger {
    requests: mpsc::UnboundedSender<Request>,
    writer: Arc<Mutex<Writer>>,
    counts: Arc<std::sync::Mutex<Counts>>,
    calendar: Arc<std::sync::Mutex<Calendar>>,
}

impl Ledger {
    /// In a cluster, `membership` is the record that every commit depends on. With a `loss`, every
    /// commit fails with that.
    pub(crate) fn start(
        store: Arc<Store>,
        head: Head,
        note: Option<HeadNote>,
        membership: Option<Write>,
        loss: Option<StoreError>,
    ) -> Ledger {
        let calendar = Arc::new(std::sync::Mutex::new(head.days.clone()));
        let ((requests, queue), counts) = (mpsc::unbounded_channel(), Arc::default());
        let writer = Writer {
            store,
            head,
            note,
            head_is_certain: true,
            membership,
            rivalry_ends: Instant::now(),
            last_audited: Instant::now(),
            is_displaced: false,
            courtesy_ends: None,
            counts: Arc::clone(&counts),
            calendar: calendar.clone(),
            loss,
        };
        let writer = Arc::new(Mutex::new(writer));
        tokio::spawn(run(writer.clone(), queue));
        Ledger { requests, writer, counts, calendar }
    }

    /// Keeps this process from changing storage until the writer is dropped.
    pub(crate) async fn pause(&self) -> Result<OwnedMutexGuard<Writer>, StoreError> {
        self.settle().await?;
        let mut writer = self.writer.clone().lock_owned().await;
        writer.head_is_certain &= writer.membership.is_none();
        writer.make_certain().await?;
        Ok(writer)
    }

    /// The end of the chain, with all that was staged.
    pub(crate) async fn head(&self) -> Result<Head, StoreError> {
        Ok(self.pause().await?.head.clone())
    }

    pub(crate) fn calendar(&self) -> Calendar {
        in_use_now(&self.calendar)
    }

    pub(crate) fn counts(&self) -> Counts {
        lock(&self.counts).clone()
    }

    pub(crate) fn stage(&self, happenings: Vec<Happening>, writes: Vec<Write>, fuse: &Arc<Fuse>) {
        fuse.untried.fetch_add(1, Ordering::SeqCst);
        let change = Change { happenings, writes, fuse: fuse.clone() };
        if self.requests.send(Request::Stage(change)).is_err() {
            fuse.blown.get_or_init(|| StoreError::Closed);
        }
    }

    /// Returns once everything staged so far has been tried.
    pub(crate) async fn settle(&self) -> Result<(), StoreError> {
        let (reply, flushed) = oneshot::channel();
        self.requests.send(Request::Flush(reply)).map_err(|_| StoreError::Closed)?;
        flushed.await.map_err(|_| StoreError::Closed)
    }

    /// Returns once all that was staged with `fuse` is durable, and fails if any of it was lost.
    pub(crate) async fn flush(&self, fuse: &Fuse) -> Result<(), StoreError> {
        if fuse.untried.load(Ordering::SeqCst) > 0 {
            self.settle().await?;
        }
        fuse.blown.get().map_or(Ok(()), |error| Err(error.clone()))
    }
}

async fn run(writer: Arc<Mutex<Writer>>, mut requests: mpsc::UnboundedReceiver<Request>) {
    let (mut staged, mut batch) = (Vec::new(), Vec::new());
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
        let fuses: Vec<_> = staged.iter().map(|change| change.fuse.clone()).collect();
        staged.retain(|change| change.fuse.blown.get().is_none());
        let committed = writer.commit(std::mem::take(&mut staged)).await;
        for fuse in fuses {
            if let Err(error) = &committed {
                fuse.blown.get_or_init(|| error.clone());
            }
            fuse.untried.fetch_sub(1, Ordering::SeqCst);
        }
        // A cancelled turn no longer listens.
        waiting.into_iter().for_each(|reply| _ = reply.send(()));

        // Whoever has just committed knows the head, and would otherwise always be first again.
        if let Some(end) = writer.courtesy_ends.take() {
            drop(writer);
            tokio::time::sleep_until(end).await;
        }
    }
}

pub(crate) struct Writer {
    store: Arc<Store>,
    pub(crate) head: Head,
    pub(crate) note: Option<HeadNote>,
    /// False after a failed commit, some of which may have reached storage anyway.
    head_is_certain: bool,
    membership: Option<Write>,
    rivalry_ends: Instant,
    last_audited: Instant,
    /// For a gateway that is no member: a cluster has started on its storage since.
    is_displaced: bool,
    courtesy_ends: Option<Instant>,
    counts: Arc<std::sync::Mutex<Counts>>,
    calendar: Arc<std::sync::Mutex<Calendar>>,
    loss: Option<StoreError>,
}

impl Writer {
    async fn make_certain(&mut self) -> Result<(), StoreError> {
        if !self.head_is_certain {
            if self.membership.is_none() && !self.is_displaced {
                self.is_displaced = !self.store.keys(MEMBERS).await?.is_empty();
            }
            if self.is_displaced {
                return Err(StoreError::Clustered);
            }
            self.head.catch_up(&self.store).await?;
            self.head_is_certain = true;
        }
        Ok(())
    }

    async fn commit(&mut self, changes: Vec<Change>) -> Result<(), StoreError> {
        if changes.iter().all(|change| change.happenings.is_empty() && change.writes.is_empty()) {
            return Ok(());
        }
        for Happening { event, .. } in changes.iter().flat_map(|change| &change.happenings) {
            if let AuditEvent::Hook { hook, action, .. } = event {
                *lock(&self.counts).verdicts.entry((hook.name(), action.name())).or_default() += 1;
            }
        }
        let committed = match self.membership.clone() {
            Some(membership) => self.commit_among_others(changes, membership).await,
            None => self.try_commit(changes, Vec::new()).await,
        };

        let mut counts = lock(&self.counts);
        counts.is_failing = committed.is_err();
        if let Err(error) = &committed {
            tracing::debug!(%error, "a commit failed");
            (self.head_is_certain, counts.failed) = (false, counts.failed + 1);
        } else {
            counts.durable += 1;
        }
        committed
    }

    async fn try_commit(
        &mut self,
        changes: Vec<Change>,
        mut expected: Vec<Write>,
    ) -> Result<(), StoreError> {
        self.loss.clone().map_or(Ok(()), Err)?;
        self.make_certain().await?;
        // If the next record is there already, going on would fork the chain.
        if self.membership.is_none() || is_audited(&changes) {
            expected.push(Write::absent(self.head.next_key()));
        }

        // Records go before the state they describe, for backends that write one by one.
        let (mut head, mut writes) = (self.head.clone(), Vec::new());
        for change in changes {
            for happening in change.happenings {
                writes.push(head.append(happening, &self.store)?);
            }
            writes.extend(change.writes);
        }
        self.store.backend().commit(expected, writes).await?;
        if head.next_key() != self.head.next_key() {
            self.last_audited = Instant::now();
        }
        self.head = head;
        self.head.days = in_use_now(&self.calendar);
        self.note.as_ref().map_or(Ok(()), |note| note.write(&self.head))
    }

    /// Builds the commit again on each new head, until it is the first to reach storage.
    async fn commit_among_others(
        &mut self,
        changes: Vec<Change>,
        membership: Write,
    ) -> Result<(), StoreError> {
        let has_rivals = is_audited(&changes) && Instant::now() < self.rivalry_ends;
        if has_rivals {
            self.follow_rivals().await?;
        } else if is_audited(&changes) {
            // After a rest the next key may be free only because its record has expired.
            self.head_is_certain &= self.last_audited.elapsed() < RIVALRY;
        }
        loop {
            let began = Instant::now();
            match self.try_commit(changes.clone(), vec![membership.clone()]).await {
                Err(StoreError::Contended) => lock(&self.counts).contended += 1,
                committed => {
                    let courtesy = began.elapsed().mul_f32(0.5 + 2.0 * fastrand::f32());
                    self.courtesy_ends =
                        has_rivals.then(|| Instant::now() + courtesy.min(LONGEST_COURTESY));
                    return committed;
                }
            }
            if self.store.backend().get(&membership.key).await? != membership.value {
                return Err(StoreError::Evicted);
            }
            if !self.follow_rivals().await? {
                return Err(StoreError::Contended);
            }
        }
    }

    async fn follow_rivals(&mut self) -> Result<bool, StoreError> {
        let has_moved = self.head.advance(&self.store).await?;
        if has_moved {
            // After a rest there may be any number of pages.
            self.head_is_certain &= Instant::now() < self.rivalry_ends;
            self.rivalry_ends = Instant::now() + RIVALRY;
        }
        Ok(has_moved)
    }
}

fn in_use_now(calendar: &std::sync::Mutex<Calendar>) -> Calendar {
    let mut calendar = lock(calendar);
    calendar.note_use(now());
    calendar.clone()
}

fn is_audited(changes: &[Change]) -> bool {
    changes.iter().any(|change| !change.happenings.is_empty())
}
