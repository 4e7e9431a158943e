//! For a platform that keeps no events for an absent bot, but does keep each chat's history.

use serde::{Deserialize, Serialize};

use super::{Audience, Incoming};
use crate::Failure;

/// Few enough that reading them all stays within any platform's rate.
const CHATS: usize = 20;

/// The last message's id in each of the latest direct chats. Keep it in the listener's state.
///
/// Ids must be numbers that rise with time.
#[derive(Default, Serialize, Deserialize)]
pub struct Bookmarks(Vec<(String, String)>);

fn order(id: &str) -> (usize, &str) {
    (id.len(), id)
}

impl Bookmarks {
    pub fn note(&mut self, Incoming { id, conversation, audience, .. }: &Incoming) {
        if *audience == Audience::Direct {
            let earlier = self.0.extract_if(.., |(chat, _)| chat == conversation).next();
            let later = earlier.filter(|(_, last)| order(last) > order(id));
            self.0.insert(0, later.unwrap_or_else(|| (conversation.clone(), id.clone())));
            self.0.truncate(CHATS);
        }
    }

    /// What `read` finds in each chat after its last id, oldest first, and noted. A chat that will
    /// never be readable is passed over.
    pub fn missed(
        &mut self,
        read: impl Fn(&str, &str) -> Result<Vec<Incoming>, Failure>,
    ) -> Result<Vec<Incoming>, Failure> {
        let mut missed = Vec::new();
        for (chat, last) in &self.0 {
            match read(chat, last) {
                Ok(messages) => missed.extend(messages),
                Err(failure) if failure.retryable => return Err(failure),
                Err(failure) => {
                    eprintln!("could not look for missed messages: {}", failure.message)
                }
            }
        }
        missed.sort_by(|one, other| order(&one.id).cmp(&order(&other.id)));
        missed.iter().for_each(|message| self.note(message));
        Ok(missed)
    }
}
