//! Host-generated messages. They name sources and levels, never data.

use std::fmt::Write as _;

use triggerfish_policy::{Level, Scope, TaintEvent};

use crate::SessionRecord;

pub(crate) fn status(record: &SessionRecord, scope: Scope) -> String {
    let (session, ceiling) = (&record.session, scope.ceiling());
    let mut text = format!("This session is {}. It may rise to {ceiling}.", session.taint().level);
    if session.taint().outside_content {
        text.push_str(
            "\nIt has read outside content, so a call that changes something, or sends words to a \
             PUBLIC place, needs approval unless your own words account for it.",
        );
    }
    if let Some(last) = record.recent_sides.last() {
        let count = record.side_count;
        let sessions = if count == 1 { "session" } else { "sessions" };
        write!(text, "\nIt has had {count} side {sessions}, and /why has more. {last}").ok();
    }
    if let Some(name) = &record.key.chat {
        write!(text, "\nChat: `{name}`").ok();
    }
    write!(text, "\nSession id: {}", session.id()).ok();
    text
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
    let earlier = record.side_count.saturating_sub(record.recent_sides.len() as u64);
    if earlier > 0 {
        lines.push(format!("`triggerfish session show` lists {earlier} earlier side sessions."));
    }
    lines.extend(record.recent_sides.iter().map(ToString::to_string));
    lines.extend(record.last_refusal.iter().map(|refusal| format!("\nLast refusal: {refusal}")));
    lines.join("\n")
}
