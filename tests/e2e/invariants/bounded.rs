//! A guest that passes a limit is stopped, and the host goes on. The other limits are in
//! `plugins/misbehaviour.rs`, for each language.

use serde_json::json;

use crate::support::{Home, Office, Platform, Reply, Text, event};

fn is_stopped(cases: &[(&str, &str)]) {
    let home = Home::with("");
    home.install("probe", "probe", "PUBLIC", "");
    let _serve = home.serve();
    for (step, cause) in cases {
        home.probe("probe", json!([step]))
            .failed()
            .has(&format!("`probe` was stopped because {cause}"));
        let stopped =
            home.audit().into_iter().rfind(|record| record["event"] == "guest_stopped").unwrap();
        stopped["cause"].to_string().has(cause);
        home.probe("probe", json!(["count"])).ok();
    }
}

#[test]
fn memory_handles_stack_and_computing_are_limited() {
    is_stopped(&[
        ("allocate", "it asked for more than 128 MiB of memory"),
        ("flood_handles", "it held more than 512 handles"),
        ("recurse", "it crashed (wasm trap: call stack exhausted)"),
        ("crash", "it crashed"),
        ("spin", "it computed for more than 5 seconds"),
    ]);
}

#[test]
fn a_model_that_will_not_stop_is_stopped() {
    let office = Office::open();
    let (pieces, reply) = Reply::stream();
    (0..80).for_each(|_| pieces.send(event(json!({ "content": "x".repeat(64 << 10) }))).unwrap());
    office.model.will([reply]);
    office.home.say("go on").stderr.has("`openai` was stopped because it produced more than 4 MiB");
}

#[test]
fn a_dead_adapter_restarts_with_back_off() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nowners = 'ann'");
    platform.script.lock().unwrap().faults = vec!["not JSON", "use the terminal"];

    let serve = office.home.serve();
    platform.ask(json!({ "from": "ann", "text": "hello" }), "Reply");
    let log = serve.output();
    log.has("restarts in 250ms: `relay` was stopped because it used something that its manifest was not granted");
    log.has("restarts in 500ms").lacks("a remote channel wrote this");
}
