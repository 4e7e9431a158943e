//! Checks the invariants of these types against random text and Markdown.

use std::mem::discriminant;

use proptest::prelude::*;
use proptest::sample::select;
use unicode_segmentation::UnicodeSegmentation;

use super::*;

const GRAPHEMES: &[&str] = &["a", " ", "\n", "\r\n", "e\u{301}", "👩‍👩‍👧‍👦", "🇳🇿", "👍🏽", "한", "。"];
/// Separated by `¦`. Each `Ж` stands for a word that must survive rendering.
const MARKDOWN: &str = "Ж¦Ж ¦🐠¦*¦**¦~~¦`¦\n¦\n\n¦\n```\n¦\n> ¦\n- ¦\n1. ¦\n# ¦    ¦<img src=x>¦&¦\"¦\\¦\
                        [Ж](https://a.example)¦![Ж](data:x)¦[Ж](javascript:x)¦[¦](http://b.example/&quot;)¦\
                        <me@a.example>";

fn made_of(pieces: Vec<&'static str>) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..80).prop_map(|pieces| pieces.concat())
}

fn markdown() -> impl Strategy<Value = String> {
    made_of(MARKDOWN.split('¦').collect())
}

/// Each character but whitespace, with the styles that it is shown in.
fn shown(nodes: &[Node], outer: &[Style]) -> Vec<(char, Vec<Style>)> {
    let characters = nodes.iter().flat_map(|node| match node {
        Node::Text(text) => {
            text.chars().filter(|c| !c.is_whitespace()).map(|c| (c, outer.to_vec())).collect()
        }
        Node::Styled { style, children, .. } => {
            shown(children, &[outer, &[(*style).clone()]].concat())
        }
    });
    characters.collect()
}

/// The words of `html`, whose tags must be known, balanced, and lead only to the web or to mail.
fn words_of(html: &str) -> String {
    let mut pieces = html.split('<');
    let (mut words, mut open) = (pieces.next().unwrap().to_owned(), Vec::new());
    for (tag, text) in pieces.map(|piece| piece.split_once('>').unwrap()) {
        match tag.split('"').collect::<Vec<_>>()[..] {
            ["br"] => {}
            ["strong" | "em" | "del" | "h3" | "blockquote" | "code" | "pre"] => open.push(tag),
            ["a href=", address, " target=", _, " rel=", _, ""] => {
                assert!(address.starts_with("http") || address.starts_with("mailto:"), "{tag}");
                open.push("a");
            }
            _ => assert_eq!(tag.strip_prefix('/'), Some(open.pop().unwrap()), "{html}"),
        }
        words.push_str(text);
    }
    assert_eq!(open, [""; 0], "{html}");
    let entities = [("&#160;", ""), ("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&amp;", "&")];
    let words = entities.iter().fold(words, |words, (entity, meant)| words.replace(entity, meant));
    words.split_whitespace().collect()
}

proptest! {
    #[test]
    fn text_is_cut_only_between_graphemes(
        source in made_of(GRAPHEMES.into()),
        limit in 11..60_usize,
    ) {
        let graphemes = |text: &str| -> Vec<String> {
            text.graphemes(true)
                .filter(|found| !found.trim().is_empty())
                .map(str::to_owned)
                .collect()
        };
        let parts = Text::plain(&source).split(limit, |part| utf16_units(part.as_str()));
        prop_assert!(parts.iter().all(|part| (1..=limit).contains(&utf16_units(part.as_str()))));
        let kept: Vec<_> = parts.iter().flat_map(|part| graphemes(part.as_str())).collect();
        prop_assert_eq!(kept, graphemes(&source));
    }

    #[test]
    fn markdown_loses_no_word_and_nests_no_style_in_its_own_kind_or_in_code(source in markdown()) {
        let text = Text::markdown(&source);
        prop_assert_eq!(text.as_str().matches('Ж').count(), source.matches('Ж').count());
        for (_, styles) in shown(&text.nodes(), &[]) {
            for (depth, inner) in styles.iter().enumerate() {
                for outer in &styles[..depth] {
                    prop_assert_ne!(discriminant(outer), discriminant(inner));
                    prop_assert!(!matches!(outer, Style::Code | Style::CodeBlock(_)));
                }
            }
        }
    }

    #[test]
    fn parts_fit_and_show_the_same_characters_in_the_same_styles(
        source in markdown(),
        limit in 200..400_usize,
    ) {
        let text = Text::markdown(&source);
        let parts = text.split(limit, |part| utf16_units(&part.to_html()));
        for part in &parts {
            let html = part.to_html();
            prop_assert!(utf16_units(&html) <= limit);
            prop_assert_eq!(words_of(&html), part.as_str().split_whitespace().collect::<String>());
        }
        let joined: Vec<_> = parts.iter().flat_map(|part| shown(&part.nodes(), &[])).collect();
        prop_assert_eq!(joined, shown(&text.nodes(), &[]));
    }
}
