//! Styled text in Discord's dialect of Markdown.

use linkify::{LinkFinder, LinkKind};
use triggerfish_sdk::channel::text::{Node, Style, Text, quote, spell_out};

pub fn render(text: &Text) -> String {
    render_nodes(&text.nodes())
}

fn render_nodes(nodes: &[Node]) -> String {
    let pieces = nodes.iter().map(|node| match node {
        Node::Text(text) => literal(text),
        Node::Styled { style, text, children } => styled(style, text, children),
    });
    pieces.collect()
}

fn styled(style: &Style, text: &str, children: &[Node]) -> String {
    let between = |mark: &str| format!("{mark}{}{mark}", render_nodes(children));
    match style {
        Style::Bold => between("**"),
        Style::Italic => between("*"),
        Style::Strikethrough => between("~~"),
        Style::Heading => format!("### {}", render_nodes(children)),
        Style::Quote => quote(&render_nodes(children)),
        Style::Code if !text.contains('`') => format!("`{text}`"),
        Style::Code if !text.contains("``") => format!("`` {text} ``"),
        Style::CodeBlock(language) if !text.contains("```") => {
            format!("```{language}\n{text}\n```")
        }
        // Nothing can be escaped inside code, so this loses its style to keep its characters.
        Style::Code | Style::CodeBlock(_) => literal(text),
        Style::Link(address) if can_hide(address, text) => {
            format!("[{}](<{address}>)", render_nodes(children))
        }
        Style::Link(address) => literal(&spell_out(text, address)),
    }
}

/// Discord masks only a web address, and only behind a one-line label that is not itself an
/// address. A parenthesis could end the address early.
fn can_hide(address: &str, label: &str) -> bool {
    let is_fit_label = !label.contains("://") && !label.contains('\n');
    is_fit_label && is_web(address) && !address.contains(['(', ')'])
}

/// A backslash would become part of an address, so addresses go between `<` and `>` instead.
fn literal(text: &str) -> String {
    let mut finder = LinkFinder::new();
    let pieces = finder.kinds(&[LinkKind::Url]).spans(text).map(|span| match span.as_str() {
        address if span.kind().is_some() && is_web(address) => format!("<{address}>"),
        words => escape(words),
    });
    pieces.collect()
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut starts_line = true;
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let is_markup = match character {
            '\\' | '*' | '_' | '~' | '`' | '|' | '[' | ']' | '<' | '@' => true,
            '>' | '#' | '-' => starts_line,
            // It could start an emoji's name, as in `a:b:c`.
            ':' => characters.peek().is_some_and(|next| !next.is_whitespace()),
            _ => false,
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(character);
        starts_line = character == '\n' || (starts_line && character.is_whitespace());
    }
    escaped
}

fn is_web(address: &str) -> bool {
    address.starts_with("https://") || address.starts_with("http://")
}
