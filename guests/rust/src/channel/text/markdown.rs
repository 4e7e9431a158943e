//! Reads Markdown into styled text.

use std::mem::{discriminant, take};
use std::rc::Rc;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use url::Url;

use super::{Style, Text};

/// A link cannot be split, so it must fit in one part on any platform. A longer address becomes
/// text.
const MAX_ADDRESS_BYTES: usize = 1000;
const MAX_LANGUAGE_BYTES: usize = 24;
/// Deeper lists are indented no further, so the text cannot grow faster than its source.
const MAX_INDENT_LEVELS: usize = 6;

const LINE: usize = 1;
const PARAGRAPH: usize = 2;

pub fn read(source: &str) -> Text {
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES;
    let mut reader = Reader::default();
    Parser::new_ext(source, options).for_each(|event| reader.read(event));
    reader.write_marker();
    // Some sources, such as a lone link definition, mean nothing as Markdown.
    if reader.text.content.trim().is_empty() { Text::plain(source) } else { reader.text }
}

#[derive(Default)]
struct Reader {
    text: Text,
    styles: Vec<Style>,
    open: Vec<OpenTag>,
    /// For each open list, the number of its next item if it is numbered.
    lists: Vec<Option<u64>>,
    /// Pending line breaks, written only if more text follows.
    gap: usize,
    /// The marker of a list item that has no text yet.
    marker: String,
    is_in_row: bool,
}

struct OpenTag {
    /// How many styles were active outside this element.
    outer_styles: usize,
    /// The length of the text when this element opened.
    start: usize,
    /// The target of a link or an image.
    address: Option<String>,
}

impl Reader {
    fn read(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            Event::Code(code) => {
                self.styles.push(Style::Code);
                self.write(&code);
                self.styles.pop();
            }
            // In a chat, a single newline is meant as a line break.
            Event::SoftBreak | Event::HardBreak => self.leave_gap(LINE),
            Event::Rule => {
                self.separate_block();
                self.write("———");
                self.separate_block();
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        if is_block(tag.to_end()) {
            self.separate_block();
        }
        let address = match &tag {
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                Some(format!("mailto:{dest_url}"))
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => Some(dest_url.to_string()),
            _ => None,
        };
        let mut first_line = None;
        let style = match tag {
            Tag::Strong | Tag::TableHead => Some(Style::Bold),
            Tag::Emphasis => Some(Style::Italic),
            Tag::Strikethrough => Some(Style::Strikethrough),
            Tag::Heading { .. } => Some(Style::Heading),
            Tag::BlockQuote(_) => Some(Style::Quote),
            Tag::CodeBlock(CodeBlockKind::Indented) => Some(Style::CodeBlock(Rc::default())),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = language(&info);
                first_line = language.is_none().then(|| format!("{info}\n"));
                Some(Style::CodeBlock(language.unwrap_or_default()))
            }
            Tag::Link { .. } | Tag::Image { .. } => address.as_deref().and_then(link),
            Tag::List(first_number) => {
                self.lists.push(first_number);
                None
            }
            Tag::Item => {
                self.start_item();
                None
            }
            Tag::TableCell if self.is_in_row => {
                self.write(" | ");
                None
            }
            _ => None,
        };
        if matches!(style, Some(Style::Heading | Style::Quote | Style::CodeBlock(_)))
            && !self.marker.is_empty()
        {
            self.write_marker();
            self.leave_gap(LINE);
        } else if address.is_some() {
            // Otherwise the marker would become the link's label.
            self.write_marker();
        }
        let (outer_styles, start) = (self.styles.len(), self.text.content.len());
        self.open.push(OpenTag { outer_styles, start, address });
        let is_new = |style: &Style| {
            self.styles.iter().all(|outer| discriminant(outer) != discriminant(style))
        };
        self.styles.extend(style.filter(is_new));
        self.write(&first_line.unwrap_or_default());
    }

