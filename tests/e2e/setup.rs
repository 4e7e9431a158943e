//! The first commands that a new user runs: `demo`, `init` and `doctor`.

use crate::support::{Home, Model, Server, Text};

#[test]
fn the_demo_shows_a_leak_being_stopped_and_leaves_the_home_alone() {
    let home = Home::empty();
    let tour = home.run(&["demo"]).ok();
    let mut rest = tour.as_str();
    for step in [
        "lookup_customer",
        "$1.2M",
        "CONFIDENTIAL with outside content",
        "Stopped the call to `post_update`",
        "Rule no-write-down",
        "when it read service `crm`",
        "The audit log is intact",
        "triggerfish init",
    ] {
        rest = rest.has(step).split_once(step).unwrap().1;
    }
    assert!(!home.path("").exists());
}

#[test]
fn init_asks_three_things_and_then_chat_works() {
    let (home, model) = (Home::empty(), Model::start());
    let init = home.pipe(&["init"], &format!("\na \"quoted\" model\n{}/v1/\n", model.server.url));
    init.stderr.has("a \"quoted\" model answers.");
    init.ok().has("Next: triggerfish chat");

    assert_eq!(home.say("hello").ok(), "ok\n");
    assert_eq!(model.requests()[1]["model"], "a \"quoted\" model");
    home.run(&["doctor"]).ok().has("provider `main` answers").lacks("warning");
}

#[test]
fn init_writes_no_config_for_a_model_that_does_not_answer() {
    let (home, (url, _held)) = (Home::empty(), Server::down());
    let arguments =
        ["init", "--provider", "local", "--model", "mock", "--base-url", &url, "--no-check"];
    home.run(&arguments[..7]).failed().has("could not reach").has("No config was written");
    assert!(!home.path("triggerfish.toml").exists());

    home.run(&arguments).ok();
    let config = std::fs::read(home.path("triggerfish.toml")).unwrap();
    home.run(&arguments).one_error().has("was left alone");
    home.run(&["init"]).failed().has("PROBLEM");
    assert_eq!(std::fs::read(home.path("triggerfish.toml")).unwrap(), config);
}
