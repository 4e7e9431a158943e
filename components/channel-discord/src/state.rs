//! The listener's stored state, so that a new instance resumes where the last one stopped.

use serde::{Deserialize, Serialize};
use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::{Bookmarks, Incoming, deliver};

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub session: Option<Session>,
    /// When it last asked for a new session, in Unix milliseconds.
    pub identified_at: u64,
    #[serde(default)]
    pub bookmarks: Bookmarks,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub resume_url: String,
    pub bot_user: String,
    /// The sequence number of the last handled event. Discord replays those after it.
    pub sequence: u64,
}

impl State {
    pub fn restore(saved: Option<String>) -> State {
        saved.and_then(|saved| serde_json::from_str(&saved).ok()).unwrap_or_default()
    }

    /// Stores the state together with the messages that it marks as handled.
    pub fn save(&self, messages: &[Incoming]) -> Result<(), Failure> {
        deliver(messages, Some(&serde_json::to_string(self).map_err(Failure::other)?))
    }

    pub fn sequence(&self) -> Option<u64> {
        self.session.as_ref().map(|session| session.sequence)
    }
}
