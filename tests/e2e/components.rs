//! Swapping components, and their way from a folder to being trusted.

use std::fs;

use serde_json::json;

use crate::support::{Home, Model, Office, Platform, Running, Store, Text, guest};

#[test]
fn storage_is_swapped_in_the_config() {
    let (model, store) = (Model::start(), Store::start());
    let home = Home::with("");
    store.install(&home);
    let talk_on = |storage: &str| {
        home.configure(&format!(
            "storage.component = '{storage}'\n{}",
            model.section("main", "PUBLIC")
        ));
        home.pipe(&["chat"], &format!("on {storage}\nagain\n")).ok();
        home.run(&["audit", "verify"]).ok();
        model
            .last_shown()
            .iter()
            .filter(|line| line.starts_with("user: on"))
            .cloned()
            .collect::<Vec<_>>()
    };

    for (storage, remembered) in
        [("redb", 1), ("memory", 1), ("remote", 1), ("memory", 1), ("redb", 2), ("remote", 2)]
    {
        assert_eq!(talk_on(storage), vec![format!("user: on {storage}"); remembered]);
    }
    assert_eq!(store.keys("sessions:").len(), 8);
}

#[test]
fn a_provider_is_swapped_in_the_config() {
    let model = Model::start();
    let home = Home::with(&(model.section("main", "PUBLIC") + "max_output_tokens = 9"));
    home.say("one").ok();
    home.configure(
        &(model.section("main", "PUBLIC").replace("openai", "local") + "max_output_tokens = 9"),
    );
    home.say("two").ok();
    let requests = model.requests();
    assert_eq!(
        (&requests[0]["max_completion_tokens"], &requests[1]["max_tokens"]),
        (&json!(9), &json!(9))
    );

    home.configure("[providers.main]\ncomponent = 'mine'\nscript = [{ steps = [{ say = 'from a third party' }] }]");
    home.say("three").one_error().has("line 1: no component `mine`");
    let folder = home.package(
        "mine",
        guest("llm-scripted"),
        "kind = 'provider'\nsettings.script.type = 'json'",
    );
    home.run(&["component", "add", &folder]).ok();
    home.say("three").one_error().has("`mine` is UNTRUSTED");
    home.run(&["component", "classify", "mine", "internal"]).ok();
    assert_eq!(home.pipe(&["chat"], "three\n").ok(), "from a third party\n");
    home.say("/status").ok().has("may rise to INTERNAL");
}

#[test]
fn storage_can_be_set_up_before_it_exists() {
    let (home, store) = (Home::with(Store::SECTION), Store::start());
    home.run(&["session", "list"]).one_error().has("no component `remote`");
    store.install(&home);
    let audit = home.audit();
    audit[1]["action"].to_string().has("marked PUBLIC");
    assert_eq!(audit[2]["component"], "remote");
    home.run(&["component", "remove", "remote"]).one_error().has("the storage in use");
    assert!(!home.path("storage/redb").exists());
}

#[test]
fn what_is_no_component_is_one_error_and_changes_nothing() {
    let home = Home::with("");
    home.install("probe", "probe", "PUBLIC", "");
    let before = home.run(&["component", "list", "--json"]).ok();
    let code = fs::read(guest("probe")).unwrap();
    let folder = home.package("probe", guest("probe"), "");
    let file = format!("{folder}/code.wasm");

    for (bytes, problem) in [
        (&b"just some text"[..], "is not a WebAssembly component"),
        (&[], "is not a WebAssembly component"),
        (b"\0asm\x01\0\0\0", "is not a WebAssembly component"),
        (&code[..code.len() / 2], "is not a valid WebAssembly component"),
        (&fs::read(guest("relay")).unwrap(), "is not a plugin for triggerfish:api@1.1.0"),
        (
            &replaced(&code, b"tools@1.1.0", b"tools@2.0.0"),
            "built for `triggerfish:api/tools@2.0.0`, and this host has triggerfish:api@1.1.0",
        ),
        (&replaced(&code, b"arguments", b"argumentz"), "is not a plugin for"),
    ] {
        fs::write(&file, bytes).unwrap();
        home.run(&["component", "add", &file]).one_error().has(problem);
    }
    home.run(&["component", "add", "nowhere"]).one_error().has("could not read");

    assert_eq!(home.run(&["component", "list", "--json"]).ok(), before);
    home.probe("probe", json!(["count"])).ok();
}

fn replaced(code: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut code = code.to_vec();
    while let Some(at) = code.windows(from.len()).position(|window| window == from) {
        code[at..at + to.len()].copy_from_slice(to);
    }
    code
}

