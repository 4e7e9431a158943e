//! A session in memory, kept in step with storage.

use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};
use triggerfish_policy::{
    Audience, ChannelId, Label, Scope, Session, SessionId, Timestamp, UserId,
};

use crate::audit::Happening;
use crate::ledger::Fuse;
use crate::lineage::{self, Flow, Step};
use crate::{AuditEvent, Entry, Gate, Guard, Lease, Message, Origin, StoreError, Write, lock, now};

pub(crate) const RECORD_PREFIX: &str = "taint:";

/// Platforms deliver again only what is recent.
const IDS_KEPT: usize = 50;

pub(crate) fn record_key(id: &SessionId) -> String {
    format!("{RECORD_PREFIX}{id}")
}

pub(crate) fn entry_prefix(id: &SessionId) -> String {
    format!("sessions:{id}:")
}

fn entry_key(id: &SessionId, position: usize) -> String {
    format!("{}{position:010}", entry_prefix(id))
}

/// What picks a session. The audience is part of it, so that nothing from a direct chat
/// can load in a group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub struct SessionKey {
    pub channel: ChannelId,
    pub conversation: String,
    pub sender: String,
    pub audience: Audience,
}

/// A session as it is stored, apart from its conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SessionRecord {
    /// Where it takes place.
    pub key: SessionKey,
    /// Its taint and history.
    pub session: Session,
    /// The host's words for the last thing it stopped.
    pub last_refusal: Option<String>,
    /// Sealed together with the taint, so it can never be had at a lower one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The platform's ids of the last messages before a reset, which may yet be delivered again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answered: Vec<String>,
}

/// What a model is shown in place of the start of a conversation.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    /// How many entries it stands for.
    pub covers: usize,
    /// The provider that it was made to fit.
    pub provider: String,
    /// A model wrote it.
    pub text: String,
}

/// A loaded session. There must be only one for each id at a time.
#[derive(Clone)]
pub struct LiveSession(Arc<Shared>);

struct Shared {
    gate: Gate,
    state: Mutex<State>,
    fuse: Arc<Fuse>,
    keeping: Keeping,
}

/// When more of a session is stored than its audit records.
pub(crate) enum Keeping {
    Never,
    Always,
    While(Weak<Lease>),
}

pub(crate) struct State {
    pub(crate) record: SessionRecord,
    entries: Vec<Entry>,
    record_changed: bool,
    /// How many of the entries have been handed to the ledger.
    entries_staged: usize,
    /// Their size as they are stored.
    bytes: usize,
    happenings: Vec<Happening>,
    /// Those since the last entry, which are stored together.
    steps: Vec<Step>,
    has_new_steps: bool,
    /// Keeps them apart from those that an earlier load left at the same place.
    run: u32,
    /// No entry is dated before this, or a clock that is behind would have it expire early.
    earliest: Timestamp,
    /// What the user typed in this turn, unless it quoted others. A restart forgets it.
    pub(crate) typed: String,
    /// The tool and each place of the calls that this turn has had vouched for.
    pub(crate) vouched: Vec<(String, String)>,
}

impl LiveSession {
    pub(crate) fn fresh(gate: Gate, id: SessionId, key: SessionKey, user: UserId) -> LiveSession {
        let state = State::new(SessionRecord::new(id, key, user), true);
        LiveSession::with(gate, state, Keeping::Never)
    }

