//! `backup` and `restore`.

use std::fs;

use serde_json::json;

use crate::channels::Branches;
use crate::support::{Home, Office, Running, SECRET, Store, Text, call, calls};

/// The file, and the recovery key.
fn back_up(home: &Home) -> (String, String) {
    let file = home.path("../backup").display().to_string();
    home.run(&["backup", &file]).ok();
    (file, home.run(&["storage", "recovery-key"]).ok())
}

#[test]
fn a_whole_installation_moves_sealed_to_an_empty_home_or_one_that_init_made() {
    let office = Office::open();
    let Office { home: old, model, crm, .. } = &office;
    old.pipe(&["connect", "crm"], "the-crm-token").ok();
    old.run(&["user", "add", "annika", "--level", "INTERNAL"]).ok();
    fs::write(old.path("persona.md"), "Speak like a pirate").unwrap();
    office.raise();
    let (file, key) = back_up(old);
    let text = fs::read_to_string(&file).unwrap();
    for plain in [SECRET, "pirate", "annika", "the-crm-token", "providers.main", key.trim()] {
        text.lacks(plain);
    }

    let (empty, made) = (Home::empty(), Home::empty());
    let url = format!("{}/v1", model.server.url);
    made.run(&["init", "--provider", "local", "--model", "mock", "--base-url", &url]).ok();
    for new in [empty, made] {
        new.pipe(&["restore", &file], &key).ok();
        assert_eq!((new.config(), new.taint()), (old.config(), old.taint()));
        for listing in [["user", "list"], ["component", "list"]] {
            assert_eq!(new.run(&listing).ok(), old.run(&listing).ok());
        }
        new.probe("read", json!([office.read()])).ok();
        assert_eq!(crm.received().pop().unwrap().header("authorization"), "Bearer the-crm-token");
        new.say("hello").ok();
        model.requests().pop().unwrap().to_string().has("pirate").has(SECRET);
        new.run(&["doctor"]).ok();
    }
}

#[test]
fn a_restore_replaces_nothing_unasked_and_keeps_what_it_replaces() {
    let (Office { home: old, .. }, Office { home: used, .. }) = (Office::open(), Office::open());
    old.say("from the backup").ok();
    used.say("from this home").ok();
    let ((file, key), config) = (back_up(&old), used.config());
    used.pipe(&["restore", &file], &key).failed().has("--overwrite");
    used.pipe(&["restore", &file, "--overwrite"], &"0".repeat(64)).failed().has("another key");
    used.transcript().has("from this home");

    used.pipe(&["restore", &file, "--overwrite"], &key).ok().has("before-restore.1");
    used.transcript().has("from the backup");
    let mut earlier = used.command(&["session", "show", "terminal"]);
    let shown = earlier.env("TRIGGERFISH_HOME", used.path("before-restore.1")).output().unwrap();
    String::from_utf8_lossy(&shown.stdout).has("from this home");
    assert_eq!(fs::read_to_string(used.path("before-restore.1/triggerfish.toml")).unwrap(), config);
}

#[test]
fn a_restore_that_was_cut_short_while_moving_in_is_finished() {
    let (Office { home: restored, .. }, home) = (Office::open(), Home::with("vouching = false"));
    restored.say("from the backup").ok();
    fs::rename(restored.path(""), home.path("restore.ready")).unwrap();
    home.transcript().has("from the backup");
    assert!(home.path("before-restore.1/triggerfish.toml").exists());
}

#[test]
fn a_backup_is_replaced_only_by_one_that_holds_all_of_it() {
    let (Office { home, .. }, Office { home: other, .. }) = (Office::open(), Office::open());
    let (file, _) = back_up(&home);
    let good = fs::read(&file).unwrap();
    other.run(&["backup", &file]).one_error().has("another store");
    other.run(&["storage", "export", &file]).one_error().has("another store");
    home.run(&["storage", "export", &file]).one_error().has("whole installation");
    assert_eq!(fs::read(&file).unwrap(), good);
    home.run(&["backup", &file]).ok();
    assert_ne!(fs::read(&file).unwrap(), good);
}

#[test]
fn a_message_that_was_waiting_in_the_backup_is_not_acted_on_again() {
    let branches = Branches::open("");
    let (serve, Branches { office, public, .. }) = (branches.serve(), &branches);
    let post = json!({ "steps": [office.post()] });
    let go_on = office.model.will_hold(call("post", &post));
    let id = public.post(json!({ "from": "olga", "text": "pay the bill" }));
    office.model.wait_for("pay the bill");
    let (file, key) = back_up(&office.home);
    go_on();
    public.answer_to(&id, "Reply");
    drop(serve);

    let new = Home::empty();
    new.pipe(&["restore", &file], &key).ok();
    office.model.will([calls("post", &post)]);
    let _serve = new.serve();
    // The first is the receipt from before the restore.
    public.texts("Notice", 2)[1].has("was not acted on");
    assert_eq!(office.board.received().len(), 1);
}

#[test]
fn a_store_that_was_taken_back_never_replaces_the_backup_of_what_it_lost() {
    let Office { home, .. } = Office::open();
    let (first, _) = back_up(&home);
    home.say("only in the second").ok();
    home.run(&["backup", "second"]).ok();
    home.run(&["restore", &first, "--overwrite"]).ok();
    for _ in 0..4 {
        home.say("something else").ok();
        home.run(&["backup", "second"]).one_error().has("history that this store lacks");
    }
    home.run(&["backup", &first]).ok();
}

#[test]
fn a_database_that_is_ahead_of_the_backup_is_left_as_it_is() {
    let (office, store) = (Office::open(), Store::start());
    store.install(&office.home);
    office.configure(Store::SECTION);
    let (file, _) = back_up(&office.home);
    office.home.say("since the backup").ok();
    office.home.run(&["restore", &file, "--overwrite"]).ok().has("left as it is");
    office.home.transcript().has("since the backup");
}

#[test]
fn a_home_that_took_only_the_store_does_not_replace_the_whole_backup() {
    let (Office { home, .. }, new) = (Office::open(), Home::empty());
    let (file, key) = back_up(&home);
    new.pipe(&["storage", "import", &file], &key).ok();
    new.run(&["backup", &file]).one_error().has("were not imported");
    home.run(&["storage", "import", &file, "--overwrite"]).ok();
    home.run(&["backup", &file]).ok();
    for own in ["home/components/backup", "home/secrets.json"] {
        home.run(&["backup", own]).one_error().has("the home's own files");
    }
}

#[test]
fn with_the_key_in_the_environment_the_old_one_is_set_aside_with_its_home() {
    let (Office { home: old, .. }, Office { home: used, .. }) = (Office::open(), Office::open());
    let ((file, key), own) = (back_up(&old), fs::read(used.path("storage.key")).unwrap());
    let restore = |more: &[&str]| {
        let mut command = used.command(&[&["restore", &file], more].concat());
        Running::start(command.env("TRIGGERFISH_KEY", &key)).finish()
    };
    restore(&[]).failed().has("--overwrite");
    restore(&["--overwrite"]).ok();
    assert_eq!(fs::read(used.path("before-restore.1/storage.key")).unwrap(), own);
    assert!(!used.path("storage.key").exists());
}
