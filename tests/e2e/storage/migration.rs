//! `storage migrate`.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{Finished, Home, Office, SECRET, Store, Text, runtimes};

fn migrate(home: &Home, options: &[&str]) -> Finished {
    home.run(&[&["storage", "migrate"], options].concat())
}

fn office_with_a_past() -> (Office, Store) {
    let (office, store) = (Office::with("# Mine"), Store::start());
    store.install(&office.home);
    office.home.say("the first words").ok();
    office.raise();
    (office, store)
}

#[test]
fn everything_moves_and_the_source_stays_as_it_was() {
    runtimes();
    let (Office { home, .. }, store) = office_with_a_past();
    home.probe("offline", json!([{ "say": "kept" }, { "keep": "key" }])).ok();

    let before = home.files_in("storage");
    let migrated = migrate(&home, &["--to", "sqlite"]);
    migrated.stderr.has("Copying").has("Verifying");
    migrated.ok().has("verified");
    home.say("on sqlite").ok();
    assert!(home.files_in("storage") == before);

    let before = home.files_in("data");
    assert!(before[&home.path("data/triggerfish.db")].starts_with(b"SQLite format 3"));
    migrate(&home, &["--to", "remote"]).ok();
    assert!(home.files_in("data") == before);

    let before = store.state().records.clone();
    migrate(&home, &["--to", "redb"]).failed().has("--overwrite");
    migrate(&home, &["--to", "redb", "--overwrite"]).ok();
    assert_eq!(store.state().records, before);

    home.transcript().has("the first words").has(SECRET).has("on sqlite");
    assert_eq!(home.taint(), "CONFIDENTIAL");
    assert_eq!(home.seen("offline", json!([{ "recall": ["key", null] }])), json!([["kept"]]));
    home.config().has("# Mine");
}

#[test]
fn an_interrupted_copy_cannot_be_opened_and_is_resumed() {
    let (office, store) = office_with_a_past();
    let (home, config) = (&office.home, office.home.config());
    store.state().fails = Some(("audit:", 5));
    migrate(home, &["--to", "remote"]).failed().has("`redb`, which is still in use");
    assert_eq!(home.config(), config);

    office.configure(Store::SECTION);
    home.say("hello").one_error().has("did not finish");
    home.configure(&config);
    store.state().fails = None;
    let migrated = migrate(home, &["--to", "remote", "--json"]).json();
    assert_eq!(migrated["written"], migrated["records"].as_u64().unwrap() - 5);
    home.transcript().has("the first words");
}

#[test]
fn a_copy_that_reads_back_wrong_is_not_used() {
    let (Office { home, .. }, store) = office_with_a_past();
    store.state().forgets = Some("taint:");
    migrate(&home, &["--to", "remote"]).failed().has("differs from the original");
    home.config().lacks("remote");
}

#[test]
fn the_config_may_be_edited_first() {
    let (office, _store) = office_with_a_past();
    office.configure(Store::SECTION);
    migrate(&office.home, &[]).one_error().has("--from");
    migrate(&office.home, &["--from", "redb"]).ok();
    office.home.transcript().has("the first words");
    migrate(&office.home, &[]).one_error().has("in `remote` already");
}

#[test]
fn a_running_gateway_moves_from_memory_and_loses_no_turn() {
    let office = Office::with("storage.component = 'memory'");
    let (home, is_done) = (&office.home, AtomicBool::new(false));
    let serve = home.serve();
    let turns = std::thread::scope(|scope| {
        let talk = scope.spawn(|| {
            let is_wanted = |turn: &usize| *turn < 5 || !is_done.load(Ordering::Relaxed);
            (0..).take_while(is_wanted).map(|turn| home.say(&format!("turn {turn}.")).ok()).count()
        });
        office.model.wait_for("turn 2.");
        let migrated = migrate(home, &["--to", "redb", "--overwrite"]);
        is_done.store(true, Ordering::Relaxed);
        migrated.ok();
        talk.join().unwrap()
    });
    drop(serve);
    assert_eq!(home.transcript().matches("  turn ").count(), turns);
}

#[test]
fn a_store_is_not_copied_onto_itself_under_another_name() {
    let (Office { home, .. }, store) = office_with_a_past();
    home.install("alias", "remote-store", "PUBLIC", &store.manifest());
    migrate(&home, &["--to", "remote"]).ok();
    let before = store.state().records.clone();
    migrate(&home, &["--to", "alias", "--overwrite"]).failed().has("the same storage");
    assert_eq!(store.state().records, before);
}

#[test]
fn one_component_at_two_addresses_can_be_gone_back_from() {
    let (office, old, new) = (Office::open(), Store::start(), Store::start());
    let manifest = "kind = 'storage'\nsettings.url.type = 'url'\nservices.server = { url = 'setting:url', methods = ['POST'] }";
    let home = &office.home;
    home.install("remote", "remote-store", "PUBLIC", manifest);
    for store in [&old, &new] {
        migrate(home, &["--to", "remote", "--set", &format!("url={}", store.server.url)]).ok();
        home.say("hello").ok();
    }
    for file in ["triggerfish.toml", "audit-head.remote"] {
        std::fs::rename(home.path(&format!("{file}.before-migration")), home.path(file)).unwrap();
    }
    assert_eq!(home.transcript().matches("hello").count(), 1);
}

#[test]
fn a_mistake_in_the_options_is_not_blamed_on_the_config() {
    let home = Home::with("");
    home.run(&["session", "list"]).ok();
    for (name, problem) in [("postgress", "did you mean `postgres`?"), ("s3", "needs `")] {
        migrate(&home, &["--to", name])
            .one_error()
            .has("--to and --set: ")
            .has(problem)
            .lacks("line");
    }
}
