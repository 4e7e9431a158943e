//! Separates what the sender wrote from what they quoted. Mail clients follow no standard here, so
//! anything that looks like a quotation and is not clearly the thread's own history is kept and
//! flagged.

use crate::address::Address;

/// The line above a signature.
const SIGNATURE: &str = "-- ";
/// How a forwarded mail's subject begins, in the commonest languages.
const FORWARD_PREFIXES: [&str; 11] =
    ["fwd", "fw", "wg", "tr", "rv", "enc", "i", "vs", "doorst", "转发", "転送"];
const FORWARD_BANNERS: [&str; 2] = ["forwarded message", "begin forwarded message:"];

pub struct Words {
    pub text: String,
    pub is_forward: bool,
    pub has_quotes: bool,
}

/// `answered` is the agent's address if the mail replies to it: the session then has the history.
pub fn sift(subject: &str, body: &str, answered: Option<&Address>) -> Words {
    let lines: Vec<_> =
        body.lines().map(|line| if line == SIGNATURE { line } else { line.trim_end() }).collect();
    let is_forward = has_forward_prefix(subject) || lines.iter().any(|line| is_banner(line));
    let kept = match answered {
        Some(agent) if !is_forward => without_history(&lines, agent),
        _ => &lines,
    };
    let has_quotes = kept.iter().any(|line| is_quoted(line)) || copied_mail(kept).is_some();
    Words { text: kept.join("\n").trim().to_owned(), is_forward, has_quotes }
}

fn without_history<'a>(lines: &'a [&'a str], agent: &Address) -> &'a [&'a str] {
    let lines = before(lines, lines.iter().rposition(|line| *line == SIGNATURE));
    let is_from_agent = |start: &usize| {
        lines.get(*start).is_some_and(|from| from.to_lowercase().contains(agent.as_str()))
    };
    if let Some(start) = copied_mail(lines).filter(is_from_agent) {
        return trim_end(before(lines, Some(start)), |line| line.is_empty() || is_rule(line));
    }
    if !trim_end(lines, str::is_empty).last().is_some_and(|line| is_quoted(line)) {
        return lines;
    }
    let unquoted = trim_end(lines, |line| line.is_empty() || is_quoted(line));
    match attribution(unquoted) {
        Some(start) => before(lines, Some(start)),
        // Apple Mail puts it inside the quotation.
        None if has_quoted_attribution(lines, unquoted.len()) => unquoted,
        None => lines,
    }
}

/// Where a closing "On Monday at 9:00, Ann wrote:" starts. It may be wrapped once.
fn attribution(lines: &[&str]) -> Option<usize> {
    match lines {
        [rest @ .., last] if is_attribution(last) => Some(rest.len()),
        [rest @ .., first, last] if is_attribution(&format!("{first} {last}")) => Some(rest.len()),
        _ => None,
    }
}

fn has_quoted_attribution(lines: &[&str], from: usize) -> bool {
    lines.iter().skip(from).find(|line| !line.is_empty()).is_some_and(|line| is_attribution(line))
}

/// In any language, it has a time of day and ends with a colon.
fn is_attribution(line: &str) -> bool {
    let is_time =
        |bytes: &[u8]| matches!(bytes, [b'0'..=b'9', b':' | b'.', b'0'..=b'5', b'0'..=b'9']);
    line.ends_with([':', '：']) && line.as_bytes().windows(4).any(is_time)
}

/// Where a mail is copied in Outlook's way: unmarked, under lines like `From:`, `Sent:` and `To:`.
fn copied_mail(lines: &[&str]) -> Option<usize> {
    let is_field = |line: &&str| {
        let name =
            line.split_once([':', '：']).map_or("", |(name, _)| name.trim_matches(['*', ' ']));
        (1..=12).contains(&name.chars().count()) && name.chars().all(char::is_alphabetic)
    };
    lines.windows(4).position(|block| {
        block.iter().all(is_field) && block.first().is_some_and(|from| from.contains('@'))
    })
}

fn has_forward_prefix(subject: &str) -> bool {
    let prefix = subject.split_once([':', '：']).map_or("", |(prefix, _)| prefix);
    FORWARD_PREFIXES.contains(&prefix.trim_matches(['[', ' ']).to_lowercase().as_str())
}

fn is_banner(line: &str) -> bool {
    FORWARD_BANNERS.iter().any(|banner| line.trim_matches(['-', ' ']).eq_ignore_ascii_case(banner))
}

fn is_rule(line: &str) -> bool {
    line.starts_with("-----") || line.starts_with("_____")
}

fn is_quoted(line: &str) -> bool {
    line.trim_start().starts_with('>')
}

fn before<'a>(lines: &'a [&'a str], end: Option<usize>) -> &'a [&'a str] {
    end.and_then(|end| lines.get(..end)).unwrap_or(lines)
}

fn trim_end<'a>(lines: &'a [&'a str], is_dropped: impl Fn(&str) -> bool) -> &'a [&'a str] {
    before(lines, Some(lines.iter().rposition(|line| !is_dropped(line)).map_or(0, |last| last + 1)))
}
