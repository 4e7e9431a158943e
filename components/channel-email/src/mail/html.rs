//! The text of a mail that has only HTML.

use mail_parser::decoders::html::html_to_text;

/// The library's conversion knows nothing of these, and would run their lines together.
const LINE_ENDINGS: [&str; 5] = ["<div", "</div", "</li", "</tr", "<hr"];

/// What is in a `blockquote` comes out behind `>`, as it would be in plain text.
pub fn to_text(html: &str) -> String {
    let (mut text, mut stretch, mut depth) = (String::new(), String::new(), 0_usize);
    let lower = html.to_ascii_lowercase();
    let mut copied = 0;
    for (at, _) in lower.match_indices('<') {
        stretch.push_str(html.get(copied..at).unwrap_or_default());
        copied = at;
        let is_at = |tag: &str| lower.get(at..).is_some_and(|rest| rest.starts_with(tag));
        if is_at("<blockquote") || is_at("</blockquote") {
            append(&mut text, &std::mem::take(&mut stretch), depth > 0);
            depth = if is_at("</") { depth.saturating_sub(1) } else { depth + 1 };
        } else if LINE_ENDINGS.into_iter().any(is_at) {
            stretch.push_str("<br>");
        }
    }
    stretch.push_str(html.get(copied..).unwrap_or_default());
    append(&mut text, &stretch, depth > 0);
    text
}

fn append(text: &mut String, html: &str, is_quoted: bool) {
    let converted = html_to_text(html);
    for line in converted.lines().map(str::trim).filter(|line| !line.is_empty()) {
        text.extend([if is_quoted { "> " } else { "" }, line, "\n"]);
    }
}
