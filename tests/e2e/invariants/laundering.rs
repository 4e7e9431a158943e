//! Nothing carries data from one session, or one level, to another.

use serde_json::json;

use crate::support::{Office, Platform, Running, SECRET, Text};

#[test]
fn each_call_gets_a_fresh_instance() {
    let office = Office::open();
    let _serve = office.home.serve();
    for _ in 0..2 {
        assert_eq!(
            office.home.probe("offline", json!(["count", "count"])).json()["data"][0]["payload"],
            json!([1, 2])
        );
    }
}

#[test]
fn a_call_that_fails_or_crashes_still_raises_the_session() {
    let office = Office::open();
    for ending in ["fail", "crash"] {
        office.home.probe("read", json!([office.read(), ending])).failed().has(SECRET);
        assert_eq!(office.home.taint(), "CONFIDENTIAL");
        office.home.run(&["session", "reset", "terminal"]).ok();
    }
}

#[test]
fn a_guest_s_log_stays_out_of_the_host_s() {
    let office = Office::open();
    let serve = Running::start(office.home.command(&["serve"]).env("TRIGGERFISH_LOG", "trace"));
    serve.wait_for("Serving");
    office.home.probe("read", json!([office.read(), "crash"])).failed().has(SECRET);
    serve.output().lacks(SECRET);
    json!(office.home.audit()).to_string().has("guest_stopped").lacks(SECRET);
}

#[test]
fn a_reset_drops_the_conversation_with_the_taint() {
    let office = Office::open();
    office.raise();
    office.home.pipe(&["chat"], "/new\nhello\n").ok();
    assert_eq!(office.model.last_shown(), ["user: hello"]);
    office.home.say("again").ok();
    office.model.server.all().lacks(SECRET);
    assert_eq!(office.home.taint(), "PUBLIC");
}

#[test]
fn what_was_said_directly_loads_for_no_group_and_no_other_sender() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nowners = 'ann'\nstrangers = 'PUBLIC'");
    let _serve = office.home.serve();

    // The relay calls every conversation "room", as a careless adapter might.
    platform.ask(json!({ "from": "ann", "text": "between us" }), "Reply");
    for (from, group) in [("ann", true), ("eve", false)] {
        platform.ask(json!({ "from": from, "text": "what was said?", "group": group }), "Reply");
        assert_eq!(office.model.last_shown(), ["user: what was said?"]);
    }
    platform.ask(json!({ "from": "ann", "text": "again" }), "Reply");
    assert_eq!(office.model.last_shown(), ["user: between us", "assistant: ok", "user: again"]);
}
