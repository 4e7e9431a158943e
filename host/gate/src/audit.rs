//! What the audit log records. No record holds a message, an argument or a secret.

use serde::{Deserialize, Serialize};
use triggerfish_policy::{Action, ChannelId, Hook, Label, Session, SessionId, Timestamp, UserId};

/// One link of the chain.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuditRecord {
    /// Its place in the chain, from 1.
    pub sequence: u64,
    /// The keyed hash of the record before, or the store's id for the first.
    pub previous: String,
    /// When it happened.
    pub time: Timestamp,
    /// The session it happened in, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionFacts>,
    /// What happened.
    #[serde(flatten)]
    pub event: AuditEvent,
}

/// A session as it stood when a record was made.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the same fields as a session's")]
pub struct SessionFacts {
    pub id: SessionId,
    pub user: UserId,
    pub channel: ChannelId,
    pub taint: Label,
}

impl From<&Session> for SessionFacts {
    fn from(session: &Session) -> SessionFacts {
        SessionFacts {
            id: session.id().clone(),
            user: session.user().clone(),
            channel: session.channel().clone(),
            taint: session.taint(),
        }
    }
}

/// Something worth recording.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub enum AuditEvent {
    /// A hook gave a verdict on `subject`.
    Hook {
        hook: Hook,
        subject: String,
        allowed: bool,
        action: Action,
        rule_id: Option<String>,
        message: String,
        duration_us: u64,
        /// Text that a guest chose, such as a refused origin. It has the session's label.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
    },
    /// A session's taint rose.
    TaintRaised { from: Label, to: Label, source: String },
    /// A session's taint and conversation were dropped.
    SessionReset,
    /// Likewise, because it was idle for longer than sessions are kept.
    SessionExpired,
    /// The oldest records were dropped, being older than the audit is kept.
    AuditExpired { records: u64 },
    /// A parked action was settled.
    Approval { subject: String, outcome: ApprovalOutcome },
    /// A guest trapped or passed a limit.
    GuestStopped { component: String, cause: String },
    /// A plugin ended its call with an error.
    ToolFailed { tool: String },
    /// An adapter whose traffic belongs to no session started with these grants.
    AdapterStarted { component: String, digest: String, grants: Vec<String> },
    /// The owner changed what is installed or trusted.
    OwnerAction { action: String, subject: String },
}

/// How a request for approval ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalOutcome {
    /// The owner said yes.
    Approved,
    /// A standing approval covered it.
    Standing,
    /// The owner said no.
    Denied,
    /// Nobody answered in time.
    Expired,
}

/// An event on its way into the chain.
#[derive(Clone)]
pub(crate) struct Happening {
    pub(crate) time: Timestamp,
    pub(crate) session: Option<SessionFacts>,
    pub(crate) event: AuditEvent,
}
