//! Styled text in WhatsApp's markup, which works only at the edges of words, within one line,
//! and has no escapes.

use triggerfish_sdk::channel::text::{Node, Style, Text, quote, spell_out};

const FENCE: &str = "```";
/// Stands in for a backtick that would be taken for markup, and vanish.
const BACKTICK_LOOKALIKE: &str = "\u{2cb}";

pub fn render(text: &Text) -> String {
    render_nodes(&text.nodes(), false)
}

fn render_nodes(nodes: &[Node], is_bold: bool) -> String {
    let mut markup = String::new();
    for (index, node) in nodes.iter().enumerate() {
        let Node::Styled { style, text, children } = node else {
            markup.push_str(&literal(text_of(node)));
            continue;
        };
        let next = nodes.get(index + 1).map(text_of).unwrap_or_default();
        let is_inside_word =
            markup.ends_with(char::is_alphanumeric) || next.starts_with(char::is_alphanumeric);
        let inner = |is_bold| render_nodes(children, is_bold);
        markup.push_str(&match style {
            Style::Link(address) if **text == **address => address.to_string(),
            Style::Link(address) => spell_out(&inner(is_bold), address),
            Style::CodeBlock(_) => {
                format!("{FENCE}\n{}\n{FENCE}", text.replace(FENCE, &BACKTICK_LOOKALIKE.repeat(3)))
            }
            // The quote's marks would become part of the code.
            Style::Quote if children.iter().any(is_code_block) => inner(is_bold),
            Style::Quote => quote(&inner(is_bold)),
            _ if is_inside_word => inner(is_bold),
            Style::Bold | Style::Heading if is_bold => inner(true),
            Style::Bold | Style::Heading => enclose(&inner(true), '*'),
            Style::Italic => enclose(&inner(is_bold), '_'),
            Style::Strikethrough => enclose(&inner(is_bold), '~'),
            Style::Code => enclose(&text.replace('`', BACKTICK_LOOKALIKE), '`'),
        });
    }
    markup
}

/// Sets as code each word that WhatsApp might restyle, such as `*.txt` or `__init__`.
fn literal(text: &str) -> String {
    let text = text.replace('`', BACKTICK_LOOKALIKE);
    let words = text.split_inclusive(char::is_whitespace);
    words
        .map(|word| if has_marker(word.trim_end()) { enclose(word, '`') } else { word.into() })
        .collect()
}

fn has_marker(word: &str) -> bool {
    let is_address = word.starts_with("https://") || word.starts_with("http://");
    let at_edge = |(start, _): (usize, &str)| {
        let (before, after) = (word.get(..start), word.get(start + 1..));
        !(before.is_some_and(|before| before.ends_with(char::is_alphanumeric))
            && after.is_some_and(|after| after.starts_with(char::is_alphanumeric)))
    };
    word.len() > 1 && !is_address && word.match_indices(['*', '_', '~']).any(at_edge)
}

/// Puts `marker` on both sides of each line, inside any space.
fn enclose(text: &str, marker: char) -> String {
    let lines = text.split('\n').map(|line| match line.trim() {
        "" => line.to_owned(),
        words => line.replacen(words, &format!("{marker}{words}{marker}"), 1),
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn text_of<'a>(node: &Node<'a>) -> &'a str {
    let (Node::Text(text) | Node::Styled { text, .. }) = node;
    text
}

fn is_code_block(node: &Node) -> bool {
    matches!(node, Node::Styled { style: Style::CodeBlock(_), .. })
}
