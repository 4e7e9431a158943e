use serde::{Deserialize, Serialize};

use crate::{ChannelId, Label, SessionId, UserId};

/// Milliseconds since the Unix epoch. Callers supply it, since this crate has no clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

/// One rise of a session's taint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaintEvent {
    /// When it rose.
    pub time: Timestamp,
    /// The taint before.
    pub from: Label,
    /// The taint after.
    pub to: Label,
    /// What the session did, such as "read".
    pub reason: String,
    /// What it did that to, such as a plugin's service.
    pub source: String,
}

/// What a session has read. Nothing lowers its taint but [`Session::reset`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    id: SessionId,
    user: UserId,
    channel: ChannelId,
    taint: Label,
    created: Timestamp,
    history: Vec<TaintEvent>,
}

impl Session {
    /// A session that has read nothing.
    pub fn new(id: SessionId, user: UserId, channel: ChannelId, now: Timestamp) -> Session {
        Session { id, user, channel, taint: Label::CLEAN, created: now, history: Vec::new() }
    }

    /// This session once it has seen data labelled `label`.
    ///
    /// Only a rise is recorded, so the history never holds more than four events.
    #[must_use]
    pub fn raised(&self, label: Label, reason: &str, source: &str, now: Timestamp) -> Session {
        let (from, to) = (self.taint, self.taint.join(label));
        let mut next = Session { taint: to, ..self.clone() };
        if to != from {
            let (reason, source) = (reason.to_owned(), source.to_owned());
            next.history.push(TaintEvent { time: now, from, to, reason, source });
        }
        next
    }

    /// A new session in this one's place. The caller must drop the conversation with it.
    #[must_use]
    pub fn reset(&self, now: Timestamp) -> Session {
        Session::new(self.id.clone(), self.user.clone(), self.channel.clone(), now)
    }

    /// The event that brought the session to its level.
    pub fn level_raised_by(&self) -> Option<&TaintEvent> {
        self.history.iter().rfind(|event| event.to.level != event.from.level)
    }

    /// The event that first brought in outside content.
    pub fn outside_content_from(&self) -> Option<&TaintEvent> {
        self.history.iter().find(|event| event.to.outside_content)
    }

    /// Its id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Whose it is.
    pub fn user(&self) -> &UserId {
        &self.user
    }

    /// Where it takes place.
    pub fn channel(&self) -> &ChannelId {
        &self.channel
    }

    /// The join of every label it has seen.
    pub fn taint(&self) -> Label {
        self.taint
    }

    /// When it began or was last reset.
    pub fn created(&self) -> Timestamp {
        self.created
    }

    /// Each rise of its taint, oldest first.
    pub fn history(&self) -> &[TaintEvent] {
        &self.history
    }
}
