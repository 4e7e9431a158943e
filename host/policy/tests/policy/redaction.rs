//! Random REDACT rules on random arguments, against striking the words out by hand.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use triggerfish_policy::REDACTED;

use crate::support::{judge, on_calls};

/// One name starts with another, and one argument is inside another.
const FIELDS: [&str; 6] =
    ["content", "arguments", "arguments.a", "arguments.ab", "arguments.a.b", "arguments.a.b.1"];

/// A field and the word to remove from it.
type Rules = BTreeSet<(&'static str, String)>;

/// `text`, which is at `path`, with one `#` for each stretch that a rule covers.
fn struck_out(text: &str, path: &str, rules: &Rules) -> String {
    let covers = |field: &str| field == "content" || path.starts_with(&format!("{field}."));
    let words = rules.iter().filter(|(field, _)| covers(field)).map(|(_, word)| word);
    let found: Vec<_> = words.flat_map(|word| text.match_indices(word)).collect();
    let is_hit = |at| found.iter().any(|(start, word)| (*start..start + word.len()).contains(&at));
    merged(text.char_indices().map(|(at, character)| if is_hit(at) { '#' } else { character }))
}

fn merged(text: impl Iterator<Item = char>) -> String {
    let mut characters: Vec<_> = text.collect();
    characters.dedup_by(|one, other| (*one, *other) == ('#', '#'));
    characters.into_iter().collect()
}

proptest! {
    #[test]
    fn every_match_is_removed_and_nothing_else(
        rules in prop::collection::btree_set((select(&FIELDS), "[xé1]{1,3}"), 1..4),
        texts in prop::array::uniform4("[xé1 ]{0,10}"),
        number in "[12]{1,4}",
    ) {
        let build = |text: &dyn Fn(&str, &str) -> String| {
            let digits = text(&number, "arguments.n.");
            json!({
                "a": {
                    "b": [text(&texts[0], "arguments.a.b.0."), text(&texts[1], "arguments.a.b.1.")],
                    text(&format!("key {}", texts[2]), "arguments.a."): null,
                },
                "ab": text(&texts[3], "arguments.ab."),
                "n": digits.parse::<u64>().map_or(json!(digits), Value::from),
            })
        };
        let mut arguments = build(&|text, _| text.to_owned());
        let written = |(field, word): &(&str, String)| {
            on_calls("redact", field, "matches", &format!("'{word}'"))
        };
        let verdict = judge(&rules.iter().map(written).collect::<String>(), false, &arguments);
        let expected = build(&|text, path| struck_out(text, path, &rules));
        prop_assert_eq!(verdict.redaction.is_empty(), arguments == expected);

        verdict.redaction.apply_to_arguments(&mut arguments);
        let redacted = merged(arguments.to_string().replace(REDACTED, "#").chars());
        prop_assert_eq!(redacted, expected.to_string());
    }
}

#[test]
fn a_pattern_that_also_matches_nothing_removes_only_text() {
    let verdict = judge(&on_calls("redact", "content", "matches", "'x*'"), false, &json!("axxb"));
    assert_eq!(verdict.redaction.apply("axxb"), "a[REDACTED]b");
}

#[test]
fn keys_that_come_to_the_same_keep_their_values() {
    let mut arguments = json!({ "x1": "a", "x2": "b" });
    let verdict = judge(&on_calls("redact", "content", "matches", "'x.'"), false, &arguments);
    verdict.redaction.apply_to_arguments(&mut arguments);
    assert_eq!(arguments, json!({ "[REDACTED]": "a", "[REDACTED] 1": "b" }));
}
