//! The host decides what label data has, whatever a plugin says.

use serde_json::json;

use crate::support::{Office, Platform, SECRET, Text};

#[test]
fn a_label_that_is_too_low_is_raised_and_the_call_succeeds() {
    let office = Office::open();
    let result = office.home.probe("read", json!([office.read()])).json();
    assert_eq!(result["data"][0]["payload"][0]["body"], SECRET);
    assert_eq!(result["classification"], "CONFIDENTIAL");

    let session = office.home.run(&["session", "show", "terminal", "--json"]).json();
    assert_eq!(session["history"][0]["source"], "service `crm` through `read`");
}

#[test]
fn a_label_counts_up_to_the_plugin_s_level_and_is_refused_above_it() {
    let office = Office::open();
    office
        .home
        .probe("offline", json!([{ "emit_as": "RESTRICTED" }]))
        .failed()
        .has("Rule valid-label");
    assert_eq!(office.home.taint(), "PUBLIC");
    office.home.probe("offline", json!([{ "emit_as": "internal" }])).ok();
    assert_eq!(office.home.taint(), "INTERNAL");
}

#[test]
fn one_call_cannot_read_high_and_then_post_low() {
    let office = Office::open();
    let output =
        office.home.probe("both", json!([office.post(), office.read(), office.post()])).failed();
    output
        .has("Rule no-write-down")
        .has("when it read service `crm` through `both`")
        .has("/chat NAME");
    assert_eq!(office.board.received().len(), 1);
    office.board.all().lacks(SECRET);
}

#[test]
fn a_plugin_with_no_network_runs_at_any_taint() {
    let office = Office::open();
    office.home.install("calculator", "probe", "PUBLIC", "");
    office.raise();
    assert_eq!(
        office.home.probe("calculator", json!([{ "say": 4 }])).json()["classification"],
        "CONFIDENTIAL"
    );
}

#[test]
fn a_channel_can_give_incoming_text_a_level() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure(
        "[channels.relay]\nowners = 'ann'\nclassification = 'CONFIDENTIAL'\nincoming = 'INTERNAL'",
    );
    let _serve = office.home.serve();

    platform.ask(json!({ "from": "ann", "text": "hello" }), "Reply");
    platform
        .ask(json!({ "from": "ann", "text": "/status" }), "Answer")
        .has("This session is INTERNAL");
}
