//! Failures, each with its fix.

use std::fmt::Display;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;
use triggerfish_sdk::{Failure, FailureKind};

pub fn misconfigured(message: impl ToString) -> Failure {
    Failure::new(FailureKind::Misconfigured, message)
}

pub fn unencodable(error: impl Display) -> Failure {
    Failure::other(format!("could not put the request in PostgreSQL's format: {error}"))
}

pub fn garbled(error: impl Display) -> Failure {
    misconfigured(format!(
        "the server did not send a PostgreSQL response ({error}). Check the host and port in `url`"
    ))
}

pub fn unreachable(failure: Failure) -> Failure {
    let message =
        format!("lost PostgreSQL: {}. Check that it is running and reachable", failure.message);
    Failure { message, ..failure }
}

/// The server's message, with a fix chosen by its SQLSTATE.
pub fn reported(error: &ErrorResponseBody) -> Failure {
    use FailureKind::{Exhausted, Misconfigured, Other, Unauthorized, Unavailable};

    let field = |tag| {
        let found = error.fields().find(|field| Ok(field.type_() == tag)).ok().flatten();
        found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
    };
    let code: String = field(b'C').unwrap_or_default();
    let (kind, fix) = match code.as_bytes() {
        b"28P01" => (Unauthorized, "Check `password`, and the user in `url`"),
        [b'2', b'8', ..] => {
            (Unauthorized, "Check the user and `sslmode` in `url`, and pg_hba.conf")
        }
        b"3D000" => (Misconfigured, "Create the database, or correct its name in `url`"),
        b"42501" | b"3F000" => (Unauthorized, "Let the user create, read and write the table"),
        b"25006" => (Unavailable, "Point `url` at the primary server"),
        b"53100" => (Exhausted, "Free some space on the server"),
        [b'0', b'8', ..] | [b'4', b'0', ..] | [b'5', b'3' | b'5' | b'7', ..] => {
            (Unavailable, "Try again once the server is ready")
        }
        _ => (Other, "The server's log may say more"),
    };
    let message = field(b'M').unwrap_or_default();
    Failure::new(kind, format!("PostgreSQL said: {message} ({code}). {fix}"))
}
