//! After outside content, an effect needs the owner's word.

use serde_json::json;

use crate::support::{Office, Platform, Text, calls};

#[test]
fn an_effect_needs_approval_only_after_outside_content() {
    let office = Office::open();
    office.home.probe("post", json!([office.post()])).ok();
    office.read_outside_content();

    let refusal = office.home.probe("post", json!([office.post()])).failed();
    refusal.has("Rule effect-after-outside-content").has("when it read the result of `web`");
    assert_eq!(office.board.received().len(), 1);

    assert_eq!(office.home.say("a reply needs none").ok(), "ok\n");
    office.home.probe("read", json!([office.read()])).ok();
}

#[test]
fn a_rule_can_allow_the_effect() {
    let office = Office::with(
        "[[rules]]\nid = 'posting-is-fine'\nhook = 'PRE_TOOL_CALL'\naction = 'ALLOW'
         conditions = [{ field = 'tool', operator = 'equals', value = 'post' }]",
    );
    office.read_outside_content();
    office.home.probe("post", json!([office.post()])).ok();
    office.home.probe("both", json!([office.post()])).failed().has("effect-after-outside-content");
}

#[test]
fn a_forwarded_message_is_outside_content() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nowners = 'ann'");
    let _serve = office.home.serve();

    office.model.will([calls("post", json!({ "steps": [office.post()] }))]);
    let question =
        platform.ask(json!({ "from": "ann", "text": "post this", "forwarded": true }), "Approval");
    question.has("when it received a message on channel `relay`");
    assert!(office.board.received().is_empty());
}

#[test]
fn an_approval_is_for_the_code_that_was_asked_about() {
    let office = Office::open();
    office.read_outside_content();
    let mut call = office.home.start(&[
        "tool",
        "run",
        "post",
        &json!({ "steps": [office.post()] }).to_string(),
        "--session",
        "terminal",
    ]);
    call.wait_for("[y/N]");

    office.home.install(
        "probe",
        "probe",
        "CONFIDENTIAL",
        &(office.manifest() + "\n# another version"),
    );
    call.write("y\n");
    call.finish().failed().has("Rule stale-approval");
    assert!(office.board.received().is_empty());
}
