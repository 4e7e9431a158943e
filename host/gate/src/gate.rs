//! Opening a store, and what is done to it outside any turn.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use triggerfish_policy::{Audience, Policy, Session, SessionId, Timestamp, UserId};

use crate::audit::Happening;
use crate::chain::{self, Expiry, Head, HeadNote};
use crate::copy::BATCH_RECORDS;

use crate::ledger::Ledger;
use crate::live::{Keeping, RECORD_PREFIX, entry_prefix, record_key};
use crate::search::Indexes;
use crate::{
    AuditEvent, AuditRecord, Backend, Calendar, Cluster, Counts, Entry, Header, Joining, Lease,
    LiveSession, MasterKey, SessionKey, SessionRecord, Store, StoreError, Verification, Write,
    lock, now, random_id,
};

const SOON: Duration = Duration::from_millis(5);

/// Why a session ends.
#[derive(Clone, Copy)]
pub enum Ending {
    /// Someone asked, and a clean one takes its place.
    Reset,
    /// It was idle for longer than sessions are kept.
    Expired,
}

/// The policy, the sealed store and the audit log.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    policy: Mutex<Arc<Policy>>,
    store: Arc<Store>,
    ledger: Ledger,
    cluster: Option<Cluster>,
    loss: Option<StoreError>,
    /// Held from reading a plugin's quota until the write that changes it.
    state_writer: tokio::sync::Mutex<Indexes>,
    /// Held while the chain is walked, so that its start does not move meanwhile.
    chain_walker: tokio::sync::Mutex<()>,
}

impl Gate {
    /// Opens the store whose `header` was just read, writing nothing unless all is well.
    ///
    /// `head_note` is a file outside the backend's reach, or none for a backend that
    /// forgets everything when it stops.
    pub async fn open(
        backend: Arc<dyn Backend>,
        header: Option<Header>,
        key: &MasterKey,
        head_note: Option<PathBuf>,
        policy: Policy,
        joining: Option<Joining>,
    ) -> Result<Gate, StoreError> {
        let store = Arc::new(Store::new(backend, key));
        if header.as_ref().is_some_and(|header| header.incomplete) {
            return Err(StoreError::Incomplete);
        }
        let id = header.map(|header| header.store_id(&store.sealer)).transpose()?;
        let noted = head_note.as_deref().map(Head::noted).transpose()?.flatten();

        let mut head = match (noted, id) {
            (Some(head), Some(id)) if head.store == id => head,
            (Some(_), _) => return Err(StoreError::Replaced(head_note.unwrap_or_default())),
            (None, Some(id)) => Head::of_empty(id),
            (None, None) => Head::of_empty(Header::create(&store).await?),
        };
        if joining.is_none() {
            Cluster::ensure_none(&store).await?;
        }
        head.catch_up(&store).await?;

        let is_whole = head.is_stored(&store).await?;
        let loss = head_note.clone().filter(|_| !is_whole).map(StoreError::Behind);
        let note = head_note.map(HeadNote::open).transpose()?;
        let start_ledger =
            |membership| Ledger::start(store.clone(), head, note, membership, loss.clone());
        let (ledger, cluster) = match joining.filter(|_| loss.is_none()) {
            Some(joining) => {
                let cluster = Cluster::join(store.clone(), joining, |membership| {
                    start_ledger(Some(membership))
                })
                .await?;
                (cluster.ledger().clone(), Some(cluster))
            }
            None => (start_ledger(None), None),
        };
        Ok(Gate(Arc::new(Shared {
            policy: Mutex::new(Arc::new(policy)),
            store,
            ledger,
            cluster,
            loss,
            state_writer: Default::default(),
            chain_walker: Default::default(),
        })))
    }

    /// Fails if storage lacks commits that this home made. It can then be read, but not written,
    /// since a write could make the loss final.
    pub fn ensure_whole(&self) -> Result<(), StoreError> {
        self.0.loss.clone().map_or(Ok(()), Err)
    }

    /// The days of use, today included.
    pub fn calendar(&self) -> Calendar {
        self.0.ledger.calendar()
    }

