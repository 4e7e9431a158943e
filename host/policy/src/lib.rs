//! Levels, labels, sessions, rules and hook verdicts.
//!
//! Everything here is a pure function of its arguments: there is no I/O, clock or
//! async, so the same session and input always get the same verdict.

#![warn(missing_docs)]

mod condition;
mod content;
mod fixed;
mod hook;
mod ids;
mod label;
mod level;
mod number;
mod policy;
mod recipient;
mod rule;
mod session;
mod spelling;
mod verdict;
mod vouch;

pub use condition::{Condition, ConditionError};
pub use content::{Content, REDACTED, Redaction};
pub use fixed::FixedRule;
pub use hook::{Credential, Hook, HookInput, Reach, Sink, SinkKind, ToolProfile};
pub use ids::{ChannelId, SessionId, UserId};
pub use label::Label;
pub use level::Level;
pub use policy::{Check, DuplicateRule, Policy};
pub use recipient::{Audience, ChannelLevels, Priority, Role, Scope};
pub use rule::{Rule, RuleError};
pub use session::{Session, TaintEvent, Timestamp};
pub use spelling::UnknownName;
pub use verdict::{Action, Verdict};
pub use vouch::Arguments;
