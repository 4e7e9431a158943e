//! `policy check`, and policy components.

use serde_json::json;

use crate::support::{Office, Text, guest, says};

const CARD: &str = "4242 4242 4242 4242";
const MANIFEST: &str = "kind = 'policy'\nsettings.ask = { type = 'boolean', default = false }";

fn guarded(config: &str) -> Office {
    let office = Office::open();
    office.home.install("cards", "card-guard", "PUBLIC", MANIFEST);
    office.configure(config);
    office
}

#[test]
fn a_dry_run_explains_the_verdict_and_does_nothing() {
    let office = Office::able_to_use("messages", "");
    office.raise();
    let (check, records) = (
        |more: &[&str]| office.home.run(&[&["policy", "check"], more].concat()),
        office.home.audit().len(),
    );
    check(&["post"]).ok().has("ALLOW").has("no rule applies");
    check(&["post", "--session", "terminal"])
        .failed()
        .has("by rule no-write-down: this session is CONFIDENTIAL");
    check(&["post", "--outside"]).failed().has("REQUIRE_APPROVAL");
    check(&["send_message", r#"{"to":"ann"}"#, "--outside", "--typed", "tell Ann"])
        .ok()
        .has("vouched-call");
    let both = check(&["both", "--level", "confidential", "--json"]).json();
    assert_eq!(
        [&both[0]["action"], &both[1]["action"], &both[2]["action"]],
        ["ALLOW", "BLOCK", "ALLOW"]
    );
    check(&["psot"]).one_error().has("did you mean `post`?");
    assert_eq!((office.home.audit().len(), office.board.received().len()), (records, 0));
}

#[test]
fn a_policy_component_stops_what_even_an_allow_rule_lets_through() {
    let office = guarded("");
    let post = |text: &str| office.home.probe("post", json!([{ "say": text }, office.post()]));
    post(CARD).ok();

    let _serve = office.home.serve();
    office.configure(
        "policies.cards = {}\n[[rules]]\nid = 'all'\nhook = 'PRE_OUTPUT'\naction = 'ALLOW'",
    );
    office.home.run(&["reload"]).ok().has("added policies.cards");
    post(CARD).failed().has("Rule policy:cards");
    post("4242 4242 4242 4241").ok();
    assert_eq!(office.board.received().len(), 2);
    office.model.will([says(&["in ", "one ", "piece"])]);
    assert_eq!(
        office.home.run(&["chat", "-m", "hello", "--json"]).ok().matches("\"chunk\"").count(),
        0
    );

    office.raise();
    post("harmless").failed().has("no-write-down");
    office.home.run(&["component", "block", "cards"]).ok();
    office.home.probe("offline", json!([])).failed().has("`cards` cannot run");
}

#[test]
fn one_can_ask_for_approval_and_passes_its_suite() {
    let office = guarded("policies.cards.ask = true");
    office.home.probe("post", json!([{ "say": CARD }])).failed().has("wants it approved");
    let folder = office.home.package("cards", guest("card-guard"), MANIFEST);
    office.home.run(&["component", "test", &folder]).ok().has("4 passed");
}

#[test]
fn one_that_spins_or_wants_a_clock_refuses_and_one_that_awaits_review_stops_the_start() {
    let office = Office::open();
    let manifest = "kind = 'policy'\nsettings.fault.type = 'string'";
    office.home.install("faulty", "faulty-policy", "PUBLIC", manifest);
    for (fault, works) in [("none", true), ("spin", false), ("clock", false), ("random", false)] {
        office.configure(&format!("policies.faulty.fault = '{fault}'"));
        assert_eq!(office.home.say("hello").all().contains("ran out of fuel"), !works, "{fault}");
    }
    assert_eq!(office.model.requests().len(), 1);
    office
        .home
        .run(&[
            "component",
            "add",
            &office.home.package("faulty", guest("faulty-policy"), &format!("{manifest}\n# new")),
        ])
        .ok();
    office.home.say("hello").one_error().has("UNTRUSTED");
}
