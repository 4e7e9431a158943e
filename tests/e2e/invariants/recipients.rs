//! A session never rises above what its readers and its best model may be sent.

use serde_json::json;

use crate::support::{Office, Platform, SECRET, Text, calls, says};

#[test]
fn a_call_that_would_pass_the_ceiling_is_refused_before_it_runs() {
    let office = Office::with("channels.cli.classification = 'INTERNAL'");
    office
        .home
        .probe("read", json!([office.read()]))
        .failed()
        .has("this conversation may only be sent INTERNAL");

    office.home.configure(&office.model.section("main", "INTERNAL"));
    office
        .home
        .probe("read", json!([office.read()]))
        .failed()
        .has("your best model may only be sent INTERNAL");
    office
        .home
        .run(&["doctor"])
        .ok()
        .has("`read` reads CONFIDENTIAL data, and no provider may be sent that");

    assert!(office.crm.received().is_empty());
    assert_eq!(office.home.taint(), "PUBLIC");
}

#[test]
fn a_group_is_public_even_when_the_owner_asks() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nowners = [42]\nclassification = 'CONFIDENTIAL'");
    let _serve = office.home.serve();
    let read = || calls("read", json!({ "steps": [office.read()] }));

    office.model.will([read(), says(&["I may not"]), read(), says(&[SECRET])]);
    let id = platform.post(json!({ "from": "42", "text": "read it", "group": true }));
    platform.answer_to(&id, "Refusal")["text"].to_string().has("Rule ceiling");
    platform.answer_to(&id, "Reply");
    assert!(office.crm.received().is_empty());

    assert_eq!(platform.ask(json!({ "from": "42", "text": "read it" }), "Reply"), SECRET);
}

#[test]
fn strangers_are_ignored_unless_the_config_gives_them_a_level() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    let channel = "[channels.relay]\nowners = 'ann'\nclassification = 'INTERNAL'";
    office.configure(channel);
    let serve = office.home.serve();
    platform.post(json!({ "from": "eve", "text": "hello" }));
    platform.ask(json!({ "from": "ann", "text": "hello" }), "Reply");
    assert_eq!((platform.sent().len(), office.model.requests().len()), (1, 1));
    drop(serve);

    office.configure(&format!("{channel}\nstrangers = 'PUBLIC'\ngroups = 'RESTRICTED'"));
    let _serve = office.home.serve();
    platform.ask(json!({ "from": "eve", "text": "/status" }), "Answer").has("may rise to PUBLIC");
    platform
        .ask(json!({ "from": "ann", "text": "/status", "group": true }), "Answer")
        .has("may rise to INTERNAL");
}
