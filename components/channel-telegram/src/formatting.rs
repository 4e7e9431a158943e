//! Styled text as plain text and entities. Telegram parses no markup, so none can be injected.

use serde::Serialize;
use triggerfish_sdk::channel::text::{Node, Style, Text, utf16_units};

const MAX_UNITS: usize = 4096;
/// Telegram ignores any more, which would lose the addresses of links.
const MAX_ENTITIES: usize = 100;
const WORD_JOINER: &str = "\u{2060}";

#[derive(Default)]
pub struct Formatted {
    pub text: String,
    pub entities: Vec<Entity>,
    /// The length of `text`.
    units: usize,
}

/// It is measured in UTF-16 units.
#[derive(Serialize)]
pub struct Entity {
    #[serde(flatten)]
    kind: Kind,
    offset: usize,
    length: usize,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    Bold,
    Italic,
    Strikethrough,
    Blockquote,
    Code,
    Pre {
        #[serde(skip_serializing_if = "String::is_empty")]
        language: String,
    },
    TextLink {
        url: String,
    },
}

/// Parts that each fit in a message, whether it goes styled or plain.
pub fn split(text: &Text) -> Vec<Text> {
    text.split(MAX_UNITS, |part| match Formatted::styled(part) {
        styled if styled.entities.len() > MAX_ENTITIES => usize::MAX,
        styled => styled.units.max(Formatted::plain(part).units),
    })
}

impl Formatted {
    pub fn styled(text: &Text) -> Formatted {
        let mut formatted = Formatted::default();
        formatted.write_nodes(&text.nodes(), &[], false);
        formatted
    }

    pub fn plain(text: &Text) -> Formatted {
        let mut formatted = Formatted::default();
        formatted.write_prose(&text.to_plain());
        formatted
    }

    /// Code may be in neither emphasis nor a link. So emphasis is put on the prose within it,
    /// and code in a link is prose.
    fn write_nodes(&mut self, nodes: &[Node], emphasis: &[Kind], is_in_link: bool) {
        for node in nodes {
            let start = self.units;
            match node {
                Node::Text(text) => {
                    self.write_prose(text);
                    emphasis.iter().for_each(|kind| self.mark(kind.clone(), start));
                }
                Node::Styled { style, text, children } => match Kind::from(*style) {
                    kind @ (Kind::Bold | Kind::Italic | Kind::Strikethrough) => {
                        let others = emphasis.iter().filter(|outer| **outer != kind).cloned();
                        let emphasis: Vec<_> = others.chain([kind.clone()]).collect();
                        self.write_nodes(children, &emphasis, is_in_link);
                    }
                    Kind::Code if is_in_link => self.write_nodes(children, emphasis, true),
                    kind @ (Kind::Code | Kind::Pre { .. }) => {
                        self.write(text);
                        self.mark(kind, start);
                    }
                    kind @ (Kind::Blockquote | Kind::TextLink { .. }) => {
                        self.write_nodes(children, emphasis, kind != Kind::Blockquote);
                        self.mark(kind, start);
                    }
                },
            }
        }
    }

    /// Outside code, Telegram takes any `@name` for a mention. An invisible joiner stops that.
    fn write_prose(&mut self, prose: &str) {
        for word in prose.split_inclusive(char::is_whitespace) {
            let is_address = is_plain_address(word);
            for piece in word.split_inclusive('@') {
                self.write(piece);
                let Some(before) = piece.strip_suffix('@') else { continue };
                let is_in_address = before.ends_with(|last: char| {
                    last.is_ascii_alphanumeric() || (is_address && last == '/')
                });
                if !is_in_address {
                    self.write(WORD_JOINER);
                }
            }
        }
    }

    fn write(&mut self, text: &str) {
        self.text.push_str(text);
        self.units += utf16_units(text);
    }

    fn mark(&mut self, kind: Kind, offset: usize) {
        self.entities.push(Entity { kind, offset, length: self.units - offset });
    }
}

/// Whether Telegram is sure to read `word` as one web address, as far as its last `@`.
fn is_plain_address(word: &str) -> bool {
    let is_made_of = |text: &str, marks: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let start = word.rsplit_once('@').unwrap_or_default().0.trim_start_matches('(');
    let rest = start.strip_prefix("https://").or(start.strip_prefix("http://")).unwrap_or_default();
    let host = rest.split_once('/').unwrap_or_default().0;
    let suffix = host.rsplit_once('.').unwrap_or_default().1;
    is_made_of(rest, "/.-_@")
        && host.split('.').all(|label| is_made_of(label, "-"))
        && suffix.len() > 1
        && suffix.chars().all(|c| c.is_ascii_alphabetic())
}

impl From<&Style> for Kind {
    fn from(style: &Style) -> Kind {
        match style {
            Style::Bold | Style::Heading => Kind::Bold,
            Style::Italic => Kind::Italic,
            Style::Strikethrough => Kind::Strikethrough,
            Style::Quote => Kind::Blockquote,
            Style::Code => Kind::Code,
            Style::CodeBlock(language) => Kind::Pre { language: language.to_string() },
            Style::Link(address) => Kind::TextLink { url: address.to_string() },
        }
    }
}
