//! Sends a message in several parts, so that a retry does not duplicate any of them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Outgoing;
use crate::Failure;

/// The host does not say when it gives up on a message, so the oldest entries are evicted.
const MAX_INTERRUPTED: usize = 256;

thread_local! {
    /// The fingerprint of each message that failed to send, and how many of its parts were sent.
    static INTERRUPTED: RefCell<VecDeque<(u64, usize)>> = const { RefCell::new(VecDeque::new()) };
}

/// A part's position in its message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// Zero-based.
    pub index: usize,
    pub is_last: bool,
}

/// Calls `send` on each part in turn, until one fails. When the host retries the message on this
/// instance, it starts from the part that failed, so split a message the same way each time.
pub fn send_parts<Part>(
    message: &Outgoing,
    parts: &[Part],
    mut send: impl FnMut(&Part, Place) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let fingerprint = fingerprint(message);
    for (index, part) in parts.iter().enumerate().skip(take_progress(fingerprint)) {
        send(part, Place { index, is_last: index + 1 == parts.len() })
            .inspect_err(|_| note_progress(fingerprint, index))?;
    }
    Ok(())
}

fn fingerprint(message: &Outgoing) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&message.conversation, &message.idempotency_key, &message.content).hash(&mut hasher);
    hasher.finish()
}

fn take_progress(fingerprint: u64) -> usize {
    INTERRUPTED.with_borrow_mut(|interrupted| {
        let position = interrupted.iter().position(|(found, _)| *found == fingerprint);
        position.and_then(|position| interrupted.remove(position)).map_or(0, |(_, sent)| sent)
    })
}

fn note_progress(fingerprint: u64, sent: usize) {
    INTERRUPTED.with_borrow_mut(|interrupted| {
        if interrupted.len() == MAX_INTERRUPTED {
            interrupted.pop_front();
        }
        interrupted.push_back((fingerprint, sent));
    });
}

#[cfg(test)]
mod tests;
