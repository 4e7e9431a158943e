//! Who a session talks to, and so how high it may rise.

use serde::{Deserialize, Serialize};

use crate::Level;
use crate::spelling::spelled_enum;

/// What the owner's config makes of a sender.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The owner.
    Owner,
    /// Someone whom the owner added, who may be sent up to this level.
    Member(Level),
    /// Someone the config does not name.
    Stranger,
}

/// Who can read a conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// The sender alone.
    Direct,
    /// Others too.
    Group,
}

spelled_enum! {
    /// How soon a person is to hear of something.
    pub enum Priority as "a priority" {
        /// At once, on every channel.
        Critical = "critical",
        /// On their preferred channel, outside quiet hours.
        Normal = "normal",
        /// In their daily digest.
        Low = "low",
    }
}

/// The most that a channel, and each kind of reader on it, may be sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ChannelLevels {
    /// Caps the other two, and is the owner's own level in a direct chat.
    pub channel: Level,
    /// For group conversations.
    pub groups: Level,
    /// For senders the config does not name.
    pub strangers: Level,
}

/// The limits that one turn runs under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scope {
    role: Role,
    recipient: Level,
    ceiling: Level,
}

impl Scope {
    /// `best_provider` is the highest level that any configured model may be shown.
    pub fn new(
        role: Role,
        audience: Audience,
        levels: ChannelLevels,
        best_provider: Option<Level>,
    ) -> Scope {
        let mut recipient = levels.channel.min(match role {
            Role::Owner => levels.channel,
            Role::Member(level) => level,
            Role::Stranger => levels.strangers,
        });
        if audience == Audience::Group {
            recipient = recipient.min(levels.groups);
        }
        let ceiling = best_provider.map_or(recipient, |provider| recipient.min(provider));
        Scope { role, recipient, ceiling }
    }

    /// Who sent the message.
    pub fn role(self) -> Role {
        self.role
    }

    /// The most that the conversation's readers may be sent.
    pub fn recipient(self) -> Level {
        self.recipient
    }

    /// The most the session may read and still be answered.
    pub fn ceiling(self) -> Level {
        self.ceiling
    }
}