    fn end(&mut self, tag: TagEnd) {
        let Some(OpenTag { outer_styles, start, address }) = self.open.pop() else { return };
        if let Some(address) = address.filter(|address| !address.is_empty()) {
            let label = self.text.content_in(start..self.text.content.len()).trim_start();
            let is_linked = self.styles.len() > outer_styles;
            if label.is_empty() {
                self.write(&address);
            } else if !is_linked && !label.ends_with(&address) {
                self.write(&format!(" ({address})"));
            }
        }
        self.styles.truncate(outer_styles);
        match tag {
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item => self.write_marker(),
            TagEnd::TableCell => self.is_in_row = true,
            TagEnd::TableHead | TagEnd::TableRow => {
                self.is_in_row = false;
                self.leave_gap(LINE);
            }
            _ => {}
        }
        if is_block(tag) {
            self.separate_block();
        }
    }

    fn start_item(&mut self) {
        self.write_marker();
        self.leave_gap(LINE);
        let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT_LEVELS));
        self.marker = match self.lists.last_mut() {
            Some(Some(number)) => {
                let marker = format!("{indent}{number}. ");
                *number += 1;
                marker
            }
            _ => format!("{indent}• "),
        };
    }

    fn separate_block(&mut self) {
        self.leave_gap(if self.lists.is_empty() { PARAGRAPH } else { LINE });
    }

    fn leave_gap(&mut self, line_breaks: usize) {
        self.gap = self.gap.max(line_breaks);
    }

    /// Holds back line breaks at the end, so that no block ends with one.
    fn write(&mut self, content: &str) {
        let line = content.trim_end_matches('\n');
        if !line.is_empty() {
            self.write_marker();
            self.write_gap();
            self.text.push(line, &self.styles);
        }
        self.gap += content.len() - line.len();
    }

    fn write_marker(&mut self) {
        if !self.marker.is_empty() {
            self.write_gap();
            let is_quoted = self.styles.first() == Some(&Style::Quote);
            self.text.push(&take(&mut self.marker), is_quoted.then_some(Style::Quote).as_slice());
        }
    }

    /// A gap gets only the styles that were active throughout it.
    fn write_gap(&mut self) {
        let (gap, written) = (take(&mut self.gap), self.text.content.len());
        if gap > 0 && written > 0 {
            let first_unwritten = self.open.partition_point(|tag| tag.start < written);
            let kept = self.open.get(first_unwritten).map(|tag| tag.outer_styles);
            let styles = self.styles.iter().take(kept.unwrap_or(usize::MAX));
            let styles: Vec<_> = styles.filter(|style| **style != Style::Code).cloned().collect();
            self.text.push(&"\n".repeat(gap), &styles);
        }
    }
}

fn is_block(tag: TagEnd) -> bool {
    matches!(
        tag,
        TagEnd::Paragraph
            | TagEnd::Heading(_)
            | TagEnd::BlockQuote(_)
            | TagEnd::CodeBlock
            | TagEnd::HtmlBlock
            | TagEnd::List(_)
            | TagEnd::Table
    )
}

/// None if the text after a code fence is not a language name, and so must be content.
fn language(info: &str) -> Option<Rc<str>> {
    let name = info.split([' ', ',']).next()?;
    let is_tame = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+#-_".contains(&byte));
    (is_tame && name.len() <= MAX_LANGUAGE_BYTES).then(|| name.into())
}

fn link(address: &str) -> Option<Style> {
    let is_delimiter = |character: char| {
        character.is_whitespace() || character.is_control() || "<>\"`|\\".contains(character)
    };
    let is_fit = address.len() <= MAX_ADDRESS_BYTES
        && ["http://", "https://", "mailto:"].iter().any(|scheme| address.starts_with(scheme))
        && !address.contains(is_delimiter)
        && Url::parse(address).is_ok();
    is_fit.then(|| Style::Link(address.into()))
}
