//! What was acknowledged stays, and what is broken can be mended.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::channels::Branches;
use crate::support::{Office, Server, Store, Text, eventually, guest};

#[test]
fn an_acknowledged_command_outlasts_a_crash() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    for round in 0..5 {
        let serve = office.home.serve();
        public.tell("olga", &format!("<old {round}>"), "Reply");
        public.post(json!({ "from": "olga", "text": format!("/remember <note {round}>") }));
        public.post(json!({ "from": "olga", "text": "/new" }));
        public.wait_until_acknowledged();
        drop(serve);

        let _serve = office.home.serve();
        public.tell("olga", "hello", "Reply");
        assert_eq!(office.model.last_shown(), ["user: hello"]);
        let is_kept =
            || public.tell("olga", "/remember", "Answer").contains(&format!("<note {round}>"));
        eventually(String::new, || is_kept().then_some(()));
    }
}

#[test]
fn the_home_stays_locked_and_reachable_when_run_is_deleted() {
    let Office { home, .. } = Office::open();
    let serve = home.serve();
    home.say("before").ok();
    fs::remove_dir_all(home.path("run")).unwrap();
    home.say("afterwards").ok();
    assert_eq!(home.run(&["reload", "--json"]).json()["running"], true);
    drop(serve);
    home.transcript().has("before").has("afterwards");
}

#[test]
fn a_store_that_was_parted_from_its_journal_is_refused_until_that_is_back() {
    let Office { home, .. } = Office::open();
    let serve = home.serve();
    home.say("the newest words").ok();
    drop(serve);
    let (journal, away) = (home.path("storage/redb/triggerfish.journal"), home.path("../journal"));
    fs::rename(&journal, &away).unwrap();
    home.say("hello").one_error().has("triggerfish.journal");
    fs::rename(&away, &journal).unwrap();
    home.transcript().has("the newest words");
}

#[test]
fn storage_that_has_lost_its_newest_commits_is_not_written_to() {
    let (office, store) = (Office::open(), Store::start());
    store.install(&office.home);
    office.configure(Store::SECTION);
    office.home.say("first").ok();
    let older = store.state().records.clone();
    office.home.say("second").ok();
    store.state().records.clone_from(&older);
    office.home.say("third").one_error().has("lost its newest commits");
    office.home.run(&["audit", "verify"]).failed();
    assert_eq!(store.state().records, older);
}

#[test]
fn a_storage_update_that_fails_can_be_rolled_back_and_all_of_it_is_audited() {
    let (Office { home, .. }, store) = (Office::open(), Store::start());
    store.install(&home);
    home.configure(&format!("{}{}", Store::SECTION, home.config()));
    home.say("kept").ok();
    let (nowhere, _held) = Server::down();
    let broken = store.manifest().replace(&store.server.url, &nowhere);
    home.run(&["component", "add", &home.package("remote", guest("remote-store"), &broken)]).ok();
    home.run(&["component", "classify", "remote", "INTERNAL"]).ok();

    home.say("hello").failed().has("component rollback remote");
    home.run(&["component", "list"]).ok().has("remote");
    home.run(&["doctor"]).failed().has("PROBLEM");
    home.run(&["component", "block", "probe"]).failed().has("cannot be audited");
    home.run(&["component", "rollback", "remote"]).ok();
    home.transcript().has("kept");
    home.run(&["audit", "tail", "-n", "100"]).ok().has("marked INTERNAL component `remote`");
}

#[test]
fn a_hangup_reloads_and_a_missing_config_is_not_taken_for_an_empty_one() {
    let office = Office::open();
    let serve = office.home.serve();
    office.configure("vouching = false");
    serve.signal(Signal::HUP);
    serve.wait_for("added vouching");

    fs::remove_file(office.home.path("triggerfish.toml")).unwrap();
    office.home.run(&["reload"]).failed().has("is missing");
    serve.signal(Signal::HUP);
    serve.wait_for("is missing");
    office.home.say("hello").ok();
}

#[test]
fn a_notification_that_was_refused_is_sent_when_the_person_next_writes() {
    let branches = Branches::open("");
    let Branches { office: Office { home, .. }, public, .. } = &branches;
    let _serve = home.serve();
    public.tell("olga", "/status", "Answer");
    public.script.lock().unwrap().blocks_sends = true;
    home.run(&["notification", "send", "the parcel has come"]).ok();
    public.texts("Notification", 1);
    eventually(String::new, || {
        home.run(&["channel", "list"]).ok().contains("could not send").then_some(())
    });
    public.script.lock().unwrap().blocks_sends = false;
    public.tell("olga", "/status", "Answer");
    public.texts("Notification", 2)[1].has("the parcel has come");
}
