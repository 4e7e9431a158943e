//! Counting tokens, and budgets.

use serde_json::{Value, json};

use crate::support::{Home, Model, Office, Platform, Reply, Text, call};

/// A reply that costs 100 tokens.
fn costing_100(message: Value) -> Reply {
    let usage = json!({
        "prompt_tokens": 90,
        "completion_tokens": 10,
        "prompt_tokens_details": { "cached_tokens": 40 },
    });
    Reply::json(json!({ "choices": [{ "message": message }], "usage": usage }))
}

fn counting_model() -> Model {
    Model::answering(|_| costing_100(json!({ "content": "ok" })))
}

#[test]
fn usage_is_shown_by_day_provider_user_and_session() {
    let (counting, silent) = (counting_model(), Model::start());
    let home = Home::with(&(counting.section("a", "PUBLIC") + &silent.section("b", "PUBLIC")));
    home.run(&["usage"]).ok().has("No model was asked");
    home.pipe(&["chat"], "one\ntwo\n").ok();
    home.run(&["provider", "default", "b"]).ok();
    home.run(&["chat", "-m", "three", "--session", "other"]).ok();

    let usage = home.run(&["usage", "--json"]).json();
    let counted = json!({
        "requests": 2,
        "estimated_requests": 0,
        "input_tokens": 180,
        "cached_input_tokens": 80,
        "output_tokens": 20,
    });
    let session = home.run(&["session", "show", "terminal", "--json"]).json()["id"].take();
    assert_eq!(usage["by_provider"]["a"], counted);
    assert_eq!(usage["by_session"][session.as_str().unwrap()], counted);
    assert_eq!(usage["by_provider"]["b"]["estimated_requests"], 1);
    assert_eq!(usage["by_user"]["owner"], usage["total"]);
    let days = usage["by_day"].as_object().unwrap().values();
    assert_eq!(days.map(|day| day["requests"].as_u64().unwrap()).sum::<u64>(), 3);
    home.run(&["usage", "--by", "provider"]).ok().has("180").has("an estimate").lacks("SESSION");
}

#[test]
fn a_model_that_loops_spends_the_turns_budget() {
    let office = Office::with("budget.per_turn = 250");
    office.model.will((0..3).map(|_| costing_100(call("offline", "{}"))));
    office.home.say("go").failed().has("budget.per_turn");
    assert_eq!(office.model.requests().len(), 3);
    office.home.say("go on").ok();
}

#[test]
fn a_days_budget_outlives_a_restart_and_a_reset() {
    let model = counting_model();
    let home = Home::with(&format!("budget.per_day = '2_00'\n{}", model.section("main", "PUBLIC")));
    for message in ["one", "/new", "two"] {
        home.say(message).ok();
    }
    home.say("three").one_error().has("budget.per_day");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn one_user_cannot_spend_anothers_budget() {
    let (home, model, platform) = (Home::with(""), counting_model(), Platform::start());
    platform.install(&home);
    home.configure(&format!(
        "budget.per_user_per_day = 100\nchannels.relay.strangers = 'PUBLIC'\n{}",
        model.section("main", "PUBLIC")
    ));
    let _serve = home.serve();
    platform.ask(json!({ "from": "ann", "text": "one" }), "Reply");
    platform.ask(json!({ "from": "ann", "text": "two" }), "Error").has("budget.per_user_per_day");
    platform.ask(json!({ "from": "bob", "text": "one" }), "Reply");
}
