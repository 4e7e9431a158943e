//! Conditions on random arguments, against a plain reading of `docs/rules.md`.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::support::{judge, on_calls};

/// With the characters that a JSON pointer escapes.
const KEYS: [&str; 5] = ["to", "0", "to/0", "to~10", "É"];
const WORDS: [&str; 7] = ["to", "TO", "é", "t.", "to é", "true", "7"];

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        4 => select(&WORDS).prop_map(Value::from),
        1 => select(vec![json!(null), json!(true), json!(7)]),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)]
    })
}

fn object(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec((select(&KEYS), value), 0..6).prop_map(Value::from_iter)
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => {
            fields.keys().cloned().chain(fields.values().flat_map(texts)).collect()
        }
        other => vec![other.to_string()],
    }
}

/// Whether the one rule in `rules` matches, or none if it cannot be evaluated.
fn matches(rules: &str, arguments: &Value) -> Option<bool> {
    let rule = judge(rules, false, arguments).rule_id;
    (rule.as_deref() != Some("rule-error")).then_some(rule.is_some())
}

proptest! {
    #[test]
    fn an_allow_needs_every_text_of_a_field_and_a_block_needs_one(
        arguments in object(value()),
        path in prop::collection::vec(select(&KEYS), 0..3),
        operator in select(&["equals", "not_equals", "contains", "matches"]),
        word in select(&WORDS),
        action in select(&["allow", "block"]),
    ) {
        let field = path.iter().fold(&arguments, |value, key| match key.parse::<usize>() {
            Ok(index) if value.is_array() => &value[index],
            _ => &value[key],
        });
        let test = |text: &String| match operator {
            "equals" => text == word,
            "not_equals" => text != word,
            "contains" => text.to_lowercase().contains(&word.to_lowercase()),
            _ => text.starts_with(word),
        };
        let expected = match texts(field).as_slice() {
            [] => operator == "not_equals",
            texts if action == "allow" => texts.iter().all(test),
            texts => texts.iter().any(test),
        };

        let name = [&["arguments"], path.as_slice()].concat().join(".");
        let pattern = format!("^{}", word.replace('.', "[.]"));
        let value = format!("'{}'", if operator == "matches" { &pattern } else { word });
        let rule = on_calls(action, &name, operator, &value);
        prop_assert_eq!(matches(&rule, &arguments), Some(expected));
    }

    /// Chat platforms' ids are whole numbers too long for a float to tell apart.
    #[test]
    fn numbers_compare_exactly_whether_or_not_they_are_quoted(
        limit in prop_oneof![-3..3_i64, any::<i64>()],
        step in -2..3_i64,
        is_quoted: bool,
        operator in select(&["equals", "not_equals", "gt", "gte", "lt", "lte"]),
    ) {
        let amount = limit.saturating_add(step);
        let expected = match operator {
            "equals" => amount == limit,
            "not_equals" => amount != limit,
            "gt" => amount > limit,
            "gte" => amount >= limit,
            "lt" => amount < limit,
            _ => amount <= limit,
        };
        let amount = if is_quoted { json!(format!(" {amount}")) } else { json!(amount) };
        let rule = on_calls("block", "arguments.n", operator, &limit.to_string());
        prop_assert_eq!(matches(&rule, &json!({ "n": amount })), Some(expected));
    }

    #[test]
    fn what_is_not_a_number_stops_the_call(
        amount in prop_oneof![value(), select(&["NaN", "inf", "1e999", "1,5", ""]).prop_map(Value::from)],
    ) {
        let expected = (amount == json!(7) || amount == json!("7")).then_some(true);
        let rule = on_calls("allow", "arguments.n", "lt", "100");
        prop_assert_eq!(matches(&rule, &json!({ "n": amount })), expected);
    }
}
