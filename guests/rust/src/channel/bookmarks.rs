//! For a platform that keeps no events for an absent bot, but does keep each chat's history.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Audience, Incoming};
use crate::Failure;

/// Few enough that reading them all stays within any platform's rate.
const CHATS: usize = 20;
const RETRY: Duration = Duration::from_secs(30);

/// How far each of the latest direct chats has been read. Keep it in the listener's state.
///
/// Messages' ids must be numbers that rise with time.
#[derive(Default, Serialize, Deserialize)]
pub struct Bookmarks {
    /// Chats and their last ids, the latest first.
    latest: Vec<(String, String)>,
    /// Chats that may have messages which were missed, after these ids.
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

    /// Call it once listening has begun again, after a time with none.
    pub fn note_gap(&mut self) {
        for (chat, last) in &self.latest {
            self.unread.entry(chat.clone()).or_insert_with(|| last.clone());
        }
    }

    /// What `read` finds in the gaps, oldest first. None if it is not time to look. A failure that may
    /// pass leaves the rest for a later call, so that it holds up no new message.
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
