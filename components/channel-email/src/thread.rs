//! Threads, and the ids that tie mails into them.

use sha2::{Digest, Sha256};

use crate::address::Address;

const OWN_PREFIX: &str = "triggerfish.";
const MAX_ID_BYTES: usize = 512;

/// One person's side of a thread. Its name is the conversation's, and so tells the sending
/// instance where an answer goes.
pub struct Thread {
    pub person: Address,
    /// The id of its first mail.
    pub root: String,
}

impl Thread {
    pub fn name(&self) -> String {
        format!("{} {}", self.person, self.root)
    }

    pub fn named(name: &str) -> Option<Thread> {
        let (person, root) = name.split_once(' ').filter(|(_, root)| is_fit_id(root))?;
        Some(Thread { person: Address::parse(person)?, root: root.to_owned() })
    }
}

/// Whether a message id can be written back into a header as it is.
pub fn is_fit_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
}

/// Deterministic for a given `seed`, so that a mailbox can detect a duplicate.
pub fn own_id(seed: &str, own: &Address) -> String {
    format!("{OWN_PREFIX}{}@{}", digest(seed.as_bytes()), own.domain())
}

pub fn is_own_id(id: &str) -> bool {
    id.starts_with(OWN_PREFIX)
}

/// For a mail that has no valid id.
pub fn stand_in_id(raw: &[u8]) -> String {
    format!("{}@unnamed.invalid", digest(raw))
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes).get(..16).unwrap_or_default())
}
