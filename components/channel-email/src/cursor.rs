//! How far the mailbox has been read. The host stores it together with the messages.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::{Incoming, deliver};

use crate::account::Account;
use crate::imap::Mailbox;

/// Anyone can send a mail, so one that crashes the parser must not hold up those behind it.
const MAX_ATTEMPTS: u8 = 2;
/// A mail that cannot be fetched must not block others either. It gets this many immediate
/// attempts, to preserve order.
const FETCHES_IN_ORDER: u8 = 2;
/// The total number of attempts, with a backoff that doubles from a minute: about six days.
const MAX_FETCHES: u8 = 15;

#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    /// The login, the folder and its UIDVALIDITY.
    mailbox: String,
    next_uid: u32,
    /// How many attempts to parse the next mail have started and not finished.
    attempts: u8,
    #[serde(default)]
    unfetched: Vec<Unfetched>,
}

/// A mail that could not be fetched.
#[derive(Clone, Serialize, Deserialize)]
struct Unfetched {
    uid: u32,
    failures: u8,
    /// In seconds since 1970.
    last_failure: u64,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Cursor {
    /// If the mailbox is not the saved one, starts at its end, so that old mail is never acted on.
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
        let cursor =
            Cursor { mailbox, next_uid: found.next_uid, attempts: 0, unfetched: Vec::new() };
        cursor.save(&[]).map(|()| cursor)
    }

    pub fn next_uid(&self) -> u32 {
        self.next_uid
    }

    /// The skipped mails that are due for a retry.
    pub fn due_again(&self) -> Vec<u32> {
        let is_due = |mail: &&Unfetched| {
            let wait = 60 << mail.failures.saturating_sub(FETCHES_IN_ORDER);
            mail.uid < self.next_uid && now().abs_diff(mail.last_failure) >= wait
        };
        self.unfetched.iter().filter(is_due).map(|mail| mail.uid).collect()
    }

    /// Records that a mail could not be fetched, and skips it if that keeps happening.
    pub fn postpone(&mut self, uid: u32) -> Result<(), Failure> {
        let earlier = self.unfetched.extract_if(.., |mail| mail.uid == uid).next();
        let failures = earlier.map_or(1, |mail| mail.failures + 1);
        if failures < MAX_FETCHES {
            self.unfetched.push(Unfetched { uid, failures, last_failure: now() });
        }
        if failures >= FETCHES_IN_ORDER {
            self.next_uid = self.next_uid.max(uid.saturating_add(1));
        }
        self.save(&[])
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
        let mut past =
            Cursor { next_uid: self.next_uid.max(uid.saturating_add(1)), ..self.clone() };
        past.unfetched.retain(|mail| mail.uid != uid);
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
