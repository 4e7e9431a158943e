//! Messages for a person that answer no message of theirs.
//!
//! This is the queue. Each channel takes from it what is due there, so none waits for another.

mod delivery;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use triggerfish_gate::{Collection, Gate, Item, Labelled, Misdirected, Refusal, Space};
use triggerfish_policy::{ChannelId, Label, PeopleError, Priority, ToolProfile, UserId};
use triggerfish_registry::{ActiveTool, Installation, SetupError};
use triggerfish_sandbox::{Ability, Call, Capability, State};
use triggerfish_store::{Cached, Result, StoreError};

use crate::bindings::api::notifications;
use crate::bindings::{Answer, Host, failure, service};
pub use delivery::{Address, Offer};

const GRANT: &str = "notify";

pub(crate) const ABILITY: Ability = Ability {
    grant: Some((
        GRANT,
        "the sending of notifications, to its user and, with an effect, to others",
    )),
    runs_scripts: false,
    link: |linker| notifications::add_to_linker::<_, Host>(linker, |state| state),
};

pub const MESSAGE_BYTES: usize = 16 << 10;
/// From one sender to one person at one level.
const QUOTA: usize = 100;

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
    /// Whether it is the host's word that a turn waits for approval, which no model is shown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_approval_notice: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Notification {
    pub id: String,
    pub created: Timestamp,
    #[serde(flatten)]
    pub draft: Draft,
    /// The channels that were sent it, or a notice in its place.
    pub offered_on: Vec<ChannelId>,
    /// Those of them that would not take it.
    pub refused_on: Vec<ChannelId>,
    /// The idempotency key of the message that carried it on each.
    #[serde(default)]
    keys: HashMap<ChannelId, String>,
    /// When it was first sent in full, or acknowledged.
    pub seen: Option<Timestamp>,
    pub is_acknowledged: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum NotificationError {
    #[error("the message is empty")]
    Empty,
    #[error("a notification may have {} KiB at most", MESSAGE_BYTES >> 10)]
    TooLong,
    #[error("{QUOTA} notifications to `{0}` are unread or from the last hour; send fewer")]
    Full(UserId),
    #[error("only a tool that has an effect may write to another user")]
    NoEffect,
    #[error("a side session sends nothing on the way to its call")]
    ReadOnly,
    #[error("there is no such notification; `triggerfish notification list` shows them")]
    Unknown,
    #[error(transparent)]
    People(#[from] PeopleError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Misdirected(#[from] Misdirected),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Setup(#[from] SetupError),
}

impl Item for Notification {
    const COLLECTION: Collection = Collection::Notifications;
    const QUOTA: usize = QUOTA;

    fn label(&self) -> Label {
        self.draft.label
    }

    fn owner(&self) -> Option<&UserId> {
        Some(&self.draft.user)
    }

    fn sender(&self) -> Option<&UserId> {
        self.draft.from.as_ref()
    }
}

impl Notification {
    pub fn text(&self) -> String {
        match &self.draft {
            Draft { from: Some(from), message, .. } => format!("From `{from}`:\n\n{message}"),
            Draft { message, .. } => message.clone(),
        }
    }
}

pub struct Notifications {
    installation: Arc<Installation>,
    gate: Gate,
    queue: Labelled<Notification>,
    addresses: Cached<Address>,
}

impl Notifications {
    pub(crate) fn new(installation: &Arc<Installation>, gate: &Gate) -> Notifications {
        let addresses = Cached::new(gate.table(Space::Addresses), "notifications");
        let queue = Labelled::new(gate);
        Notifications { installation: installation.clone(), gate: gate.clone(), queue, addresses }
    }

    /// Stores a notification, to go out now or when it is due, and returns its id.
    pub async fn deliver(&self, draft: Draft) -> Result<String, NotificationError> {
        let Draft { user, from, message, priority, label, .. } = &draft;
        self.installation.current().await?.people().ensure_cleared(user, *label)?;
        if message.trim().is_empty() {
            return Err(NotificationError::Empty);
        } else if message.len() > MESSAGE_BYTES {
            return Err(NotificationError::TooLong);
        }
        let (sender, user) = (from.as_ref().map_or("", UserId::as_str), user.clone());
        let parts = [user.as_str(), sender, label.level.name(), priority.name(), message];
        let id = format!("{:.16}", self.gate.store().blind(&parts));

        self.forget_seen().await?;
        let mut edit = self.queue.edit().await?;
        if edit.get(&id).is_ok_and(|same| !same.is_empty()) {
            return Ok(id);
        }
        let new = Notification {
            id: id.clone(),
            created: Timestamp::now(),
            draft,
            offered_on: Vec::new(),
            refused_on: Vec::new(),
            keys: HashMap::new(),
            seen: None,
            is_acknowledged: false,
        };
        edit.set(&id, vec![new]).map_err(|_| NotificationError::Full(user))?;
        edit.commit(Vec::new()).await?;
        Ok(id)
    }

    /// Oldest first.
    pub async fn select(
        &self,
        is_wanted: impl Fn(&Notification) -> bool,
    ) -> Result<Vec<Notification>> {
        let mut found = self.queue.select(is_wanted).await?;
        found.sort_by_key(|one| one.created);
        Ok(found)
    }

    /// What `user` has yet to see, oldest first.
    pub async fn get_pending(&self, user: &UserId) -> Result<Vec<Notification>> {
        self.select(|one| one.draft.user == *user && one.seen.is_none()).await
    }

    /// It is sent nowhere after this.
    pub async fn acknowledge(&self, id: &str) -> Result<(), NotificationError> {
        let acknowledge = |one: Notification| {
            let seen = one.seen.or(Some(Timestamp::now()));
            Some(Notification { seen, is_acknowledged: true, ..one })
        };
        let was_there = self.queue.update(|one| one.id == id.trim(), acknowledge).await?;
        was_there.then_some(()).ok_or(NotificationError::Unknown)
    }

    pub async fn withdraw(&self, id: &str) -> Result<()> {
        self.queue.update(|one| one.id == id, |_| None).await.map(drop)
    }

    async fn send(
        &self,
        Call { guard, tool, .. }: &Call,
        user: Option<UserId>,
        message: String,
        priority: Priority,
    ) -> Result<(), NotificationError> {
        let own = guard.live().user();
        let user = user.unwrap_or_else(|| own.clone());
        let from = (user != *own).then(|| own.clone());
        // Only an effect waits for approval after outside content.
        if from.is_some() && !tool.effect {
            return Err(NotificationError::NoEffect);
        } else if guard.scope().is_read_only() {
            return Err(NotificationError::ReadOnly);
        }
        let sink = &self.installation.current().await?.people().sink_to(&user)?;
        let decision = guard.output("a notification", Some(&tool.name), sink, message);
        let message = decision.without_waiting()?.commit().await?.redeem(sink)?;
        let (priority, label) = (priority.allowed_from(from.as_ref()), guard.live().taint());
        let draft = Draft { user, from, message, priority, label, is_approval_notice: false };
        self.deliver(draft).await.map(drop)
    }
}

/// Whom a call is for, if all that its tool can do is send a user a message.
pub fn addressee(tool: &ActiveTool, arguments: &Value) -> Option<UserId> {
    let ToolProfile { destination, services, sites, .. } = &tool.profile;
    let [name] = &destination[..] else { return None };
    let grants = &tool.configured.package.manifest.grants[..];
    let only_notifies = matches!(grants, [Capability::Ability(name)] if name.as_str() == GRANT);
    let user = arguments.get(name)?.as_str().map(|name| UserId::new(name.trim()));
    user.filter(|_| only_notifies && services.is_empty() && sites.is_empty())
}

impl notifications::Host for State {
    async fn send(&mut self, notification: notifications::Notification) -> Answer<()> {
        let notifications::Notification { user, message, priority, .. } = notification;
        let priority = match priority {
            notifications::Priority::Critical => Priority::Critical,
            notifications::Priority::Normal => Priority::Normal,
            notifications::Priority::Low => Priority::Low,
        };
        let (call, user) = (self.call_with(&ABILITY)?, user.map(|name| UserId::new(name.trim())));
        Ok(match service::<Notifications>(call) {
            Ok(queue) => queue.send(call, user, message, priority).await.map_err(failure),
            Err(failure) => Err(failure),
        })
    }
}
