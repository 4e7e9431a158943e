//! The notifications that a chat was sent, until its next turn adds them to the conversation. In
//! the middle of a turn one would raise the session under a pending approval, or part a call from
//! its result.

use serde::{Deserialize, Serialize};
use triggerfish_abilities::notifications::Notification;
use triggerfish_gate::{Gate, Guard, Space, until};
use triggerfish_policy::{Label, SessionId, Timestamp};
use triggerfish_store::{Cached, StoreError, now};

const KEPT_PER_SESSION: usize = 20;
/// The longest that a turn waits to learn whether one was delivered.
const SENDING_MS: i64 = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delivered {
    id: String,
    text: String,
    label: Label,
    /// When the sending began.
    time: Timestamp,
    /// Until the platform has confirmed it. A reply can arrive before that, and on another node.
    is_sending: bool,
}

pub(crate) struct DeliveredNotifications(Cached<Vec<Delivered>>);

impl Delivered {
    /// `text` is as the chat is shown it.
    pub(crate) fn new(Notification { id, draft, .. }: &Notification, text: String) -> Delivered {
        let label =
            draft.label.join(Label { outside_content: draft.from.is_some(), ..Label::CLEAN });
        Delivered { id: id.clone(), text, label, time: now(), is_sending: true }
    }

    fn is_among(&self, others: &[Delivered]) -> bool {
        others.iter().any(|other| other.id == self.id && other.time == self.time)
    }
}

impl DeliveredNotifications {
    pub(crate) fn new(gate: &Gate) -> DeliveredNotifications {
        DeliveredNotifications(Cached::new(gate.table(Space::DeliveredNotifications), "delivered"))
    }

    /// Keeps `batch` for `session`, if `send` succeeds.
    pub(crate) async fn keep_if_sent<E: From<StoreError>>(
        &self,
        session: &SessionId,
        batch: &[Delivered],
        send: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        if batch.is_empty() {
            return send.await;
        }
        let begin = |list: &mut Vec<Delivered>| {
            // A crash may have left an earlier attempt.
            list.retain(|old| !old.is_sending || batch.iter().all(|new| new.id != old.id));
            list.extend_from_slice(batch);
        };
        self.change(session.as_str(), begin).await?;
        let sent = send.await;
        let end = |list: &mut Vec<Delivered>| {
            list.retain(|one| sent.is_ok() || !one.is_among(batch));
            list.iter_mut()
                .filter(|one| one.is_among(batch))
                .for_each(|one| one.is_sending = false);
            list.drain(..list.len().saturating_sub(KEPT_PER_SESSION));
        };
        self.change(session.as_str(), end).await?;
        sent
    }

    /// Moves a session's notifications into its conversation. One that is refused is dropped.
    pub(crate) async fn admit(&self, guard: &Guard) -> Result<(), StoreError> {
        let session = guard.live().stable_id().as_str();
        if self.once_sent(session).await?.iter().all(|one| one.is_sending) {
            return Ok(());
        }
        let admit = |list: &mut Vec<Delivered>| {
            for Delivered { text, label, .. } in list.extract_if(.., |one| !one.is_sending) {
                guard.admit_notification(text, label).ok();
            }
        };
        self.change(session, admit).await
    }

    pub(crate) async fn forget(&self, session: &SessionId) -> Result<(), StoreError> {
        if matches!(self.0.read().await?.get(session.as_str()), Ok(None)) {
            return Ok(());
        }
        self.change(session.as_str(), Vec::clear).await
    }

    pub(crate) async fn expire(&self, cutoff: Timestamp) -> Result<(), StoreError> {
        let has_old =
            |(_, list): &(&str, &Vec<Delivered>)| list.iter().any(|one| one.time < cutoff);
        let sessions: Vec<_> =
            self.0.read().await?.iter().filter(has_old).map(|(id, _)| id.to_owned()).collect();
        for session in sessions {
            self.change(&session, |list| list.retain(|one| one.time >= cutoff)).await?;
        }
        Ok(())
    }

    /// A session's list, once what is being sent has been, or has taken too long.
    async fn once_sent(&self, session: &str) -> Result<Vec<Delivered>, StoreError> {
        let latest = Timestamp(now().0 + SENDING_MS);
        loop {
            let changed = self.0.changed();
            let list =
                self.0.read().await?.get(session).ok().flatten().cloned().unwrap_or_default();
            let began = list.iter().filter(|one| one.is_sending).map(|one| one.time).max();
            let end = began.map(|began| Timestamp(began.0 + SENDING_MS).min(latest));
            let Some(wait) = end.map(until).filter(|wait| !wait.is_zero()) else { return Ok(list) };
            tokio::time::timeout(wait, changed).await.ok();
        }
    }

    async fn change(
        &self,
        session: &str,
        change: impl FnOnce(&mut Vec<Delivered>),
    ) -> Result<(), StoreError> {
        let edit = self.0.edit().await?;
        let mut list = edit.get(session).ok().flatten().cloned().unwrap_or_default();
        change(&mut list);
        let list = (!list.is_empty()).then_some(list);
        edit.commit(vec![(session.to_owned(), list)], Vec::new()).await
    }
}