    pub(crate) async fn load(
        gate: Gate,
        key: SessionKey,
        user: UserId,
        keeping: Keeping,
    ) -> Result<LiveSession, StoreError> {
        let (store, id) = (gate.store(), gate.session_id(&key, &user));
        let mut state = match store.get::<SessionRecord>(&record_key(&id)).await? {
            Some(record) => State::new(record, false),
            None => State::new(SessionRecord::new(id.clone(), key, user), true),
        };

        let mut scan = store.scan(&entry_prefix(&id), None);
        while let Some((key, sealed)) = scan.next().await? {
            let expected = entry_key(&id, state.entries.len());
            if key != expected {
                return Err(StoreError::Damaged(expected));
            }
            let entry: Entry = store.open(&key, &sealed)?;
            state.raise(entry.label, "loaded", "its stored conversation");
            state.entries.push(entry);
            state.bytes += sealed.len();
        }
        state.entries_staged = state.entries.len();
        // As after a reset that was cut short.
        let overreaches =
            state.record.summary.take_if(|summary| summary.covers > state.entries.len());
        state.record_changed |= overreaches.is_some();
        Ok(LiveSession::with(gate.clone(), state, keeping))
    }

    fn with(gate: Gate, state: State, keeping: Keeping) -> LiveSession {
        let state = Mutex::new(State { earliest: gate.calendar().last_steady_day(), ..state });
        LiveSession(Arc::new(Shared { gate, state, fuse: Arc::default(), keeping }))
    }

    /// The hooks of this session, for a turn that runs under `scope`.
    pub fn guard(&self, scope: Scope) -> Guard {
        Guard { live: self.clone(), scope }
    }

    /// The session as it stands.
    pub fn record(&self) -> SessionRecord {
        lock(&self.0.state).record.clone()
    }

    /// Its taint at this moment.
    pub fn taint(&self) -> Label {
        lock(&self.0.state).record.session.taint()
    }

    /// A name for this conversation that only `reader` is given, and that says nothing of it.
    pub fn pseudonym(&self, reader: &str) -> String {
        let session = &lock(&self.0.state).record.session;
        self.0.gate.store().blind(&[
            reader,
            session.id().as_str(),
            &session.created().0.to_string(),
        ])
    }

    /// Looks at the conversation.
    pub fn with_entries<T>(&self, look: impl FnOnce(&[Entry]) -> T) -> T {
        look(&lock(&self.0.state).entries)
    }

    /// Whether the message with this id of the platform's came before the last reset.
    pub fn was_answered_before_reset(&self, message_id: &str) -> bool {
        lock(&self.0.state).record.answered.iter().any(|id| id == message_id)
    }

    /// Newest first.
    pub(crate) fn latest_message_ids(&self) -> Vec<String> {
        let state = lock(&self.0.state);
        let origins = state.entries.iter().rev().filter_map(|entry| entry.origin.as_ref());
        let ids = origins.map(|origin| &origin.message_id).chain(&state.record.answered);
        ids.filter(|id| !id.is_empty()).take(IDS_KEPT).cloned().collect()
    }

    /// About how much memory its conversation takes.
    pub fn bytes(&self) -> usize {
        lock(&self.0.state).bytes
    }

    /// Why this copy can no longer act, if so. Storage then has the truth: load it again.
    pub fn failure(&self) -> Option<&StoreError> {
        self.0.fuse.blown.get()
    }

    /// Whether another node may have changed the session since this copy was loaded.
    pub fn may_be_stale(&self) -> bool {
        matches!(&self.0.keeping, Keeping::While(lease) if lease.strong_count() == 0)
    }

    /// Returns once all that this session has done is durable.
    pub async fn commit(&self) -> Result<(), StoreError> {
        self.0.gate.ledger().flush(&self.0.fuse).await
    }

    /// Makes `writes` durable, unless this copy of the session can no longer act.
    pub(crate) async fn write(&self, writes: Vec<Write>) -> Result<(), StoreError> {
        self.0.gate.ledger().stage(Vec::new(), writes, &self.0.fuse);
        self.commit().await
    }

    pub(crate) fn retire(&self) {
        self.0.fuse.blown.get_or_init(|| StoreError::SessionReset);
    }

    pub(crate) fn gate(&self) -> &Gate {
        &self.0.gate
    }

