//! News for a person that answers no message of theirs.
//!
//! This is the queue. Each channel takes from it what is due there, so none waits for another.

mod preferences;

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use triggerfish_gate::{Changing, Gate, Kept, Reading, StoreError, Stored, Write};
use triggerfish_policy::{ChannelId, Label, Level, Priority, UserId};

use crate::Gateway;
use crate::sessions::owner;

pub(crate) use preferences::Preferences;

const QUEUE: &str = "notifications:queue:";
const ADDRESSES: &str = "notifications:address:";
pub(crate) const MESSAGE_BYTES: usize = 16 << 10;
/// From one sender to one person at one level, so that a full queue tells a lower session nothing.
const QUOTA: usize = 100;
/// How long one is kept once it has been seen. Until then the same again is a duplicate.
const MEMORY: SignedDuration = SignedDuration::from_hours(1);

/// A notification that is yet to be queued.
#[derive(Clone, Serialize, Deserialize)]
pub struct Draft {
    pub user: UserId,
    /// Whose message it is, if another person's.
    pub from: Option<UserId>,
    /// In Markdown.
    pub message: String,
    pub priority: Priority,
    pub label: Label,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Notification {
    pub(crate) id: String,
    pub(crate) created: Timestamp,
    #[serde(flatten)]
    pub(crate) draft: Draft,
    /// The channels that were sent it, or a notice in its place.
    pub(crate) offered_on: Vec<ChannelId>,
    /// Those of them that would not take it.
    pub(crate) refused_on: Vec<ChannelId>,
    /// The idempotency key of the message that carried it on each.
    #[serde(default)]
    keys: HashMap<ChannelId, String>,
    /// When it was first sent in full, or acknowledged.
    pub(crate) seen: Option<Timestamp>,
    pub(crate) is_acknowledged: bool,
}

/// What came of offering one on a channel.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Offer {
    InFull,
    OnlyANotice,
    Refused,
}

/// A notification, as the command line shows it.
#[derive(Serialize)]
pub struct PendingNotification {
    pub id: String,
    pub user: UserId,
    /// None if the terminal may not be shown it.
    pub message: Option<String>,
    pub priority: Priority,
    pub created: Timestamp,
    pub level: Level,
}

/// The direct conversation that someone last wrote in on a channel.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) user: UserId,
    pub(crate) channel: ChannelId,
    pub(crate) conversation: String,
    pub(crate) sender: String,
}

#[derive(Default)]
pub(crate) struct Notifications {
    book: Kept<Book>,
    /// Signals that something may have come due.
    pub(crate) news: watch::Sender<()>,
}

#[derive(Default)]
pub(crate) struct Book {
    queue: BTreeMap<String, Notification>,
    addresses: HashMap<(UserId, ChannelId), Address>,
}

impl Book {
    /// Oldest first.
    pub(crate) fn matching(&self, is_wanted: impl Fn(&Notification) -> bool) -> Vec<Notification> {
        let mut found: Vec<_> =
            self.queue.values().filter(|found| is_wanted(found)).cloned().collect();
        found.sort_by_key(|found| found.created);
        found
    }

    /// What `user` has yet to see, oldest first.
    pub(crate) fn unseen_by(&self, user: &UserId) -> Vec<Notification> {
        self.matching(|one| one.draft.user == *user && one.seen.is_none())
    }

    pub(crate) fn address(&self, user: &UserId, channel: &ChannelId) -> Option<&Address> {
        self.addresses.get(&(user.clone(), channel.clone()))
    }
}

impl Notification {
    fn is_among(&self, batch: &[Notification]) -> bool {
        batch.iter().any(|other| other.id == self.id)
    }

    fn note_offer(&mut self, channel: &ChannelId, offer: Offer) {
        let is_refused = self.refused_on.contains(channel);
        if !self.offered_on.contains(channel) {
            self.offered_on.push(channel.clone());
        }
        match offer {
            Offer::Refused if !is_refused => self.refused_on.push(channel.clone()),
            Offer::InFull if !is_refused => _ = self.seen.get_or_insert_with(Timestamp::now),
            _ => {}
        }
    }

    pub(crate) fn text(&self) -> String {
        match &self.draft {
            Draft { from: Some(from), message, .. } => format!("From `{from}`:\n\n{message}"),
            Draft { message, .. } => message.clone(),
        }
    }
}

