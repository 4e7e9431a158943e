//! A backend can neither read what it keeps nor relabel it. Its tampering with the audit log
//! is in `audit.rs`.

use serde_json::json;

use crate::support::{Office, SECRET, Store, Text};

fn office_on_remote_storage() -> (Office, Store) {
    let (office, store) = (Office::open(), Store::start());
    store.install(&office.home);
    office.configure(Store::SECTION);
    (office, store)
}

#[test]
fn a_backend_sees_no_text_name_or_label() {
    let (office, store) = office_on_remote_storage();
    office.raise();
    office.home.run(&["chat", "-m", "my diagnosis", "--session", "health-notes"]).ok();

    assert_eq!(store.keys("taint:").len(), 2);
    let seen = store.server.all();
    for text in [SECRET, "diagnosis", "health-notes", "terminal", "CONFIDENTIAL", "PUBLIC"] {
        seen.lacks(text);
    }
}

#[test]
fn rolling_back_or_deleting_a_taint_record_gains_nothing() {
    let (office, store) = office_on_remote_storage();
    office.home.say("hello").ok();
    let key = store.keys("taint:").remove(0);
    let clean = store.state().records[&key].clone();
    office.raise();

    store.state().records.insert(key.clone(), clean);
    office.home.probe("post", json!([office.post()])).failed().has("Rule no-write-down");
    store.state().records.remove(&key);
    office.home.probe("post", json!([office.post()])).failed().has("Rule no-write-down");
    assert!(office.board.received().is_empty());
}

#[test]
fn a_value_moved_to_another_key_does_not_open() {
    let (office, store) = office_on_remote_storage();
    office.home.run(&["chat", "-m", "hello", "--session", "clean"]).ok();
    let clean = store.keys("sessions:");
    office.raise();

    let raised = store.keys("sessions:").into_iter().rfind(|key| !clean.contains(key)).unwrap();
    let moved = store.state().records[&raised].clone();
    store.state().records.insert(clean[1].clone(), moved);
    office
        .home
        .run(&["chat", "-m", "go on", "--session", "clean"])
        .failed()
        .has("damaged or was altered");
    office.model.server.all().lacks(SECRET);

    office.home.run(&["session", "reset", "clean"]).ok();
    office.home.run(&["chat", "-m", "go on", "--session", "clean"]).ok();
}

#[test]
fn an_emptied_or_foreign_store_is_not_taken_for_a_new_one() {
    let (office, store) = office_on_remote_storage();
    office.raise();
    let records = std::mem::take(&mut store.state().records);
    office.home.run(&["session", "list"]).one_error().has("empty or was replaced");
    assert!(store.keys("").is_empty());

    store.state().records.insert("theirs".to_owned(), "data".to_owned());
    office.home.run(&["session", "list"]).one_error().has("another program's data");
    store
        .state()
        .records
        .insert("meta:format".to_owned(), json!({ "triggerfish_format": 999 }).to_string());
    office.home.run(&["session", "list"]).one_error().has("upgrade Triggerfish");

    store.state().records = records;
    assert_eq!(office.home.taint(), "CONFIDENTIAL");
}