    /// Reads and seals values.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// None unless other gateways may share the store.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.0.cluster.as_ref()
    }

    /// Keeps other nodes from `name`. None where there are no others.
    pub async fn lease(&self, name: &str) -> Result<Option<Lease>, StoreError> {
        let Some(cluster) = self.cluster() else { return Ok(None) };
        // Boxed, so that it takes no room in the turns of a gateway that is alone.
        Box::pin(cluster.lease(name)).await.map(Some)
    }

    /// For metrics.
    pub fn counts(&self) -> Counts {
        self.0.ledger.counts()
    }

    /// Whether storage answers, and takes a write if the last one was lost.
    pub async fn probe(&self) -> Result<(), StoreError> {
        const KEY: &str = "meta:probe";
        if self.counts().is_failing {
            self.commit(None, vec![self.store().put(KEY.to_owned(), &now())?]).await?;
        }
        self.store().backend().get(KEY).await.map(drop)
    }

    /// Every hook from now on uses these rules.
    pub fn set_policy(&self, policy: Policy) {
        *lock(&self.0.policy) = Arc::new(policy);
    }

    /// Has `write` go with the next commit. Nothing is told if it is lost.
    pub fn stage(&self, write: Write) {
        self.0.ledger.stage(Vec::new(), vec![write], &Arc::default());
    }

    /// Stages `write` at once, and gives another commit a moment to carry it before making its own.
    pub fn commit_soon(
        &self,
        write: Write,
    ) -> impl Future<Output = Result<(), StoreError>> + use<> {
        let (ledger, fuse) = (self.0.ledger.clone(), Arc::default());
        ledger.stage(Vec::new(), vec![write], &fuse);
        async move {
            tokio::time::sleep(SOON).await;
            ledger.flush(&fuse).await
        }
    }

    /// Makes `event` and then `writes` durable.
    pub async fn commit(
        &self,
        event: Option<AuditEvent>,
        writes: Vec<Write>,
    ) -> Result<(), StoreError> {
        let happening = event.map(|event| Happening { time: now(), session: None, event });
        self.commit_happening(happening, writes).await
    }

    async fn commit_happening(
        &self,
        happening: Option<Happening>,
        writes: Vec<Write>,
    ) -> Result<(), StoreError> {
        let fuse = Arc::default();
        self.0.ledger.stage(happening.into_iter().collect(), writes, &fuse);
        self.0.ledger.flush(&fuse).await
    }

    /// Lets a reader see all that was staged before it.
    pub async fn settle(&self) -> Result<(), StoreError> {
        self.0.ledger.settle().await
    }

    /// The id of the session that `key` picks for `user`. A sender who becomes someone else inherits nothing.
    pub fn session_id(&self, key: &SessionKey, user: &UserId) -> SessionId {
        let audience = if key.audience == Audience::Direct { "direct" } else { "group" };
        let parts = [key.channel.as_str(), &key.conversation, &key.sender, audience, user.as_str()];
        SessionId::new(self.store().blind(&parts))
    }

    /// The stored session for `key`, or a new one for `user`. In a cluster only its audit records are
    /// kept, except while `lease` is held: a stale copy could otherwise lower what another node raised.
    pub async fn session(
        &self,
        key: SessionKey,
        user: UserId,
        lease: Weak<Lease>,
    ) -> Result<LiveSession, StoreError> {
        self.settle().await?;
        let keeping =
            if self.cluster().is_some() { Keeping::While(lease) } else { Keeping::Always };
        LiveSession::load(self.clone(), key, user, keeping).await
    }

    /// A session that nothing can continue, and that leaves only its audit records.
    pub fn one_off_session(
        &self,
        key: SessionKey,
        user: UserId,
    ) -> Result<LiveSession, StoreError> {
        Ok(LiveSession::fresh(self.clone(), SessionId::new(random_id::<16>()?), key, user))
    }

    /// Every stored session. A damaged record is an error in its place.
    pub async fn sessions(&self) -> Result<Vec<Result<SessionRecord, StoreError>>, StoreError> {
        self.settle().await?;
        let mut scan = self.store().scan(RECORD_PREFIX, None);
        let mut records = Vec::new();
        while let Some((key, sealed)) = scan.next().await? {
            records.push(self.store().open(&key, &sealed));
        }
        Ok(records)
    }

    /// The ids of the stored sessions, damaged ones included.
    pub async fn session_ids(&self) -> Result<Vec<SessionId>, StoreError> {
        self.settle().await?;
        let keys = self.store().keys(RECORD_PREFIX).await?;
        Ok(keys
            .iter()
            .filter_map(|key| key.strip_prefix(RECORD_PREFIX))
            .map(SessionId::new)
            .collect())
    }

    /// One stored session, without its conversation.
    pub async fn session_record(
        &self,
        id: &SessionId,
    ) -> Result<Option<SessionRecord>, StoreError> {
        self.store().get(&record_key(id)).await
    }

    /// Whether a session began, and added all of its conversation, before `cutoff`.
    pub async fn is_idle_since(
        &self,
        session: &Session,
        cutoff: Timestamp,
    ) -> Result<bool, StoreError> {
        // The last is nearly always the newest, but it may have come while the clock was wrong.
        for key in self.store().keys(&entry_prefix(session.id())).await?.iter().rev() {
            if self.store().get::<Entry>(key).await?.is_some_and(|entry| entry.time >= cutoff) {
                return Ok(false);
            }
        }
        Ok(session.created() < cutoff)
    }

    /// Drops a session's taint and conversation, even if they are too damaged to load.
    /// `loaded` is its copy in memory, if there is one, which can do nothing afterwards.
    pub async fn end_session(
        &self,
        key: SessionKey,
        user: UserId,
        loaded: Option<LiveSession>,
        ending: Ending,
    ) -> Result<(), StoreError> {
        self.settle().await?;
        let answered = loaded.inspect(LiveSession::retire).map(|live| live.latest_message_ids());
        self.settle().await?;

        // The taint goes last, so a backend that stops halfway has lowered nothing.
        let id = self.session_id(&key, &user);
        let entries = self.store().keys(&entry_prefix(&id)).await?;
        let mut writes: Vec<_> = entries.into_iter().rev().map(Write::delete).collect();
        writes.extend(
            self.store().keys(&crate::lineage::prefix(&id)).await?.into_iter().map(Write::delete),
        );
        let record = SessionRecord {
            answered: answered.unwrap_or_default(),
            ..SessionRecord::new(id.clone(), key, user)
        };
        let (event, taint) = match ending {
            Ending::Reset => {
                (AuditEvent::SessionReset, self.store().put(record_key(&id), &record)?)
            }
            Ending::Expired => (AuditEvent::SessionExpired, Write::delete(record_key(&id))),
        };
        writes.push(taint);

        let happening = Happening { time: now(), session: Some((&record.session).into()), event };
        self.commit_happening(Some(happening), writes).await
    }

    /// Deletes the records under `prefix` that sort before `first_kept`, and counts them.
    pub async fn delete_before(&self, prefix: &str, first_kept: &str) -> Result<u64, StoreError> {
        let (mut scan, mut writes, mut deleted) = (self.store().scan(prefix, None), Vec::new(), 0);
        while let Some((key, _)) = scan.next().await?.filter(|(key, _)| key.as_str() < first_kept) {
            writes.push(Write::delete(key));
            deleted += 1;
            if writes.len() == BATCH_RECORDS {
                self.commit(None, std::mem::take(&mut writes)).await?;
            }
        }
        if !writes.is_empty() {
            self.commit(None, writes).await?;
        }
        Ok(deleted)
    }

    /// Drops the audit records from before `cutoff`, and counts them. The rest still verify.
    pub async fn expire_audit(&self, cutoff: Timestamp) -> Result<u64, StoreError> {
        let _walking = (self.0.chain_walker.lock().await, self.lease("audit").await?);
        let Expiry { records, new_start, first_kept } =
            self.0.ledger.head().await?.expire(self.store(), cutoff).await?;
        if records > 0 {
            self.commit(Some(AuditEvent::AuditExpired { records }), vec![new_start]).await?;
        }
        // This also finishes for an earlier run that was cut short.
        self.delete_before(chain::PREFIX, &first_kept).await?;
        Ok(records)
    }

    /// Checks every record of the audit log.
    pub async fn verify_audit(&self) -> Result<Verification, StoreError> {
        let _walking = (self.0.chain_walker.lock().await, self.lease("audit").await?);
        self.0.ledger.head().await?.verify(self.store()).await
    }

    /// The last `count` records of the audit log before number `end`, oldest first.
    pub async fn audit_tail(&self, count: u64, end: u64) -> Result<Vec<AuditRecord>, StoreError> {
        self.0.ledger.head().await?.tail(self.store(), count, end).await
    }

    /// Commits what is staged and releases the backend.
    pub async fn close(&self) -> Result<(), StoreError> {
        self.settle().await?;
        if let Some(cluster) = self.cluster() {
            cluster.leave().await?;
        }
        self.store().backend().close().await
    }

    pub(crate) fn state_writer(&self) -> &tokio::sync::Mutex<Indexes> {
        &self.0.state_writer
    }

    /// The rules and checks in force.
    pub fn policy(&self) -> Arc<Policy> {
        lock(&self.0.policy).clone()
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }
}
