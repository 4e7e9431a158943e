//! Markdown as a tree of plain elements, so that the page never parses a model's text as HTML.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use url::Url;

/// Deeper nesting is flattened to its text.
const DEPTH: usize = 32;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Node {
    Text(String),
    Element(Element),
}

#[derive(Serialize)]
pub(super) struct Element {
    tag: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<Url>,
    children: Vec<Node>,
}

pub(super) fn tree(text: &str) -> Vec<Node> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    children(&mut Parser::new_ext(text, options), 0, "td")
}

/// Reads up to the end of the element that has begun. `cell` is the tag of a table's cells there.
fn children(events: &mut Parser<'_>, depth: usize, cell: &'static str) -> Vec<Node> {
    let plain = |tag, children| Node::Element(Element { tag, href: None, children });
    let (mut nodes, mut flattened) = (Vec::new(), 0_usize);
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth == DEPTH => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::End(_) => break,
            Event::Start(tag) => {
                let inner_cell = if tag.to_end() == TagEnd::TableHead { "th" } else { cell };
                let inner = children(events, depth + 1, inner_cell);
                nodes.push(match tag {
                    // An image is only linked to, since fetching it would send its address.
                    Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                        link(&dest_url, inner)
                    }
                    Tag::CodeBlock(_) => plain("pre", vec![plain("code", inner)]),
                    Tag::TableHead => plain("thead", vec![plain("tr", inner)]),
                    Tag::TableCell => plain(cell, inner),
                    other => plain(name(&other), inner),
                });
            }
            Event::Code(code) => nodes.push(plain("code", vec![Node::Text(code.into_string())])),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                nodes.push(Node::Text(text.into_string()))
            }
            Event::SoftBreak | Event::HardBreak => nodes.push(plain("br", Vec::new())),
            Event::Rule => nodes.push(plain("hr", Vec::new())),
            _ => {}
        }
    }
    nodes
}

fn link(url: &str, children: Vec<Node>) -> Node {
    let href =
        Url::parse(url).ok().filter(|url| matches!(url.scheme(), "https" | "http" | "mailto"));
    Node::Element(Element { tag: if href.is_some() { "a" } else { "span" }, href, children })
}

fn name(tag: &Tag<'_>) -> &'static str {
    match tag {
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { level: HeadingLevel::H1, .. } => "h1",
        Tag::Heading { level: HeadingLevel::H2, .. } => "h2",
        Tag::Heading { level: HeadingLevel::H3, .. } => "h3",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Table(_) => "table",
        Tag::TableRow => "tr",
        _ => "span",
    }
}
