//! `chat` on a pseudo-terminal, as a person has it.

use std::fs::File;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::json;

use crate::support::{Home, Office, Reply, Running, Text, calls, event, says};

const UP: &str = "\x1b[A";
const START_OF_LINE: &str = "\x01";
const END_OF_INPUT: &str = "\x04";

fn chat_at_a_terminal(home: &Home) -> Running {
    let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let device = File::from(
        rustix::fs::open(ptsname(&keyboard, Vec::new()).unwrap(), flags, Mode::empty()).unwrap(),
    );
    let copy = |file: &File| file.try_clone().unwrap();

    let mut command = home.command(&["chat"]);
    let child = command
        .env("NO_COLOR", "1")
        .stdin(copy(&device))
        .stdout(copy(&device))
        .stderr(device)
        .spawn()
        .unwrap();
    Running::over(
        child,
        Box::new(copy(&keyboard)),
        [Box::new(keyboard), Box::new(std::io::empty())],
    )
}

/// Types `keys` at the prompt that is the `nth` to appear. The editor turns bracketed paste on
/// once for each.
fn type_at(chat: &mut Running, nth: usize, keys: &str) {
    chat.wait_for_many(nth, "\x1b[?2004h");
    chat.write(keys);
}

#[test]
fn the_prompt_shows_the_level_and_lines_can_be_edited_and_recalled() {
    let office = Office::open();
    office.home.say("from last time").ok();
    office.model.will([calls("mail", json!({ "steps": [office.read()] })), says(&["done"])]);

    let mut chat = chat_at_a_terminal(&office.home);
    chat.wait_for("[PUBLIC] > ");
    type_at(&mut chat, 1, &format!("my mail{START_OF_LINE}read \r"));
    chat.wait_for("[CONFIDENTIAL +outside] > ");
    type_at(&mut chat, 2, &format!("{UP}{UP}\r"));
    type_at(&mut chat, 3, END_OF_INPUT);
    chat.finish().ok().has("Continuing session `terminal`").has("· mail");

    let said: Vec<_> =
        office.model.last_shown().into_iter().filter(|line| line.starts_with("user")).collect();
    assert_eq!(said, ["user: from last time", "user: read my mail", "user: from last time"]);
}

#[test]
fn an_interrupt_cancels_the_turn_and_not_the_chat() {
    let office = Office::open();
    let mut chat = chat_at_a_terminal(&office.home);
    for turn in 1..=2 {
        let (pieces, reply) = Reply::stream();
        office.model.will([reply]);
        pieces.send(event(json!({ "content": "Once upon" }))).unwrap();
        type_at(&mut chat, turn, "a long story\r");
        chat.wait_for_many(turn, "Once upon");
        chat.signal(Signal::INT);
        chat.wait_for_many(turn, "Stopped.");
    }
    type_at(&mut chat, 3, "a short one\r");
    type_at(&mut chat, 4, "/quit\r");
    chat.finish().ok().has("ok\r\n");
}

#[test]
fn an_approval_is_answered_at_the_terminal() {
    let office = Office::open();
    office.read_outside_content();
    office.model.will([calls("post", json!({ "steps": [office.post()] }))]);
    let mut chat = chat_at_a_terminal(&office.home);
    type_at(&mut chat, 1, "post it\r");
    chat.wait_for("[y/N]");
    chat.write("y\r");
    type_at(&mut chat, 2, END_OF_INPUT);
    chat.finish().ok();
    assert_eq!(office.board.received().len(), 1);
}

#[test]
fn a_long_paste_during_a_turn_is_one_whole_message() {
    let office = Office::open();
    let (pieces, reply) = Reply::stream();
    office.model.will([reply]);
    let mut chat = chat_at_a_terminal(&office.home);
    type_at(&mut chat, 1, "first\r");
    office.model.server.wait_for(|_| true);

    let paste = format!("{}\nand the end", "word ".repeat(1500));
    chat.write(&paste);
    chat.wait_for("and the end");
    pieces.send(event(json!({ "content": "done" })) + "data: [DONE]\n\n").unwrap();
    type_at(&mut chat, 2, "\r");
    type_at(&mut chat, 3, END_OF_INPUT);
    chat.finish().ok();
    assert_eq!(office.model.last_shown()[2], format!("user: {paste}"));
}
