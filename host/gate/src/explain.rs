//! Host-generated messages. They name sources and levels, never data.

use std::fmt::Write as _;
use std::time::Duration;

use triggerfish_policy::{Level, Scope, TaintEvent};

use crate::{Refusal, SessionRecord};

pub(crate) fn status(record: &SessionRecord, scope: Scope) -> String {
    let (session, ceiling) = (&record.session, scope.ceiling());
    let mut text = format!("This session is {}. It may rise to {ceiling}.", session.taint().level);
    if session.taint().outside_content {
        text.push_str(
            "\nIt has read outside content, so a call that changes something needs approval, and \
             so does one that sends words to a PUBLIC place.",
        );
    }
    write!(text, "\nSession id: {}", session.id()).ok();
    text
}

pub(crate) fn question(held: &Refusal, id: Option<u32>, wait: Duration) -> String {
    let (subject, grounds, seconds) = (held.subject(), held.grounds(), wait.as_secs());
    match id {
        Some(id) => format!(
            "Approval is needed for {subject}; `triggerfish approval list` shows it.\n{grounds}\n\
             /approve {id} or /deny {id}, within {seconds} seconds."
        ),
        None => format!(
            "Approval is needed for {subject}, which cannot be shown here in full.\n{grounds}\n\
             Read and approve it in the console or with `triggerfish approval list`, within \
             {seconds} seconds. /deny refuses it."
        ),
    }
}

pub(crate) fn withheld(count: usize, level: Level) -> String {
    let what = if count == 1 { "A notification is" } else { &format!("{count} notifications are") };
    format!(
        "{what} waiting, and may not be shown here. Send /notifications where {level} may be, or open the console."
    )
}

pub(crate) fn why(record: &SessionRecord) -> String {
    let describe = |TaintEvent { from, to, reason, source, .. }: &TaintEvent| {
        format!("It went from {from} to {to} when it {reason} {source}.")
    };
    let mut lines = Vec::from_iter(record.session.history().iter().map(describe));
    if lines.is_empty() {
        lines.push("This session is PUBLIC: it has read nothing that would raise it.".to_owned());
    }
    lines.extend(record.last_refusal.iter().map(|refusal| format!("\nLast refusal: {refusal}")));
    lines.join("\n")
}
