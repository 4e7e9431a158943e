//! From HTML to text, with headings, lists, code and links marked as in Markdown.
//!
//! It follows the tokens and builds no tree. HTML's tree construction takes time that grows with
//! the square of a page's depth, and the page's author chooses that.

use url::Url;

use super::tokens::{Tag, Token, tokens};

/// The most that is read of a page, and the most text that is made of it.
pub const PAGE_BYTES: usize = 4 << 20;
pub const URL_BYTES: usize = 2048;

#[derive(Default)]
pub struct Document {
    pub title: String,
    pub text: String,
    pub is_cut: bool,
}

/// Links are resolved against `base`, and left out if there is none.
pub fn read(html: &str, base: Option<Url>) -> Document {
    let mut reader = Reader { base: base.filter(is_followable), ..Reader::default() };
    for token in tokens(html.as_bytes()) {
        // Resolved links can make the text far longer than the page.
        if reader.document.text.len() > PAGE_BYTES {
            reader.document.is_cut = true;
            break;
        }
        match token {
            Token::Start(tag) => reader.open(&tag),
            Token::End(name) => reader.close(&name),
            Token::Text(text) => reader.text(&text),
        }
    }
    reader.end_link();
    reader.document
}

/// What comes between two pieces of text. Where several are asked for, the widest wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

impl Gap {
    fn around(element: &str) -> Gap {
        match element {
            "article" | "aside" | "blockquote" | "dl" | "figure" | "footer" | "form" | "h1"
            | "h2" | "h3" | "h4" | "h5" | "h6" | "header" | "hr" | "main" | "nav" | "p"
            | "section" | "table" => Gap::Paragraph,
            "address" | "br" | "caption" | "dd" | "details" | "div" | "dt" | "fieldset"
            | "figcaption" | "legend" | "li" | "ol" | "pre" | "summary" | "tr" | "ul" => Gap::Line,
            "button" | "img" | "label" | "option" | "td" | "textarea" | "th" => Gap::Space,
            _ => Gap::None,
        }
    }

    fn text(self) -> &'static str {
        match self {
            Gap::None => "",
            Gap::Space => " ",
            Gap::Line => "\n",
            Gap::Paragraph => "\n\n",
        }
    }
}

/// Gaps and marks wait for the text that they come before, so empty elements leave no trace.
#[derive(Default)]
struct Reader {
    document: Document,
    base: Option<Url>,
    gap: Gap,
    /// What starts the next text, such as a heading's `#`.
    mark: &'static str,
    link: Option<Link>,
    /// The element whose content is skipped, and how many elements of that name are open.
    unseen: Option<(String, usize)>,
    is_preformatted: bool,
}

struct Link {
    target: Url,
    has_text: bool,
}

impl Reader {
    fn open(&mut self, tag: &Tag) {
        let name = tag.name.as_str();
        if let Some((unseen, depth)) = &mut self.unseen {
            *depth += usize::from(unseen == name && !tag.is_self_closing);
            return;
        }
        self.widen(Gap::around(name));
        match name {
            "svg" if tag.is_self_closing => {}
            "iframe" | "noembed" | "noscript" | "script" | "style" | "svg" | "template"
            | "title" => self.unseen = Some((name.to_owned(), 1)),
            "a" => {
                self.end_link();
                self.link = self.target(tag).map(|target| Link { target, has_text: false });
            }
            "base" => self.base = self.target(tag).or(self.base.take()),
            "img" => self.text(tag.attribute("alt").unwrap_or_default()),
            "pre" if !self.is_preformatted => {
                self.write("```\n");
                self.is_preformatted = true;
            }
            // An empty cell keeps its bar, so that the columns stay in line.
            "td" | "th" => {
                self.write("|");
                self.widen(Gap::Space);
            }
            _ => self.mark = mark_of(name).unwrap_or(self.mark),
        }
    }

    fn close(&mut self, name: &str) {
        if let Some((unseen, depth)) = &mut self.unseen {
            *depth -= usize::from(unseen == name);
            self.unseen.take_if(|(_, depth)| *depth == 0);
            return;
        }
        self.widen(Gap::around(name));
        match name {
            "a" => self.end_link(),
            "pre" if self.is_preformatted => {
                self.write("```");
                self.widen(Gap::Line);
                self.is_preformatted = false;
            }
            _ if mark_of(name).is_some() => self.mark = "",
            _ => {}
        }
    }

    fn text(&mut self, text: &str) {
        match &self.unseen {
            Some((name, _)) if name == "title" && self.document.title.is_empty() => {
                self.document.title = text.split_whitespace().collect::<Vec<_>>().join(" ");
            }
            Some(_) => {}
            None if self.is_preformatted => self.write(text),
            None => {
                for (index, word) in text.split(char::is_whitespace).enumerate() {
                    if index > 0 {
                        self.widen(Gap::Space);
                    }
                    self.write(word);
                }
            }
        }
    }

    fn write(&mut self, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let (text, gap) = (&mut self.document.text, std::mem::take(&mut self.gap));
        if !text.is_empty() && !text.ends_with('\n') {
            text.push_str(gap.text());
        }
        text.push_str(std::mem::take(&mut self.mark));
        if let Some(link) = self.link.as_mut().filter(|link| !link.has_text) {
            link.has_text = true;
            text.push('[');
        }
        text.push_str(piece);
    }

    fn widen(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    fn end_link(&mut self) {
        if let Some(Link { target, has_text: true }) = self.link.take() {
            self.document.text.extend(["](", target.as_str(), ")"]);
        }
    }

    /// Where a tag leads, unless that is within this page. Code is left free of links.
    fn target(&self, tag: &Tag) -> Option<Url> {
        let href = tag.attribute("href")?;
        if href.starts_with('#') || href.len() > URL_BYTES || self.is_preformatted {
            return None;
        }
        self.base.as_ref()?.join(href).ok().filter(is_followable)
    }
}

fn mark_of(element: &str) -> Option<&'static str> {
    match element {
        "h1" => Some("# "),
        "h2" => Some("## "),
        "h3" => Some("### "),
        "h4" | "h5" | "h6" => Some("#### "),
        "li" => Some("- "),
        _ => None,
    }
}

fn is_followable(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https" | "mailto") && url.as_str().len() <= URL_BYTES
}
