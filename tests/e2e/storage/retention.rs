//! Dropping what has expired.

use serde_json::json;

use super::office_on_remote_store;
use crate::support::{Home, Office, Running, Store, Text, eventually};

fn keep(office: &Office, retention: &str) {
    office.configure(&format!("{}[retention]\n{retention}", Store::SECTION));
}

#[test]
fn by_default_nothing_recent_is_dropped() {
    let Office { home, .. } = Office::open();
    home.say("hello").ok();
    let pruned = home.run(&["storage", "prune", "--json"]).json();
    assert_eq!(pruned, json!({ "sessions": 0, "usage": 0, "audit": 0 }));
}

#[test]
fn a_session_goes_with_its_taint_and_the_other_kinds_stay() {
    let (office, store) = office_on_remote_store();
    office.raise();
    office.home.say("hello").ok();
    keep(&office, "sessions = '1 ms'\naudit = 'Forever'");
    let serve = office.home.serve();
    eventually(|| serve.output(), || store.keys("taint:").is_empty().then_some(()));

    assert!(store.keys("sessions:").is_empty());
    assert_eq!(store.keys("usage:").len(), 1);
    assert_eq!(office.home.run(&["audit", "verify", "--json"]).json()["expired"], 0);
    office.home.say("again").ok();
    assert_eq!(office.model.last_shown(), ["user: again"]);
}

#[test]
fn usage_goes_a_day_at_a_time() {
    let (office, store) = office_on_remote_store();
    keep(&office, "usage = '1 ms'");
    // These two zones are 26 hours apart, so the first is always on an earlier day.
    let in_zone = |zone, arguments| {
        Running::start(office.home.command(arguments).env("TZ", zone)).finish().ok()
    };
    in_zone("<-12>12", &["chat", "-m", "hello"]);
    assert_eq!(store.keys("usage:").len(), 1);
    in_zone("<+14>-14", &["storage", "prune"]);
    assert!(store.keys("usage:").is_empty());
}

#[test]
fn what_is_left_of_the_audit_verifies_and_cannot_be_cut_further() {
    let (office, store) = office_on_remote_store();
    office.home.say("hello").ok();
    keep(&office, "audit = '1 ms'");
    let dropped = office.home.run(&["storage", "prune", "--json"]).json()["audit"].take();
    assert!(dropped.as_u64().unwrap() > 3);
    office.home.say("again").ok();
    let verified = office.home.run(&["audit", "verify", "--json"]).json();
    assert_eq!(
        (&verified["expired"], &verified["records"]),
        (&dropped, &json!(store.keys("audit:").len()))
    );

    let first = store.keys("audit:").remove(0);
    store.state().records.remove(&first);
    office.home.run(&["audit", "verify"]).failed().has("is missing");
    office.home.run(&["storage", "prune"]).ok();
    office.home.run(&["audit", "verify"]).failed().has("is missing");
}

#[test]
fn a_period_that_could_mean_two_things_is_refused() {
    for period in ["0", "'never'", "'-3 days'", "'1M'", "'1y 6m'"] {
        let home = Home::with(&format!("retention.audit = {period}"));
        home.run(&["storage", "prune"]).one_error().has("line 1").has("\"forever\"");
    }
}
