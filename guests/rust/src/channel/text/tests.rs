use std::cell::Cell;

use super::*;

fn plain(source: &str) -> String {
    Text::markdown(source).to_plain()
}

fn html(source: &str) -> String {
    Text::markdown(source)
        .to_html()
        .replace(r#" target="_blank" rel="noopener noreferrer nofollow""#, "")
}

fn split(text: &Text, limit: usize) -> Vec<String> {
    let parts = text.split(limit, |part| utf16_units(part.as_str()));
    parts.iter().map(|part| part.as_str().to_owned()).collect()
}

#[test]
fn blocks_are_laid_out_as_lines() {
    for (source, expected) in [
        ("# Title\none\ntwo\n\n\n\nthree", "Title\n\none\ntwo\n\nthree"),
        ("- a\n  - b\n- c\n\nafter", "• a\n  • b\n• c\n\nafter"),
        ("3. a\n\n   more\n4. b", "3. a\nmore\n4. b"),
        ("> a\n>\n> > b\n\nc", "> a\n> \n> b\n\nc"),
        ("| a | b |\n|---|---|\n| 1 | 2 |\n\nc", "a | b\n1 | 2\n\nc"),
        ("```\n  a\n\n\nb\n```\n---", "  a\n\n\nb\n\n———"),
        ("```{\"a\": 1,\n\"b\": 2}\n```", "{\"a\": 1,\n\"b\": 2}"),
        ("- [](https://a.example)", "• https://a.example"),
        ("42.", "42. "),
        ("[note]: word", "[note]: word"),
    ] {
        assert_eq!(plain(source), expected, "{source:?}");
    }
}

#[test]
fn styles_become_elements() {
    for (source, expected) in [
        ("**a *b* `<`** ~~c~~", "<strong>a <em>b</em> <code>&lt;</code></strong> <del>c</del>"),
        ("**a**\n\n**b**", "<strong>a</strong><br>\n<br>\n<strong>b</strong>"),
        ("**a\nb**", "<strong>a<br>\nb</strong>"),
        ("a\n```\nb\n```\n```\nc\n```", "a<pre><code>b</code></pre><pre><code>c</code></pre>"),
        ("- ```\n  a\n  ```\n- b", "• <pre><code>a</code></pre>• b"),
        ("> # a\n> - b", "<blockquote><h3>a</h3>• b</blockquote>"),
    ] {
        assert_eq!(html(source), expected, "{source:?}");
    }
}

#[test]
fn raw_html_stays_text() {
    assert_eq!(html("a <b>x</b> a&b"), "a &lt;b&gt;x&lt;/b&gt; a&amp;b");
    assert_eq!(plain("<script>\nrun()\n</script>"), "<script>\nrun()\n</script>");
    assert_eq!(Text::plain("**a** <i>").to_html(), "**a** &lt;i&gt;");
}

#[test]
fn an_image_becomes_a_link() {
    assert_eq!(html("![cat](https://a.example/c)"), r#"<a href="https://a.example/c">cat</a>"#);
    assert_eq!(plain("![](https://a.example/c)"), "https://a.example/c");
    assert_eq!(
        html("[![cat](https://a.example)](https://b.example)"),
        r#"<a href="https://b.example">cat (https://a.example)</a>"#
    );
}

#[test]
fn only_web_and_mail_addresses_are_links() {
    assert_eq!(html("<me@a.example>"), r#"<a href="mailto:me@a.example">me@a.example</a>"#);
    assert_eq!(plain("<me@a.example> <https://a.example>"), "me@a.example https://a.example");
    let long = format!("https://a.example/{}", "a".repeat(1000));
    for address in [
        "javascript:run()",
        "tg://user?id=1",
        "//a.example",
        "https://a.example/\"x",
        "http://",
        &long,
    ] {
        let text = Text::markdown(&format!("[label]({address})"));
        assert_eq!(text, Text::plain(&format!("label ({address})")));
    }
}

#[test]
fn only_the_commands_that_are_missing_are_added() {
    let choices = [("Yes", "/yes 1"), ("No", "/no 1"), ("Later", "/later 1")]
        .map(|(title, command)| Choice { title: title.into(), command: command.into() });
    let text = Text::plain("Send /no 1 to refuse.").with_commands(&choices);
    assert_eq!(text.as_str(), "Send /no 1 to refuse.\n\nYes: /yes 1\nLater: /later 1");
}

#[test]
fn a_cut_falls_at_the_best_break_in_the_second_half() {
    for (content, expected) in [
        ("one two three\n\nab\ncd efgh", ["one two three", "ab\ncd efgh"]),
        ("one two three\n  ab. cd efgh", ["one two three", "  ab. cd efgh"]),
        ("one two three. ab cd efgh", ["one two three.", "ab cd efgh"]),
        ("a\n\none two three fourteen", ["a\n\none two three", "fourteen"]),
        ("a bcdefghijklmnopqrstuvwxyz", ["a bcdefghijklmnopqrs", "tuvwxyz"]),
    ] {
        assert_eq!(split(&Text::plain(content), 20), expected);
    }
}

#[test]
fn length_is_counted_in_the_platforms_unit() {
    let text = Text::plain(&"🐠".repeat(3000));
    assert_eq!(split(&text, 4096), ["🐠".repeat(2048), "🐠".repeat(952)]);
    assert_eq!(text.split(3000, |part| characters(part.as_str())), [text]);
}

#[test]
fn a_split_code_block_stays_one_in_each_part() {
    let text = Text::markdown(&format!("```rust\n{}```", "    let a = 1;\n".repeat(100)));
    let parts = text.split(200, |part| part.to_html().len());
    assert!(parts.len() > 1);
    for part in parts {
        let nodes = part.nodes();
        let [Node::Styled { style, text, .. }] = nodes.as_slice() else { panic!("{part:?}") };
        assert_eq!(**style, Style::CodeBlock("rust".into()));
        assert!(text.lines().all(|line| line == "    let a = 1;"));
    }
}

#[test]
fn a_grapheme_longer_than_a_part_is_cut_rather_than_lost() {
    let content = format!("a{}", "\u{301}".repeat(24));
    let parts = split(&Text::plain(&content), 10);
    assert_eq!(parts.iter().map(|part| characters(part)).collect::<Vec<_>>(), [10, 10, 5]);
    assert_eq!(split(&Text::plain("ab"), 0), ["a", "b"]);
}

#[test]
fn blank_text_has_no_parts() {
    assert!(split(&Text::markdown(&" \n".repeat(50)), 10).is_empty());
}

#[test]
fn the_work_of_splitting_grows_in_step_with_the_text() {
    let bytes_measured = |repeats: usize| {
        let total = Cell::new(0);
        Text::markdown(&"**a** b ".repeat(repeats)).split(100, |part| {
            total.set(total.get() + part.as_str().len());
            part.as_str().len()
        });
        total.get()
    };
    assert!(bytes_measured(10_000) < 11 * bytes_measured(1_000));
}

#[test]
fn deep_nesting_neither_overflows_nor_swells() {
    for source in [
        ">".repeat(50_000) + "a",
        "- ".repeat(20_000) + "a",
        "*a ".repeat(9_000) + &"a* ".repeat(9_000),
    ] {
        let text = Text::markdown(&source);
        assert!(text.to_html().contains('a') && text.as_str().len() < 10 * source.len());
    }
}
