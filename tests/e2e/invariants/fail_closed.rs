//! Doubt stops the action. Typos in the config are in `config.rs`.

use serde_json::json;

use crate::support::{Office, Platform, Store, Text, calls};

#[test]
fn a_result_with_an_unknown_label_is_dropped() {
    let office = Office::open();
    for label in ["SECRET", ""] {
        let steps = json!([{ "say": "payload" }, { "emit_as": label }]);
        office.home.probe("offline", steps).failed().has("Rule valid-label").lacks("payload");
    }
}

#[test]
fn a_rule_that_cannot_be_evaluated_stops_the_call() {
    let office = Office::with(
        "[[rules]]\nid = 'cap'\nhook = 'PRE_TOOL_CALL'\naction = 'BLOCK'
         conditions = [{ field = 'arguments.amount', operator = 'gt', value = 100 }]",
    );
    let pay = |amount| {
        office.home.run(&[
            "tool",
            "run",
            "post",
            &json!({ "amount": amount, "steps": [office.post()] }).to_string(),
        ])
    };
    pay("a million").failed().has("Rule rule-error");
    assert!(office.board.received().is_empty());
    pay("99").ok();
    assert_eq!(office.board.received().len(), 1);
}

#[test]
fn no_owner_rule_overrides_a_fixed_one() {
    let allow = |hook| {
        format!("[[rules]]\nid = 'all-{hook}'\nhook = '{hook}'\naction = 'ALLOW'\npriority = 999\n")
    };
    let office =
        Office::with(&["PRE_TOOL_CALL", "PRE_OUTPUT", "SECRET_ACCESS"].map(allow).concat());
    office.home.probe("both", json!([office.read(), office.post(), "system_credential"])).failed();
    office.home.probe("post", json!([office.post()])).failed();

    assert!(office.board.received().is_empty());
    assert_eq!(office.home.blocks(), ["no-write-down", "no-system-credential", "no-write-down"]);
}

#[test]
fn wherever_the_audit_fails_the_action_after_it_does_not_happen() {
    let (office, store) = (Office::open(), Store::start());
    store.install(&office.home);
    office.configure(Store::SECTION);
    office.home.run(&["audit", "verify"]).ok();

    let mut failures = 0;
    while office.board.received().is_empty() {
        store.state().fails = Some(("audit:", failures));
        office.home.probe("post", json!([office.post()])).failed().has("storage failed");
        store.state().fails = None;

        let recorded = office
            .home
            .audit()
            .into_iter()
            .filter(|record| record["subject"].to_string().contains("a POST request"));
        assert_eq!(recorded.count(), office.board.received().len());
        failures += 1;
    }
    assert!(failures >= 3, "the channel's start, the call and the request are each recorded");
    office.home.run(&["audit", "verify"]).ok();
}

#[test]
fn with_no_owner_configured_nobody_on_a_channel_is_owner() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nclassification = 'RESTRICTED'\nstrangers = 'RESTRICTED'");
    let _serve = office.home.serve();

    office.model.will([calls("read", json!({ "steps": [office.read()] }))]);
    platform
        .ask(json!({ "from": "owner", "text": "read it" }), "Refusal")
        .has("no-tools-for-strangers");
    assert!(office.crm.received().is_empty());
    assert!(office.model.requests()[0].get("tools").is_none());
}
