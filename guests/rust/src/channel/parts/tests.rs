use super::*;
use crate::channel::Purpose;

fn message(key: &str) -> Outgoing {
    Outgoing {
        purpose: Purpose::Reply,
        conversation: "chat".to_owned(),
        thread: None,
        in_reply_to: None,
        idempotency_key: key.to_owned(),
        content: "abc".to_owned(),
        attachments: Vec::new(),
        choices: Vec::new(),
        session_id: None,
        session_taint: None,
        extras: Vec::new(),
    }
}

/// The parts that were sent. The message's last part is in upper case.
fn attempt(key: &str, failing: Option<char>) -> String {
    let mut sent = String::new();
    let result = send_parts(&message(key), &['a', 'b', 'c'], |part, place| {
        if Some(*part) == failing {
            return Err(Failure::other("refused"));
        }
        sent.push(if place.is_last { part.to_ascii_uppercase() } else { *part });
        Ok(())
    });
    assert_eq!(result.is_err(), failing.is_some());
    sent
}

#[test]
fn a_retry_resumes_at_the_part_that_failed() {
    assert_eq!(attempt("one", Some('b')), "a");
    assert_eq!(attempt("one", Some('b')), "");
    assert_eq!(attempt("one", Some('c')), "b");
    assert_eq!(attempt("one", None), "C");
}

#[test]
fn messages_that_interleave_keep_their_own_progress() {
    assert_eq!(attempt("one", Some('b')), "a");
    assert_eq!(attempt("two", Some('c')), "ab");
    assert_eq!(attempt("three", None), "abC");
    assert_eq!(attempt("one", None), "bC");
    assert_eq!(attempt("two", None), "C");
}

#[test]
fn only_the_oldest_interrupted_message_is_forgotten() {
    for key in 0..=MAX_INTERRUPTED {
        attempt(&key.to_string(), Some('b'));
    }
    assert_eq!(attempt("0", None), "abC");
    assert_eq!(attempt("1", None), "bC");
}
