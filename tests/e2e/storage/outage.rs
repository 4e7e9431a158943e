//! A backend that goes away.

use serde_json::json;

use super::office_on_remote_store;
use crate::support::{Platform, Text, call};

#[test]
fn the_turn_fails_with_no_effect_and_the_next_one_works() {
    let (office, store) = office_on_remote_store();
    let _serve = office.home.serve();
    let release = office.model.will_hold(call("post", json!({ "steps": [office.post()] })));
    let turn = office.home.start(&["chat", "-m", "announce it"]);
    office.model.wait_for("announce it");

    store.state().is_down = true;
    release();
    turn.finish().failed().has("storage failed");
    office.home.say("hello?").failed().has("storage failed");
    assert!(office.board.received().is_empty());
    assert_eq!(office.model.requests().len(), 1);

    store.state().is_down = false;
    assert_eq!(office.home.say("back?").ok(), "ok\n");
    office.home.transcript().has("announce it").has("back?");
    assert!(office.board.received().is_empty());
}

#[test]
fn a_message_that_arrives_meanwhile_is_answered_afterwards() {
    let ((office, store), platform) = (office_on_remote_store(), Platform::start());
    platform.install(&office.home);
    office.home.configure(&(office.home.config() + "\n[channels.relay]\nowners = 'ann'"));
    let serve = office.home.serve();
    platform.ask(json!({ "from": "ann", "text": "one" }), "Reply");

    store.state().is_down = true;
    let id = platform.post(json!({ "from": "ann", "text": "two" }));
    serve.wait_for("channel `relay` failed");
    store.state().is_down = false;
    platform.answer_to(&id, "Reply");
    assert_eq!(office.model.last_shown(), ["user: one", "assistant: ok", "user: two"]);
}
