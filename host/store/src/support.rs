//! The clock and locks, as every crate above uses them.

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