    /// Runs `change` and stages what it did, under one lock, so that storage sees changes
    /// in the order they were made.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.0.state);
        let result = change(&mut state);
        // Held until the writes are staged, so that they come before its release.
        let lease =
            if let Keeping::While(lease) = &self.0.keeping { lease.upgrade() } else { None };
        let is_kept = lease.is_some() || matches!(self.0.keeping, Keeping::Always);
        let writes = if is_kept { self.unstaged_writes(&mut state) } else { Ok(Vec::new()) };
        let happenings = std::mem::take(&mut state.happenings);
        let position = state.entries.len();
        state.steps.retain(|step| step.position == position);
        state.has_new_steps = false;
        match writes {
            Ok(writes) if writes.is_empty() && happenings.is_empty() => {}
            Ok(writes) => self.0.gate.ledger().stage(happenings, writes, &self.0.fuse),
            Err(error) => drop(self.0.fuse.blown.set(error)),
        }
        result
    }

    fn unstaged_writes(&self, state: &mut State) -> Result<Vec<Write>, StoreError> {
        let (store, id) = (self.0.gate.store(), state.record.session.id());
        let mut writes = Vec::new();
        if std::mem::take(&mut state.record_changed) {
            writes.push(store.put(record_key(id), &state.record)?);
        }
        for (position, entry) in state.entries.iter().enumerate().skip(state.entries_staged) {
            let write = store.put(entry_key(id, position), entry)?;
            state.bytes += write.value.as_ref().map_or(0, String::len);
            writes.push(write);
        }
        for steps in state
            .steps
            .chunk_by(|one, next| one.position == next.position)
            .filter(|_| state.has_new_steps)
        {
            let position = steps.first().map_or(0, |step| step.position);
            writes.push(
                store
                    .put(format!("{}{position:010}:{}", lineage::prefix(id), state.run), &steps)?,
            );
        }
        state.entries_staged = state.entries.len();
        Ok(writes)
    }
}

impl SessionRecord {
    pub(crate) fn new(id: SessionId, key: SessionKey, user: UserId) -> SessionRecord {
        let session = Session::new(id, user, key.channel.clone(), now());
        SessionRecord { key, session, last_refusal: None, summary: None, answered: Vec::new() }
    }
}

impl State {
    fn new(record: SessionRecord, record_changed: bool) -> State {
        let (entries, happenings, steps, has_new_steps, typed, vouched) = Default::default();
        State {
            record,
            entries,
            record_changed,
            entries_staged: 0,
            bytes: 0,
            happenings,
            steps,
            has_new_steps,
            run: fastrand::u32(..),
            earliest: Timestamp(0),
            typed,
            vouched,
        }
    }

    pub(crate) fn trace(&mut self, flow: Flow) {
        let position = self.entries.len();
        // The same again, before the conversation has moved on, replaces it.
        self.steps.retain(|step| step.position != position || step.flow != flow);
        self.steps.push(Step { time: now(), position, flow });
        self.has_new_steps = true;
    }

    pub(crate) fn audit(&mut self, event: AuditEvent) {
        let session = Some((&self.record.session).into());
        self.happenings.push(Happening { time: now(), session, event });
    }

    pub(crate) fn raise(&mut self, label: Label, reason: &str, source: &str) {
        let from = self.record.session.taint();
        let to = from.join(label);
        if to != from {
            self.record.session = self.record.session.raised(label, reason, source, now());
            self.record_changed = true;
            self.audit(AuditEvent::TaintRaised { from, to, source: source.to_owned() });
        }
    }

    pub(crate) fn append(&mut self, message: Message, origin: Option<Origin>) {
        self.entries.push(Entry {
            label: self.record.session.taint(),
            time: now().max(self.earliest),
            message,
            origin,
        });
    }

    pub(crate) fn set_summary(&mut self, summary: Summary) {
        self.record.summary = Some(summary);
        self.record_changed = true;
    }

    pub(crate) fn note_refusal(&mut self, words: String) {
        self.record.last_refusal = Some(words);
        self.record_changed = true;
    }
}
