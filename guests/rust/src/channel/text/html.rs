//! Styled text as HTML. Every tag is written here, and all text is escaped.

use super::{Node, Style};

pub fn render(nodes: &[Node]) -> String {
    let mut html = String::new();
    for (index, node) in nodes.iter().enumerate() {
        match node {
            Node::Text(text) => {
                // A block starts and ends its own lines.
                let before = index.checked_sub(1).and_then(|before| nodes.get(before));
                let follows_block = before.is_some_and(is_block);
                let mut text = if follows_block { text.trim_start_matches('\n') } else { text };
                if nodes.get(index + 1).is_some_and(is_block) {
                    text = text.trim_end_matches('\n');
                }
                html.push_str(&escape(text).replace('\n', "<br>\n").replace("  ", "&#160; "));
            }
            Node::Styled { style, text, children } => html.push_str(&styled(style, text, children)),
        }
    }
    html
}

fn styled(style: &Style, text: &str, children: &[Node]) -> String {
    let element = |name: &str| format!("<{name}>{}</{name}>", render(children));
    match style {
        Style::Bold => element("strong"),
        Style::Italic => element("em"),
        Style::Strikethrough => element("del"),
        Style::Heading => element("h3"),
        Style::Quote => element("blockquote"),
        Style::Code => format!("<code>{}</code>", escape(text)),
        Style::CodeBlock(_) => format!("<pre><code>{}</code></pre>", escape(text)),
        Style::Link(address) => format!(
            r#"<a href="{}" target="_blank" rel="noopener noreferrer nofollow">{}</a>"#,
            escape(address),
            render(children)
        ),
    }
}

fn is_block(node: &Node) -> bool {
    matches!(node, Node::Styled { style: Style::Heading | Style::Quote | Style::CodeBlock(_), .. })
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
