//! What counts as the same call.

use serde_json::{Value, json};
use triggerfish_policy::ToolProfile;

use crate::support::send;

fn is_same(one: &Value, other: &Value) -> bool {
    let tool = ToolProfile { destination: vec!["to".to_owned()], ..send() };
    assert_eq!(tool.is_same_call(one, other), tool.is_same_call(other, one));
    tool.is_same_call(one, other)
}

#[test]
fn wording_may_differ_a_little_but_not_in_what_it_asks_for() {
    for (one, other, expected) in [
        ("Lisbon weather", "current weather in Lisbon", true),
        ("I am vegetarian.", "The user is vegetarian", true),
        ("Remind me to call the dentist", "remind the user to call dentist!", true),
        ("weather", "weather springfield", false),
        ("Springfield weather today", "weather today", false),
        ("current weather in springfield today", "current weather in london today", false),
        ("weather forecast Lisbon", "weather forecast Lisbon tomorrow", false),
        ("sell my old shares", "do not sell my old shares", false),
        ("turn the kitchen lights on", "turn the kitchen lights off", false),
        ("fly Lisbon to Porto", "fly Porto to Lisbon", false),
        ("pay the water bill", "pay the water bill 40", false),
        ("in 10 minutes", "in 10 hours", false),
        ("0 8 * * *", "8 0 * * *", false),
        ("see a.example/Ab", "see a.example/ab", false),
        ("the", "a", false),
        ("明日の天気", "東京の天気", false),
    ] {
        let (one, other) = (json!({ "text": one }), json!({ "text": other }));
        assert_eq!(is_same(&one, &other), expected, "{one} and {other}");
    }
}

#[test]
fn destinations_and_other_values_are_equal() {
    for (one, other, expected) in [
        (
            json!({ "to": "Team", "amount": 5 }),
            json!({ "to": "team", "amount": 5.0, "note": null }),
            true,
        ),
        (json!({ "to": "the sales team" }), json!({ "to": "sales team" }), false),
        (json!({ "amount": 5 }), json!({ "amount": 5.01 }), false),
        (json!({ "amount": 5 }), json!({}), false),
        (json!({ "ids": [1, 2] }), json!({ "ids": [1, 2, 3] }), false),
        (json!({ "deep": { "urgent": true } }), json!({ "deep": { "urgent": false } }), false),
    ] {
        assert_eq!(is_same(&one, &other), expected, "{one} and {other}");
    }
}
