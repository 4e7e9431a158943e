//! What is done is what was asked for and approved.

use std::fs;

use serde_json::json;

use crate::channels::Branches;
use crate::support::{Home, Office, Reply, Server, Text, calls, runtimes};

#[test]
fn a_long_integer_passes_through_typescript_unchanged() {
    runtimes();
    let (home, service) =
        (Home::with(""), Server::start(|_| Reply::text(r#"{"id":9007199254740993}"#)));
    let source = "export async function execute(sdk) {
        const payload = await sdk.query_as_user('s', { endpoint: 'x', method: 'POST', body: sdk.arguments });
        sdk.emitData({ classification: 'PUBLIC', payload, source: 's' });
        return { success: true };
    }";
    let manifest = format!("services.s = {{ url = '{}', methods = ['POST'] }}", service.url);
    home.run(&["component", "add", &home.folder_of("pay", &[("plugin.ts", source)], &manifest)])
        .ok();
    home.run(&["component", "classify", "pay", "PUBLIC"]).ok();
    let answer = home.run(&["tool", "run", "pay", r#"{"id":1234567890123456789}"#]).payload();
    assert_eq!(service.received()[0].body, r#"{"id":1234567890123456789}"#);
    assert_eq!(answer, json!({ "id": 9_007_199_254_740_993_u64 }));
}

#[test]
fn typescript_keeps_a_dates_zone_and_a_buffers_bytes() {
    let source = "export function execute(sdk) {
        const options = { timeZone: 'Asia/Tokyo', hour: '2-digit', minute: '2-digit', hour12: false };
        const time = new Date('2026-06-01T00:30Z').toLocaleString('en-US', options);
        const payload = { time, bytes: new Uint8Array([1, 2]).buffer };
        sdk.emitData({ classification: 'PUBLIC', payload, source: 'here' });
        return { success: true };
    }";
    let payload = Home::with("").run_script(&[("plugin.ts", source)]).payload();
    assert_eq!(payload, json!({ "time": "09:30", "bytes": [1, 2] }));
}

#[test]
fn a_call_too_long_to_show_in_a_chat_cannot_be_approved_there() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    branches
        .configure("[[rules]]\nid = 'ask'\nhook = 'PRE_TOOL_CALL'\naction = 'REQUIRE_APPROVAL'");
    let (_serve, long) = (office.home.serve(), "word ".repeat(2000));
    office.model.will([calls("post", json!({ "steps": [{ "say": long }, office.post()] }))]);
    let id = public.post(json!({ "from": "olga", "text": "post it" }));
    public.answer_to(&id, "Approval").to_string().lacks("/approve");
    public.tell("olga", "/approve", "Error").has("cannot be shown here");
    assert!(office.board.received().is_empty());

    let waiting = &office.home.run(&["approval", "list", "--json"]).json()[0];
    waiting["content"].as_str().unwrap().has(&long);
    office.home.run(&["approval", "approve", &waiting["id"].to_string()]).ok();
    office.board.wait_for(|request| request.body.contains(&long));
}

#[test]
fn a_reset_cancels_the_messages_that_were_queued() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    for in_the_chat in [true, false] {
        let _held = office.model.will_hold(json!({ "content": "late" }));
        let [_, queued] = [format!("running {in_the_chat}"), "queued".to_owned()]
            .map(|text| public.post(json!({ "from": "olga", "text": text })));
        office.model.wait_for(&format!("running {in_the_chat}"));
        public.wait_until_acknowledged();
        if in_the_chat {
            public.tell("olga", "/new", "Answer");
        } else {
            office.home.run(&["session", "reset", "room"]).ok();
        }
        public.answer_to(&queued, "Notice").to_string().has("Stopped");
        public.tell("olga", "hello", "Reply");
        assert_eq!(office.model.last_shown(), ["user: hello"]);
    }
    office.model.server.all().lacks("queued");
}

#[test]
fn a_request_that_failed_is_closed_before_the_next() {
    let Office { home, model, .. } = Office::open();
    model.will([Reply::text("no").status(401)]);
    home.say("delete everything").failed();
    home.say("what time is it?").ok();
    let shown = model.last_shown();
    assert_eq!([&shown[0], &shown[2]], ["user: delete everything", "user: what time is it?"]);
    shown[1].has("assistant: ").has("will not go on with it");
}

#[test]
fn a_job_is_shown_in_its_zone_and_moves_with_the_users() {
    let home = Home::with("notifications.time_zone = 'Europe/Berlin'");
    home.run(&["schedule", "add", "2040-01-31 09:00", "x"]).ok().has("09:00:00 CET");
    home.run(&["schedule", "add", "2040-02-01 09:00[Asia/Tokyo]", "x"]).ok().has("09:00:00 JST");
    home.configure("notifications.time_zone = 'America/New_York'");
    let jobs = home.run(&["schedule", "list", "--json"]).json();
    assert_eq!(
        [&jobs[0]["next_run"], &jobs[1]["next_run"]],
        ["2040-01-31T14:00:00Z", "2040-02-01T00:00:00Z"]
    );
}

#[test]
fn writing_to_a_link_in_a_mount_changes_its_target() {
    let home = Home::with("");
    let notes = home.path("../notes");
    fs::create_dir(&notes).unwrap();
    fs::write(notes.join("real.txt"), "old").unwrap();
    std::os::unix::fs::symlink("real.txt", notes.join("link.txt")).unwrap();
    let mount = format!("{{ path = '{}', level = 'PUBLIC', writable = true }}", notes.display());
    home.configure(&format!("plugins.workspace.mounts.notes = {mount}"));
    home.run(&["component", "classify", "workspace", "PUBLIC"]).ok();
    home.run(&[
        "tool",
        "run",
        "write_mount",
        r#"{"mount":"notes","path":"link.txt","text":"new"}"#,
    ])
    .ok();
    assert!(notes.join("link.txt").is_symlink());
    assert_eq!(fs::read_to_string(notes.join("real.txt")).unwrap(), "new");
}

#[test]
fn deleting_a_memory_does_not_reach_above_the_session() {
    let office = Office::open();
    office.home.run(&["component", "classify", "memories", "RESTRICTED"]).ok();
    let call = |session, tool, arguments| {
        office.home.run(&["tool", "run", tool, arguments, "--session", session])
    };
    office.raise();
    call("terminal", "save_memory", r#"{"key":"deal","text":"a merger"}"#).ok();
    call("clean", "delete_memory", r#"{"key":"deal"}"#)
        .failed()
        .has("at this session's level or below");
    call("terminal", "list_memories", "{}").ok().has("deal");
}
