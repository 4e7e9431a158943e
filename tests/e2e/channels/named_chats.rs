//! `/chat`: several conversations in one place, each with its own level.

use serde_json::{Value, json};

use super::Branches;
use crate::support::{Office, SECRET, Text, calls};

fn olga(id: &str, text: &str) -> Value {
    json!({ "id": id, "from": "olga", "text": text })
}

#[test]
fn each_chat_has_its_own_conversation_and_level_and_the_choice_outlives_a_crash() {
    let branches = Branches::open("");
    let Branches { office, private, .. } = &branches;
    let serve = office.home.serve();
    office.model.will([calls("read", json!({ "steps": [office.read()] }))]);
    private.tell("olga", "look it up", "Reply");
    private.tell("olga", "/chat Lisbon  Trip", "Answer").has("`lisbon trip`").has("PUBLIC");
    drop(serve);

    let _serve = office.home.serve();
    private.tell("olga", "pack", "Reply");
    assert_eq!(office.model.last_shown(), ["user: pack"]);
    private.tell("olga", "/status", "Answer").has("is PUBLIC").has("lisbon trip");
    let list = private.tell("olga", "/chat", "Answer");
    list.has("`main`: CONFIDENTIAL\n").has("`lisbon trip`: PUBLIC (current)");
    office.home.assert_nowhere_on_disk("lisbon");

    office.home.run(&["session", "list"]).ok().has("room/lisbon trip");
    office.home.run(&["session", "show", "Lisbon trip"]).ok().has("pack").lacks(SECRET);
    office.home.run(&["session", "show", "room"]).ok().has(SECRET).lacks("pack");
    office.home.run(&["session", "reset", "room/lisbon trip"]).ok();
    private.tell("olga", "unpack", "Reply");
    assert_eq!(office.model.last_shown(), ["user: unpack"]);

    private.tell("olga", "/new", "Answer");
    private.tell("olga", "/chat MAIN", "Answer").has("`main`").has("CONFIDENTIAL");
    private.tell("olga", "and then", "Reply");
    office.model.requests().pop().unwrap().to_string().has(SECRET).lacks("pack");
    private.tell("olga", "/chat lisbon TRIP", "Answer").has("empty");
}

#[test]
fn a_batch_is_split_at_the_switch_and_nothing_redelivered_is_acted_on_again() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    public.ask(olga("a", "first"), "Reply");
    public.post_together([olga("b", "second"), olga("c", "/chat work"), olga("d", "third")]);
    public.texts("Reply", 3);

    public.post_together([olga("a", "first"), olga("b", "second")]);
    public.tell("olga", "fourth", "Reply");
    assert_eq!(office.model.last_shown(), ["user: third", "assistant: ok", "user: fourth"]);

    public.tell("olga", "/chat main", "Answer");
    public.post_together([olga("c", "/chat work"), olga("d", "third")]);
    public.tell("olga", "fifth", "Reply");
    assert_eq!(
        office.model.last_shown(),
        ["user: first", "assistant: ok", "user: second", "assistant: ok", "user: fifth"]
    );
    assert_eq!(office.model.requests().len(), 5);
}

#[test]
fn a_message_that_a_crash_interrupts_is_answered_in_the_chat_that_it_was_sent_in() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let serve = office.home.serve();
    let _never = office.model.will_hold(json!({ "content": "late" }));
    public.post_together([
        olga("a", "/chat work"),
        olga("b", "running"),
        olga("c", "waiting"),
        olga("d", "/chat main"),
    ]);
    office.model.wait_for("running");
    drop(serve);

    let _serve = office.home.serve();
    public.answer_to("c", "Reply");
    assert_eq!(office.model.last_shown(), ["user: running", "assistant: ok", "user: waiting"]);
    public.tell("olga", "here", "Reply");
    assert_eq!(office.model.last_shown(), ["user: here"]);
}

#[test]
fn stop_and_approve_reach_a_chat_that_was_left_unless_the_current_one_needs_them() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    let ask = || {
        let id = branches.steer(public, "olga", "post", branches.posting());
        public.answer_to(&id, "Approval");
        id
    };
    let in_main = ask();
    public.tell("olga", "/chat work", "Answer").has("`main` still waits for /approve");
    public.tell("olga", "yes", "Reply");
    assert_eq!(office.model.last_shown(), ["user: yes"]);

    let in_work = ask();
    public.tell("olga", "yes", "Error").has("Several");
    public.tell("olga", "/chat third", "Answer");
    public.tell("olga", "/approve", "Error").has("Several");
    public.tell("olga", "/chat work", "Approval").has("still open");
    public.post(json!({ "from": "olga", "text": "/stop" }));
    public.answer_to(&in_work, "Notice")["text"].to_string().has("Stopped");
    assert!(office.board.received().is_empty());

    public.post(json!({ "from": "olga", "text": "/approve" }));
    public.answer_to(&in_main, "Reply");
    assert_eq!(office.board.received().len(), 1);

    let in_work = ask();
    public.tell("olga", "/chat main", "Answer");
    public.post(json!({ "from": "olga", "text": "/stop" }));
    public.answer_to(&in_work, "Notice")["text"].to_string().has("Stopped");
    public.tell("olga", "/chat", "Answer").has("`main`: PUBLIC with outside content (current)");
}

#[test]
fn a_quotation_a_stranger_a_bad_name_and_one_chat_too_many_switch_nothing() {
    let branches = Branches::open("channels.public.strangers = 'PUBLIC'");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    let quoted = json!({ "from": "olga", "text": "/chat work", "forwarded": true });
    public.ask(quoted, "Error").has("not obeyed");
    public.tell("sam", "/chat work", "Error").has("only for the owner");
    public.tell("sam", "/chat", "Error").has("only for the owner");
    public.tell("sam", "/status", "Answer").lacks("work");
    for name in [&"x".repeat(41), "work\nand a message"] {
        public.tell("olga", &format!("/chat {name}"), "Error").has("40 characters");
    }
    public.tell("olga", "/chat", "Answer").has("`main`: PUBLIC (current)").lacks("work");

    for number in 2..=20 {
        public.tell("olga", &format!("/chat number {number}"), "Answer");
        public.tell("olga", "hello", "Reply");
    }
    public.tell("olga", "/chat another", "Error").has("20 chats");
    public.tell("olga", "/chat number 7", "Answer");
    public.tell("olga", "/new", "Answer");
    public.tell("olga", "/chat another", "Answer");
    public.tell("olga", "/chat", "Answer").has("another").has("number 8").lacks("number 7");
}

#[test]
fn at_the_terminal_a_chat_is_the_session_of_that_name() {
    let office = Office::open();
    let Office { home, model, .. } = &office;
    home.run(&["chat", "-m", "one", "--session", "work"]).ok();
    home.pipe(&["chat"], "in main\n/chat Work\ntwo\n/chat\n").ok().has("`work`: PUBLIC (current)");
    assert_eq!(model.last_shown(), ["user: one", "assistant: ok", "user: two"]);

    home.say("three").ok();
    assert_eq!(model.last_shown().len(), 5);
    home.run(&["chat", "-m", "again", "--session", "terminal"]).ok();
    assert_eq!(model.last_shown(), ["user: in main", "assistant: ok", "user: again"]);

    home.run(&["chat", "--json", "-m", "/chat main"]).failed().has("stays with one session");
    home.say("/chat main").ok();
    home.say("back").ok();
    assert_eq!(model.last_shown()[0], "user: in main");
}
