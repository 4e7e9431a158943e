//! Several commands on one home at once.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Office, Reply, Running, Text, event};

#[test]
fn other_commands_work_while_chat_is_open_and_mid_turn() {
    let office = Office::open();
    let (pieces, reply) = Reply::stream();
    office.model.will([reply]);
    let mut chat = office.home.start(&["chat"]);
    chat.write("hello\n");
    pieces.send(event(json!({ "content": "Thinking" }))).unwrap();
    chat.wait_for("Thinking");

    office.home.run(&["session", "list"]).ok().has("terminal").has("PUBLIC");
    office.home.run(&["audit", "verify"]).ok();
    assert_eq!(office.home.run(&["chat", "-m", "hi", "--session", "other"]).ok(), "ok\n");

    office.home.run(&["session", "reset", "terminal"]).ok();
    chat.wait_for("Stopped.");
    office.home.run(&["session", "show", "terminal"]).ok().lacks("hello");
}

#[test]
fn commands_that_start_together_all_succeed_and_the_chain_holds() {
    let office = Office::open();
    let runs: Vec<_> = (0..12)
        .map(|number| match number % 3 {
            0 => office.home.start(&["session", "list"]),
            _ => office.home.start(&[
                "chat",
                "-m",
                &format!("message {number}"),
                "--session",
                &format!("s{number}"),
            ]),
        })
        .collect();
    runs.into_iter().for_each(|run| drop(run.finish().ok()));
    assert_eq!(office.home.run(&["session", "list", "--json"]).json().as_array().unwrap().len(), 8);
    office.home.run(&["audit", "verify"]).ok();
}

#[test]
fn serve_runs_once_warns_of_a_stale_config_and_stops_cleanly() {
    let office = Office::open();
    let serve = office.home.serve();
    office.home.run(&["serve"]).one_error().has("already running");
    office.configure("approval_timeout_seconds = 5");
    office.home.run(&["session", "list"]).stderr.has("`triggerfish reload` applies it");
    serve.signal(Signal::TERM);
    serve.finish().ok();
}

#[test]
fn a_suspended_holder_is_remarked_on() {
    let office = Office::open();
    let serve = office.home.serve();
    serve.signal(Signal::STOP);
    let list = office.home.start(&["session", "list"]);
    list.wait_for("If it is suspended");
    serve.signal(Signal::CONT);
    list.finish().ok();
}

#[test]
fn a_home_with_a_long_path_still_has_its_socket() {
    let office = Office::open();
    let path = office.home.path(&"deep/".repeat(30));
    let start =
        |arguments| Running::start(office.home.command(arguments).env("TRIGGERFISH_HOME", &path));
    let serve = start(&["serve"]);
    serve.wait_for("Serving");
    start(&["session", "list"]).finish().ok();
}
