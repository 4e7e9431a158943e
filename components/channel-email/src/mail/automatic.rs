//! Detects automated mail (RFC 3834). Answering it could start a loop.

use mail_parser::Message;

use super::raw_headers;
use crate::address::Address;

const TELLTALE_HEADERS: [&str; 6] = [
    "List-Id",
    "List-Post",
    "List-Unsubscribe",
    "X-Autoreply",
    "X-Autorespond",
    "X-Failed-Recipients",
];
const PROGRAMS: [&str; 5] = ["mailer-daemon", "noreply", "no-reply", "donotreply", "do-not-reply"];

pub fn is_automatic(mail: &Message, author: &Address) -> bool {
    let says = |name, is_telling: fn(&str) -> bool| {
        raw_headers(mail, name).any(|value| value.split([';', ' ']).next().is_some_and(is_telling))
    };
    TELLTALE_HEADERS.into_iter().any(|name| says(name, |_| true))
        || says("Auto-Submitted", |value| value != "no")
        || says("Precedence", |value| matches!(value, "bulk" | "list" | "junk" | "auto_reply"))
        || says("Return-Path", |value| value == "<>")
        || says("Content-Type", |value| value == "multipart/report")
        || PROGRAMS.contains(&author.local_part())
}
