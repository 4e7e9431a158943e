//! Which of several providers is asked.

use serde_json::json;

use crate::support::{Home, Model, Office, Reply, SECRET, Text, calls, event, says};

fn refuses() -> Reply {
    Reply::text("no").status(401)
}

/// The office's own model is `main`, and RESTRICTED. This one is the default, and PUBLIC.
fn with_hosted(office: &Office) -> Model {
    let hosted = Model::start();
    office.configure(&hosted.section("hosted", "PUBLIC"));
    hosted
}

#[test]
fn a_turn_moves_to_a_cleared_provider_when_its_session_rises() {
    let office = Office::open();
    let hosted = with_hosted(&office);
    hosted.will([calls("read", json!({ "steps": [office.read()] }))]);
    office.model.will([says(&["read it"])]);

    let turn = office.home.say("look it up");
    turn.stderr.has("This session is CONFIDENTIAL, and provider `main` answers it");
    assert_eq!(turn.ok(), "read it\n");
    office.home.say("and again").ok();
    office.model.server.all().has("look it up").has(SECRET).has("and again");
    assert_eq!(hosted.requests().len(), 1);
}

#[test]
fn failover_goes_only_to_a_provider_that_is_cleared() {
    let (office, hosted, spare) = (Office::open(), Model::start(), Model::start());
    let (first, second) =
        (hosted.section("hosted", "PUBLIC"), spare.section("spare", "CONFIDENTIAL"));
    office.configure(&format!(
        "default_provider = 'main'\n{first}fallback = true\n{second}fallback = true"
    ));
    office.raise();

    office.model.will([refuses()]);
    let turn = office.home.say("hello");
    turn.stderr.has("Asking provider `spare` instead");
    assert_eq!(turn.ok(), "ok\n");

    office.model.will([refuses()]);
    spare.will([refuses()]);
    office.home.say("again").failed().has("error: provider `spare`");
    assert!(hosted.requests().is_empty());

    office.model.will([refuses()]);
    office.home.run(&["chat", "-m", "clean", "--session", "clean"]).ok();
    assert_eq!(hosted.last_shown(), ["user: clean"]);
}

#[test]
fn a_session_whose_only_cleared_provider_is_gone_goes_nowhere() {
    let office = Office::open();
    office.raise();
    let hosted = Model::start();
    office.home.configure(&hosted.section("hosted", "PUBLIC"));
    office.home.say("hello").failed().has("Stopped");
    assert!(hosted.requests().is_empty());
}

#[test]
fn no_other_is_asked_after_half_a_reply_or_against_the_config() {
    let (first, second) = (Model::start(), Model::start());
    let config = first.section("first", "PUBLIC") + &second.section("second", "PUBLIC");
    let home = Home::with(&config);
    let (pieces, half) = Reply::stream();
    pieces.send(event(json!({ "content": "Half" }))).unwrap();
    drop(pieces);
    first.will([half, refuses()]);
    home.say("one").failed().has("Half");

    home.configure(&(config + "fallback = false"));
    home.say("two").one_error().has("provider `first`");
    assert!(second.requests().is_empty());
}

#[test]
fn the_default_changes_in_the_running_gateway_and_in_the_file() {
    let (first, second) = (Model::start(), Model::start());
    let sections = first.section("first", "PUBLIC") + &second.section("second", "INTERNAL");
    let home = Home::with(&format!("# Mine\n{sections}"));
    let serve = home.serve();
    home.say("one").ok();

    home.run(&["provider", "default", "secnod"]).one_error().has("did you mean `second`?");
    home.run(&["provider", "default", "second"]).ok();
    home.say("two").ok();
    assert_eq!(second.last_shown(), ["user: one", "assistant: ok", "user: two"]);

    drop(serve);
    home.config().has("# Mine");
    assert_eq!(home.run(&["provider", "default"]).ok(), "second\n");
    let listed = home.run(&["provider", "list", "--json"]).json();
    assert_eq!(
        [&listed[0]["name"], &listed[0]["classification"], &listed[1]["name"]],
        ["second", "INTERNAL", "first"]
    );
}
