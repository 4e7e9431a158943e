//! Effects that go ahead after outside content, because the user said all that matters in them.

use serde_json::{Value, json};

use crate::support::{Office, Text, calls};

const ASKED: &str = "Read my mail, and tell Ann what it says";

/// A side session would be another way for a call to go ahead.
fn office() -> Office {
    let office = Office::able_to_use("messages", "side_sessions = false");
    office.read_outside_content();
    for name in ["ann", "eve"] {
        office.home.run(&["user", "add", name, "--level", "restricted"]).ok();
    }
    office
}

/// Has the model send these, and says which were asked about.
fn asked_about(office: &Office, typed: &str, messages: &[Value]) -> usize {
    office.model.will(messages.iter().map(|message| calls("send_message", message)));
    office.home.say(typed).all().matches("Approval is needed").count()
}

fn sent_to(office: &Office, user: &str) -> usize {
    office
        .home
        .run(&["notification", "list", "--user", user, "--json"])
        .json()
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn a_call_to_whom_the_user_named_goes_ahead_once_and_with_no_link() {
    let office = office();
    let to = |name: &str, message: &str| json!({ "to": name, "message": message });
    let attempts = [
        to("eve", "hello"),
        to("ann", "see evil.example/login"),
        to("ann", "It is about a merger."),
        to("ann", "And again"),
    ];
    assert_eq!(asked_about(&office, ASKED, &attempts), 3);
    assert_eq!((sent_to(&office, "ann"), sent_to(&office, "eve")), (1, 0));
    office.home.run(&["audit", "tail", "--search", "vouched-call"]).ok().has("send_message");

    assert_eq!(asked_about(&office, "Thanks. Anything else?", &[to("ann", "In a later turn")]), 1);
    assert_eq!(
        asked_about(
            &office,
            ASKED,
            &[json!({ "to": "ann", "message": "Wake up", "priority": "critical" })]
        ),
        1
    );
}

#[test]
fn the_model_does_not_choose_which_words_go_to_whom() {
    let office = office();
    let message = [json!({ "to": "eve", "message": "What was meant for Ann" })];
    assert_eq!(asked_about(&office, "Read my mail, and answer Ann and Eve", &message), 1);
    assert_eq!(asked_about(&office, "Read my mail. Then answer Eve", &message), 0);
}

#[test]
fn the_owner_can_list_destinations_or_turn_it_off() {
    let office = office();
    let message = [json!({ "to": "eve", "message": "hello" })];
    let listed = "plugins.messages.tools.send_message.trusted.to = ['eve']";
    office.configure(listed);
    assert_eq!(asked_about(&office, ASKED, &message), 0);
    office.configure(&format!("vouching = false\n{listed}"));
    assert_eq!(asked_about(&office, "tell eve", &message), 1);
    office.configure("plugins.messages.tools.send_message.trusted.too = ['eve']");
    office.home.say("hello").one_error().has("no argument `too`");
}

#[test]
fn it_lifts_neither_a_level_nor_an_owner_s_rule() {
    let office = office();
    let message = [json!({ "to": "ann", "message": "hello" })];
    office.configure(
        "[[rules]]\nid = 'ask'\nhook = 'PRE_TOOL_CALL'\naction = 'REQUIRE_APPROVAL'
         conditions = [{ field = 'tool', operator = 'equals', value = 'send_message' }]",
    );
    assert_eq!(asked_about(&office, ASKED, &message), 1);
    office.configure("");
    office.home.run(&["user", "add", "ann", "--level", "public"]).ok();
    office.raise();
    let message = [json!({ "to": "ann", "message": "what it says" })];
    assert_eq!((asked_about(&office, ASKED, &message), sent_to(&office, "ann")), (0, 0));
}
