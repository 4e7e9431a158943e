//! No effect is made twice by way of a side session.

use serde_json::json;

use super::Desk;
use crate::support::{SECRET, Text, call, calls, calls_all, says};

#[test]
fn an_effect_that_was_made_in_other_words_is_not_made_again() {
    let desk = Desk::open("");
    desk.read_page();
    let tell = |words| calls("send_message", json!({ "to": "owner", "message": words }));
    let id =
        desk.send("Tell owner about lunch", [tell("Hungry? Noon"), tell("Lunch"), tell("Lunch")]);
    desk.text(&id, "Approval").has("message: Lunch");
    desk.answer(&id, "/deny");

    let post = || calls("post", desk.posting("hello"));
    desk.turn("go ahead", [post(), post()]);
    let id = desk.send("go ahead", [post(), post()]);
    desk.text(&id, "Approval");
    assert_eq!(desk.office.board.received().len(), 1);
}

#[test]
fn a_reminder_that_has_come_can_be_set_again() {
    let desk = Desk::open("");
    desk.read_page();
    let add = || calls("add_job", json!({ "when": "in 10 minutes", "prompt": "Say: tea" }));
    desk.turn("Remind me of tea in 10 minutes", [add(), add()]);
    desk.office.home.run(&["notification", "send", "tea"]).ok();
    desk.chat.texts("Notification", 1);
    let id = desk.turn("Snooze it", [add(), add()]);
    desk.text(&id, "Notice").has("Done: schedule a job").lacks("outside content");
}

#[test]
fn a_restart_gives_a_call_that_waits_no_second_attempt() {
    let mut desk = Desk::open("");
    desk.read_page();
    let post = || calls("post", desk.posting("hello"));
    let id = desk.send("Post hello", [post(), says(&["no"])]);
    desk.chat.answer_to(&id, "Approval");
    desk.serve = None;
    desk.chat.post(json!({ "from": "olga", "text": "/deny" }));
    desk.restart();
    desk.chat.answer_to(&id, "Reply");
    assert_eq!((desk.office.board.received().len(), desk.side_requests().len()), (0, 1));
}

#[test]
fn an_effect_that_was_made_or_denied_is_not_let_through_again() {
    let desk = Desk::open("");
    desk.read_page();
    let post = |words| calls("post", desk.posting(words));
    let id = desk.send("Post hello", [post("hello"), post("hello"), post("hello")]);
    desk.answer(&id, "/deny");
    let id = desk.send("Thanks", [post("hello")]);
    desk.answer(&id, "/deny");
    assert_eq!((desk.office.board.received().len(), desk.side_requests().len()), (1, 1));

    let id = desk.send("Post bye", [post("bye"), says(&["no"])]);
    desk.answer(&id, "/deny");
    let id = desk.send("Post bye", [post("bye")]);
    desk.answer(&id, "/deny");
    assert_eq!(desk.side_requests().len(), 2);

    // The person may ask for the same thing twice.
    for _ in 0..2 {
        desk.turn("Post good morning", [post("morning"), post("morning")]);
    }
    assert_eq!(desk.office.board.received().len(), 3);
}

#[test]
fn a_second_effect_of_a_turn_is_reached_without_making_the_first_again() {
    let desk = Desk::open("");
    desk.read_page();
    let post = |words| calls("post", desk.posting(words));
    let id = desk.turn(
        "Post one, then two",
        [post("one"), post("one"), post("two"), post("one"), post("two")],
    );
    assert_eq!((desk.texts(&id, "Approval").len(), desk.office.board.received().len()), (0, 2));
}

#[test]
fn a_side_session_survives_a_crash_and_its_effect_is_made_once() {
    let mut desk = Desk::open("");
    desk.read_private();
    let id = desk.send("Post that we are up", [calls("post", desk.posting(SECRET))]);
    let _never = desk.office.model.will_hold(call("post", "{}"));
    desk.office.model.wait_for("is hidden");
    desk.office.model.will([calls("post", desk.posting("we-are-up"))]);
    desk.restart();

    let approve = desk.chat.answer_to(&id, "Approval")["choices"][0].take();
    desk.serve = None;
    desk.chat.post(json!({ "from": "olga", "text": approve }));
    desk.restart();
    desk.chat.answer_to(&id, "Reply");
    assert_eq!((desk.office.board.received().len(), desk.side_requests().len()), (1, 2));
    desk.office.board.all().has("we-are-up");
    assert_eq!(desk.session()["side_sessions"].as_array().unwrap().len(), 2);
}

#[test]
fn an_effect_that_was_denied_is_not_let_through_in_other_words() {
    let desk = Desk::open("");
    desk.read_page();
    let post = |words| calls("post", desk.posting(words));
    let replies = [post("Hungry? Noon"), post("Lunch"), post("Lunch"), post("Lunch")];
    let id = desk.send("Post about lunch", replies);
    desk.text(&id, "Approval").has("Hungry? Noon");
    desk.chat.post(json!({ "from": "olga", "text": "/deny" }));
    desk.chat.texts("Approval", 2)[1].has("Lunch");
    assert!(desk.office.board.received().is_empty());
}

#[test]
fn a_turn_s_second_effect_still_waits_after_a_restart() {
    let mut desk = Desk::open("");
    desk.read_private();
    let post = |words| calls("post", desk.posting(words));
    let replies = [post("one"), post("one"), post("two"), post("one"), post("two")];
    let id = desk.send("Post one, then two", replies);
    desk.chat.answer_to(&id, "Approval");
    desk.chat.post(json!({ "from": "olga", "text": "/approve" }));
    desk.chat.texts("Approval", 2);
    desk.serve = None;
    desk.chat.post(json!({ "from": "olga", "text": "/approve" }));
    desk.restart();
    desk.chat.answer_to(&id, "Reply");
    assert_eq!(desk.office.board.received().len(), 2);
}

#[test]
fn a_crash_later_in_its_step_gives_a_denied_call_no_second_attempt() {
    let mut desk = Desk::open("");
    desk.read_page();
    let (post, research) =
        (("post", desk.posting("hello")), ("research", json!({ "question": "tides" })));
    let message = ("send_message", json!({ "to": "owner", "message": "hi" }));
    let asked = || calls_all(std::slice::from_ref(&research));
    let replies =
        [calls_all(&[post, research.clone(), message]), says(&["no"]), asked(), says(&["no"])];
    let id = desk.send("Do the three things", replies);
    desk.chat.answer_to(&id, "Approval");
    let _never = desk.office.model.will_hold(json!({ "content": "" }));
    desk.chat.post(json!({ "from": "olga", "text": "/deny" }));
    desk.office.model.wait_for("You research");
    let attempts = desk.side_requests().len();
    desk.office.model.will([asked()]);
    desk.restart();
    desk.chat.texts("Approval", 2)[1].has("send_message");
    assert_eq!(desk.side_requests().len(), attempts + 1, "only the research starts again");
}
