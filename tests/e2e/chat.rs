//! Conversations: streaming, tools, sessions and the slash commands.

use serde_json::json;

use crate::support::{Office, Platform, Reply, SECRET, Text, calls, event, says};

#[test]
fn a_reply_is_shown_as_it_arrives() {
    let office = Office::open();
    let (pieces, reply) = Reply::stream();
    office.model.will([reply]);
    let chat = office.home.start(&["chat", "-m", "hello"]);
    for piece in ["Grüß ", "dich"] {
        pieces.send(event(json!({ "content": piece }))).unwrap();
        chat.wait_for(piece);
    }
    pieces.send("data: [DONE]\n\n".to_owned()).unwrap();
    assert_eq!(chat.finish().ok(), "Grüß dich\n");
}

#[test]
fn the_conversation_and_its_taint_survive_a_restart() {
    let office = Office::open();
    office.model.will([
        says(&["hi"]),
        calls("read", json!({ "steps": [office.read()] })),
        says(&["read"]),
    ]);
    let first = office.home.pipe(&["chat"], "hello\r\n\nlook it up\n");
    first.stderr.has("· read {\"steps\"");
    assert_eq!(first.ok(), "hi\nread\n");

    office.home.say("and now?").ok();
    let shown = office.model.last_shown();
    assert_eq!(shown[..3], ["user: hello", "assistant: hi", "user: look it up"]);
    shown[4].has("tool: ").has(SECRET);
    assert_eq!(office.home.taint(), "CONFIDENTIAL");
    office.home.assert_nowhere_on_disk(SECRET);
    office.home.assert_nowhere_on_disk("look it up");
}

#[test]
fn sessions_are_kept_apart_and_found_by_name_or_id() {
    let office = Office::open();
    office.raise();
    office.home.run(&["chat", "-m", "one", "--session", "work"]).ok();
    assert_eq!(office.model.last_shown(), ["user: one"]);

    let sessions = office.home.run(&["session", "list", "--json"]).json();
    assert_eq!(
        (&sessions[1]["conversation"], &sessions[1]["taint"]),
        (&json!("work"), &json!("PUBLIC"))
    );
    let id = format!("{:.8}", sessions[1]["id"].as_str().unwrap());
    office.home.run(&["chat", "-m", "two", "--session", &id]).ok();
    office.home.run(&["session", "show", "work"]).ok().has("owner:\n  one").has("owner:\n  two");

    office.home.run(&["session", "reset", &id]).ok();
    office.home.run(&["session", "show", "work"]).ok().lacks("owner:");
    office.home.run(&["session", "reset", "wrok"]).one_error().has("no session `wrok`");
    assert_eq!(office.home.taint(), "CONFIDENTIAL");
}

#[test]
fn a_call_with_no_session_leaves_none_behind() {
    let office = Office::open();
    let result = office
        .home
        .run(&["tool", "run", "read", &json!({ "steps": [office.read()] }).to_string()])
        .json();
    assert_eq!(result["classification"], "CONFIDENTIAL");
    assert_eq!(office.home.run(&["session", "list", "--json"]).json(), json!([]));
    office.home.run(&["tool", "run", "read", "{oops"]).one_error().has("not valid JSON");
    office.home.run(&["tool", "run", "probe"]).one_error().has("run one of its tools");
}

#[test]
fn the_host_answers_slash_commands_without_the_model() {
    let office = Office::open();
    office.home.probe("mail", json!([office.read()])).ok();
    office.home.probe("post", json!([])).failed();

    office.home.say("/status").ok().has("This session is CONFIDENTIAL").has("outside content");
    office
        .home
        .say("/why")
        .ok()
        .has("when it read service `crm` through `mail`")
        .has("Last refusal: Stopped the call to `post`");
    office.home.say("/new please").one_error().has("not a command");
    assert_eq!(office.home.taint(), "CONFIDENTIAL");
    office
        .home
        .pipe(&["chat"], "/clear\n/status\n/help\n/quit\nnever read\n")
        .ok()
        .has("This session is PUBLIC")
        .has("/stop");
    assert!(office.model.requests().is_empty());
}

#[test]
fn a_model_cannot_send_control_sequences_to_the_terminal() {
    let office = Office::open();
    office.model.will([says(&["a\u{1b}[2J\u{1b}]52;c;eA==\u{7}\u{202e}b"])]);
    let shown =
        office.home.say("hello").ok() + &office.home.run(&["session", "show", "terminal"]).ok();
    shown.has("[2J").lacks("\u{1b}").lacks("\u{7}").lacks("\u{202e}");
}

#[test]
fn messages_keep_their_order_behind_a_slow_turn_and_stop_does_not_wait() {
    let (office, platform) = (Office::open(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nowners = 'ann'");
    let (_unfinished, reply) = Reply::stream();
    office.model.will([reply]);
    let _serve = office.home.serve();

    let ids = ["slow", "one", "two", "three"]
        .map(|text| platform.post(json!({ "from": "ann", "text": text })));
    office.model.server.wait_for(|_| true);
    platform.post(json!({ "from": "ann", "text": "/stop" }));
    platform.answer_to(&ids[3], "Reply");

    let sent: Vec<_> =
        platform.sent().iter().map(|sent| json!([sent["in_reply_to"], sent["text"]])).collect();
    assert_eq!(
        json!(sent),
        json!([[ids[0], "Stopped."], [ids[1], "ok"], [ids[2], "ok"], [ids[3], "ok"]])
    );
}

#[test]
fn a_message_past_the_limit_is_turned_away() {
    let office = Office::open();
    office
        .home
        .pipe(&["chat"], &format!("{}\nhello\n", "x".repeat((1 << 20) + 1)))
        .failed()
        .has("limit of 1 MiB");
    assert_eq!(office.model.last_shown(), ["user: hello"]);
}
