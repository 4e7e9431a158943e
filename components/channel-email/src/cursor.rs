//! How far the mailbox has been read. The host stores it together with the messages.

use serde::{Deserialize, Serialize};
use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::{Incoming, deliver};

use crate::account::Account;
use crate::imap::Mailbox;

/// Anyone can send a mail, so one that crashes the parser must not hold up those behind it.
const MAX_ATTEMPTS: u8 = 2;

#[derive(Serialize, Deserialize)]
pub struct Cursor {
    /// The login, the folder and its UIDVALIDITY.
    mailbox: String,
    next_uid: u32,
    /// How often parsing the next mail has begun and not ended.
    attempts: u8,
}

impl Cursor {
    /// Where the mailbox is not the saved one, it starts at the end: old mail is never acted on.
    pub fn resume(
        saved: Option<&str>,
        account: &Account,
        found: &Mailbox,
    ) -> Result<Cursor, Failure> {
        let mailbox = format!("{} {} {}", account.username(), account.mailbox, found.uid_validity);
        match saved.and_then(|saved| serde_json::from_str::<Cursor>(saved).ok()) {
            Some(cursor) if cursor.mailbox == mailbox => return Ok(cursor),
            Some(_) => eprintln!("the mailbox has changed, so only mail from now on is read"),
            None => {}
        }
        let cursor = Cursor { mailbox, next_uid: found.next_uid, attempts: 0 };
        cursor.save(&[]).map(|()| cursor)
    }

    pub fn next_uid(&self) -> u32 {
        self.next_uid
    }

    /// Moves past a mail, and delivers the message that `parse` makes of it, if any.
    pub fn consume(
        &mut self,
        uid: u32,
        parse: impl FnOnce() -> Option<Incoming>,
    ) -> Result<(), Failure> {
        let message = if self.attempts < MAX_ATTEMPTS {
            self.attempts += 1;
            self.save(&[])?;
            parse()
        } else {
            eprintln!("skipped mail {uid}, which crashes the parser");
            None
        };
        self.attempts = 0;
        let past =
            Cursor { mailbox: self.mailbox.clone(), next_uid: uid.saturating_add(1), ..*self };
        match past.save(message.as_slice()) {
            Ok(()) => *self = past,
            // The mail was not at fault, so this attempt does not count.
            Err(failure) => return self.save(&[]).and(Err(failure)),
        }
        Ok(())
    }

    fn save(&self, messages: &[Incoming]) -> Result<(), Failure> {
        deliver(messages, Some(&serde_json::to_string(self).map_err(Failure::other)?))
    }
}
