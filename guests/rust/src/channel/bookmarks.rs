//! Catching up after downtime, for a platform that does not queue events for an offline bot but
//! does keep each chat's history.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Audience, Incoming};
use crate::Failure;

/// Few enough that reading them all stays within any platform's rate limit.
const CHATS: usize = 20;
const RETRY: Duration = Duration::from_secs(30);

/// The read position in each of the most recent direct chats. Store it in the listener's state.
///
/// Message ids must be numbers that increase with time.
#[derive(Default, Serialize, Deserialize)]
pub struct Bookmarks {
    /// Each chat and its last message id, most recent first.
    latest: Vec<(String, String)>,
    /// Chats that may have missed messages after these ids.
    unread: BTreeMap<String, String>,
    #[serde(skip)]
    failed_at: Option<Instant>,
}

fn order(id: &str) -> (usize, &str) {
    (id.len(), id)
}

impl Bookmarks {
    pub fn note(&mut self, Incoming { id, conversation, audience, .. }: &Incoming) {
        if *audience == Audience::Direct {
            let earlier = self.latest.extract_if(.., |(chat, _)| chat == conversation).next();
            let later = earlier.filter(|(_, last)| order(last) > order(id));
            self.latest.insert(0, later.unwrap_or_else(|| (conversation.clone(), id.clone())));
            self.latest.truncate(CHATS);
        }
    }

    /// Call this when listening resumes after an interruption.
    pub fn note_gap(&mut self) {
        for (chat, last) in &self.latest {
            self.unread.entry(chat.clone()).or_insert_with(|| last.clone());
        }
    }

    /// The missed messages that `read` finds, oldest first. None if no catch-up is due. A transient
    /// failure leaves the remaining chats for a later call, so that it does not delay new messages.
    pub fn missed(
        &mut self,
        read: impl Fn(&str, &str) -> Result<Vec<Incoming>, Failure>,
    ) -> Option<Vec<Incoming>> {
        if self.unread.is_empty() || self.failed_at.is_some_and(|time| time.elapsed() < RETRY) {
            return None;
        }
        let mut missed = Vec::new();
        while let Some((chat, last)) = self.unread.pop_first() {
            let failure = read(&chat, &last).map(|messages| missed.extend(messages)).err();
            let Some(failure) = failure else { continue };
            eprintln!("could not look for missed messages: {}", failure.message);
            if failure.retryable {
                self.unread.insert(chat, last);
                self.failed_at = Some(Instant::now());
                break;
            }
        }
        missed.sort_by(|one, other| order(&one.id).cmp(&order(&other.id)));
        missed.iter().for_each(|message| self.note(message));
        Some(missed)
    }
}