impl Stored for Book {
    const TOPIC: &str = "notifications";

    async fn load(gate: &Gate) -> Result<Book, StoreError> {
        let queue = gate.store().all::<Notification>(QUEUE).await?;
        let addresses = gate.store().all::<Address>(ADDRESSES).await?;
        Ok(Book {
            queue: queue.into_iter().map(|found| (found.id.clone(), found)).collect(),
            addresses: addresses
                .into_iter()
                .map(|found| ((found.user.clone(), found.channel.clone()), found))
                .collect(),
        })
    }
}

impl Gateway {
    pub(crate) async fn book(&self) -> Result<Reading<'_, Book>, StoreError> {
        self.notifications.book.read(&self.gate).await
    }

    async fn book_to_change(&self) -> Result<Changing<'_, Book>, StoreError> {
        self.notifications.book.change(&self.gate).await
    }

    /// Stores a notification, to go out now or when it is due, and returns its id.
    pub async fn notify(&self, draft: Draft) -> Result<String> {
        let Draft { user, from, message, priority, label } = &draft;
        let limit = self.installation.users.level_of(user.as_str())?;
        ensure!(label.level.flows_to(limit), "`{user}` may only be sent {limit}");
        ensure!(!message.trim().is_empty(), "the message is empty");
        ensure!(
            message.len() <= MESSAGE_BYTES,
            "a notification may have {} KiB at most",
            MESSAGE_BYTES >> 10
        );
        let sender = from.as_ref().map_or("", UserId::as_str);
        let id = format!(
            "{:.16}",
            self.gate.store().blind(&[
                user.as_str(),
                sender,
                label.level.name(),
                priority.name(),
                message
            ])
        );

        self.forget_seen().await?;
        let (mut book, created) = (self.book_to_change().await?, Timestamp::now());
        if book.queue.contains_key(&id) {
            return Ok(id);
        }
        let is_alike = |other: &&Notification| {
            (&other.draft.user, &other.draft.from, other.draft.label.level)
                == (user, from, label.level)
        };
        ensure!(
            book.queue.values().filter(is_alike).count() < QUOTA,
            "{QUOTA} notifications to `{user}` are unread or from the last hour; send fewer"
        );
        let notification = Notification {
            id: id.clone(),
            created,
            draft,
            offered_on: Vec::new(),
            refused_on: Vec::new(),
            keys: HashMap::new(),
            seen: None,
            is_acknowledged: false,
        };
        self.store_notifications(&mut book, vec![notification]).await?;
        Ok(id)
    }

    /// What the owner or `user` has yet to see, as far as the terminal may be shown it.
    pub async fn pending_notifications(
        &self,
        user: Option<&str>,
    ) -> Result<Vec<PendingNotification>> {
        let user = user.map_or(Ok(owner()), |name| self.installation.users.id_of(name))?;
        let waiting = self.book().await?.unseen_by(&user);
        let mut pending = Vec::new();
        for notification in waiting {
            let message = self
                .for_the_terminal("a notification", notification.draft.label, notification.text())
                .await?;
            let Notification { id, created, draft: Draft { user, priority, label, .. }, .. } =
                notification;
            pending.push(PendingNotification {
                id,
                user,
                message,
                priority,
                created,
                level: label.level,
            });
        }
        Ok(pending)
    }

    /// How many the owner has yet to see.
    pub async fn notifications_waiting(&self) -> Result<usize> {
        Ok(self.book().await?.unseen_by(&owner()).len())
    }

    /// Takes one out of the queue. It is sent nowhere after this.
    pub async fn acknowledge(&self, id: &str) -> Result<()> {
        let mut book = self.book_to_change().await?;
        let found = book
            .queue
            .get(id.trim())
            .context("there is no such notification; `triggerfish notification list` shows them")?;
        let seen = found.seen.or(Some(Timestamp::now()));
        let acknowledged = Notification { seen, is_acknowledged: true, ..found.clone() };
        Ok(self.store_notifications(&mut book, vec![acknowledged]).await?)
    }

    pub(crate) async fn withdraw_notification(&self, id: &str) -> Result<(), StoreError> {
        self.drop_notifications(|found| found.id == id).await
    }

    /// Before the send, since word of its failure may come before it returns.
    pub(crate) async fn note_sending(
        &self,
        batch: &[Notification],
        channel: &ChannelId,
        key: &str,
    ) -> Result<(), StoreError> {
        let note = |one: &mut Notification| _ = one.keys.insert(channel.clone(), key.to_owned());
        self.change_notifications(|_, one| one.is_among(batch), note).await
    }

    pub(crate) async fn note_offered(
        &self,
        batch: &[Notification],
        channel: &ChannelId,
        offer: Offer,
    ) -> Result<(), StoreError> {
        let note = |one: &mut Notification| one.note_offer(channel, offer);
        self.change_notifications(|_, one| one.is_among(batch), note).await
    }

    /// The platform took a message, and could not deliver it. With no `key`, it may be any.
    pub(crate) async fn note_undelivered(
        &self,
        channel: &ChannelId,
        conversation: &str,
        key: Option<&str>,
    ) -> Result<(), StoreError> {
        let is_meant = |book: &Book, one: &Notification| {
            let is_there = |address: &Address| address.conversation == conversation;
            !one.is_acknowledged
                && one.keys.get(channel).is_some_and(|own| match key {
                    Some(key) => key == own,
                    None => book.address(&one.draft.user, channel).is_some_and(is_there),
                })
        };
        let note = |one: &mut Notification| {
            one.seen = None;
            one.note_offer(channel, Offer::Refused);
        };
        self.change_notifications(is_meant, note).await
    }

    /// Someone has written. A platform that would not take their notifications may do so now.
    pub(crate) async fn note_address(&self, address: Address) -> Result<(), StoreError> {
        let Address { user, channel, .. } = &address;
        let was_refused = |_: &Book, one: &Notification| {
            one.draft.user == *user && one.seen.is_none() && one.refused_on.contains(channel)
        };
        self.change_notifications(was_refused, |one| {
            one.offered_on.retain(|other| other != channel);
            one.refused_on.retain(|other| other != channel);
        })
        .await?;
        if self.book().await?.address(&address.user, &address.channel) != Some(&address) {
            let (mut book, store) = (self.book_to_change().await?, self.gate.store());
            let name = store.blind(&[address.user.as_str(), address.channel.as_str()]);
            book.commit(vec![store.put(format!("{ADDRESSES}{name}"), &address)?]).await?;
            book.addresses.insert((address.user.clone(), address.channel.clone()), address);
            self.notifications.news.send_replace(());
        }
        Ok(())
    }

    pub(crate) async fn forget_seen(&self) -> Result<(), StoreError> {
        let now = Timestamp::now();
        let is_old = |seen: Timestamp| now.duration_since(seen).abs() >= MEMORY;
        self.drop_notifications(|found| found.seen.is_some_and(is_old)).await
    }

    async fn change_notifications(
        &self,
        is_meant: impl Fn(&Book, &Notification) -> bool,
        change: impl Fn(&mut Notification),
    ) -> Result<(), StoreError> {
        let meant = |book: &Book| book.matching(|one| is_meant(book, one));
        if meant(&*self.book().await?).is_empty() {
            return Ok(());
        }
        let mut book = self.book_to_change().await?;
        let mut changed = meant(&book);
        changed.iter_mut().for_each(change);
        self.store_notifications(&mut book, changed).await
    }

    async fn drop_notifications(
        &self,
        is_meant: impl Fn(&Notification) -> bool,
    ) -> Result<(), StoreError> {
        if self.book().await?.queue.values().any(&is_meant) {
            let mut book = self.book_to_change().await?;
            let dropped = book.queue.extract_if(.., |_, found| is_meant(found));
            let writes = dropped.map(|(id, _)| Write::delete(format!("{QUEUE}{id}"))).collect();
            book.commit(writes).await?;
        }
        Ok(())
    }

    async fn store_notifications(
        &self,
        book: &mut Changing<'_, Book>,
        changed: Vec<Notification>,
    ) -> Result<(), StoreError> {
        let writes =
            changed.iter().map(|one| self.gate.store().put(format!("{QUEUE}{}", one.id), one));
        book.commit(writes.collect::<Result<_, _>>()?).await?;
        book.queue.extend(changed.into_iter().map(|one| (one.id.clone(), one)));
        self.notifications.news.send_replace(());
        Ok(())
    }
}
