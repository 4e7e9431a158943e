use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Level;

/// How secret data is, and whether it can be trusted to steer the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    /// Limits where the data may go.
    pub level: Level,
    /// Whether an outsider could have written any of it.
    pub outside_content: bool,
}

impl Label {
    /// The label of a new session.
    pub const CLEAN: Label = Label::trusted(Level::Public);

    /// Data at `level` that no outsider wrote.
    pub const fn trusted(level: Level) -> Label {
        Label { level, outside_content: false }
    }

    /// Whether a session with this label could read `other` without being raised.
    pub fn covers(self, other: Label) -> bool {
        self.join(other) == self
    }

    /// The label of something made from both.
    #[must_use]
    pub fn join(self, other: Label) -> Label {
        Label {
            level: self.level.higher(other.level),
            outside_content: self.outside_content || other.outside_content,
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outside = if self.outside_content { " with outside content" } else { "" };
        write!(formatter, "{}{outside}", self.level)
    }
}
