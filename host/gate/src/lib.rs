//! Runs the hooks, writes the audit, and alone issues permits to send.
//!
//! Whatever sends takes a [`Permit`]. Only this crate can make one, and it does so only
//! after a hook has allowed the payload and the record of that is on disk.

#![warn(missing_docs)]

mod audit;
mod backend;
mod backup;
mod calendar;
mod chain;
mod cluster;
mod copy;
mod explain;
mod gate;
mod guard;
mod header;
mod kept;
mod key;
mod ledger;
mod lineage;
mod live;
mod message;
mod permit;
mod plugin_state;
mod refusal;
mod search;
mod store;

pub use audit::{ApprovalOutcome, AuditEvent, AuditRecord, SessionFacts};
pub use backend::{Backend, StoreError, Write};
pub use backup::{Backup, HomeFile, Restoration};
pub use calendar::Calendar;
pub use chain::Verification;
pub use cluster::{Cluster, Joining, Lease, Mailbox, Member, PostalAddress};
pub use copy::{Destination, Migration, Pass, Progress};
pub use gate::{Ending, Gate};
pub use guard::{Admission, ApprovedCall, Guard, HostWords, SecretUse, texts_of};
pub use header::Header;
pub use kept::{Changing, Kept, Reading, Stored};
pub use key::{KeyError, MasterKey, Sealer, random_id};
pub use ledger::Counts;
pub use lineage::Datum;
pub use live::{LiveSession, SessionKey, SessionRecord, Summary};
pub use message::{Entry, Message, Origin, Part, ProviderData, Speaker, ToolCall, ToolResult};
pub use permit::{Cleared, Decision, Parked, Permit, Spent, StreamPermit};
pub use plugin_state::{PluginState, StateError, StateTerms};
pub use refusal::Refusal;
pub use store::{Scan, Store};

use std::sync::{Mutex, MutexGuard, PoisonError};

use triggerfish_policy::Timestamp;

/// The time now.
pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

/// Locks `mutex`, without turning one thread's panic into another's.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