#[test]
fn a_mistake_in_a_manifest_is_named() {
    let home = Home::with("");
    for (manifest, problem) in [
        (
            "[services.a]\nurl = 'http://127.0.0.1'\nmethod = ['GET']",
            "line 7: unknown key `method`; did you mean `methods`?",
        ),
        (
            "services.a = { url = 'http://127.0.0.1', methods = ['TRACE'] }",
            "`TRACE` is not a method",
        ),
        ("services.a.url = 'tracker.example'", "must be a URL that starts with"),
        ("grants = ['directory']", "only for kind \"storage\""),
        ("settings.token.type = 'secret'", "a plugin has no secret settings"),
        ("tools.t = { description = '', services = ['a'] }", "there is no service `a`"),
    ] {
        home.run(&["component", "add", &home.package("probe", guest("probe"), manifest)])
            .one_error()
            .has(problem);
    }
    home.run(&["component", "add", &home.package("redb", guest("probe"), "")])
        .one_error()
        .has("is taken");

    let folder = home.package("climber", guest("probe"), "");
    let manifest = fs::read_to_string(format!("{folder}/component.toml")).unwrap();
    fs::write(
        format!("{folder}/component.toml"),
        manifest.replace("code.wasm", "../probe/code.wasm"),
    )
    .unwrap();
    home.run(&["component", "add", &folder]).one_error().has("could not read");
}

#[test]
fn a_plugin_runs_and_is_offered_only_while_it_is_classified() {
    let model = Model::start();
    let home = Home::with(&model.section("main", "PUBLIC"));
    let _serve = home.serve();
    let is_offered = || {
        home.say("hello").ok();
        model.requests().pop().unwrap().get("tools").is_some()
    };

    home.run(&["component", "add", &home.package("probe", guest("probe"), "")])
        .ok()
        .has("UNTRUSTED");
    home.probe("probe", json!([])).one_error().has("`probe` is UNTRUSTED");
    assert!(!is_offered());

    home.run(&["component", "classify", "probe", "PUBLIC"]).ok();
    assert!(is_offered());
    home.run(&["component", "block", "probe"]).ok();
    home.probe("probe", json!([])).one_error().has("`probe` is blocked");
    assert!(!is_offered());

    home.run(&["component", "remove", "probe"]).ok();
    home.run(&["component", "inspect", "probe"]).one_error().has("no component `probe`");
    let actions: Vec<_> = home
        .audit()
        .into_iter()
        .filter(|record| record["event"] == "owner_action")
        .map(|mut record| record["action"].take())
        .collect();
    assert_eq!(actions, ["added", "marked PUBLIC", "marked BLOCKED", "removed"]);
}

#[test]
fn a_change_after_review_returns_a_plugin_to_review() {
    let office = Office::open();
    office
        .home
        .run(&["component", "inspect", "probe"])
        .ok()
        .has(&format!("service board: POST under {}", office.board.url))
        .has("yields PUBLIC, accepts PUBLIC")
        .has("mail (uses crm; claims to change nothing; returns outside content)");

    let manifest = office.home.path("components/probe/component.toml");
    fs::write(
        &manifest,
        fs::read_to_string(&manifest).unwrap().replace(", accepts = 'PUBLIC'", ""),
    )
    .unwrap();
    office.home.probe("post", json!([office.post()])).one_error().has("`probe` is UNTRUSTED");
}

#[test]
fn blocking_a_channel_stops_it_at_once() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nowners = 'ann'");
    let serve = office.home.serve();
    platform.ask(json!({ "from": "ann", "text": "hello" }), "Reply");

    office.home.run(&["component", "block", "relay"]).ok();
    serve.wait_for("channel `relay` is stopped");
    let id = platform.post(json!({ "from": "ann", "text": "still there?" }));
    office.home.run(&["component", "classify", "relay", "PUBLIC"]).ok();
    platform.answer_to(&id, "Reply");
}

#[test]
fn compiled_code_is_kept_and_a_damaged_copy_is_replaced() {
    let home = Home::with("storage.component = 'memory'");
    let list = || {
        Running::start(home.command(&["session", "list"]).env_remove("TRIGGERFISH_CACHE"))
            .finish()
            .ok()
    };
    list();
    let entry = fs::read_dir(home.path("cache")).unwrap().next().unwrap().unwrap().path();
    let (sound, written) =
        (fs::read(&entry).unwrap(), entry.metadata().unwrap().modified().unwrap());
    list();
    assert_eq!(entry.metadata().unwrap().modified().unwrap(), written);

    let mut damaged = sound.clone();
    damaged[sound.len() / 4] ^= 1;
    fs::write(&entry, damaged).unwrap();
    list();
    assert!(fs::read(&entry).unwrap() == sound);
}

#[test]
fn an_export_of_another_shape_is_refused_when_it_is_added() {
    let (home, code) =
        (Home::with(""), replaced(&fs::read(guest("relay")).unwrap(), b"typing", b"wyping"));
    let folder = home.folder_of("older", &[("code.wasm", code)], "kind = 'channel'");
    home.run(&["component", "add", &folder])
        .one_error()
        .has("`send` in `triggerfish:api/channel-sender@1.1.0` has another type");
}
