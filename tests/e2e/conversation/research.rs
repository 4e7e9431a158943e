//! The `research` tool.

use serde_json::{Value, json};

use super::{Desk, INJECTION, search};
use crate::support::{Reply, SECRET, Text, call, calls, says};

const PUBLIC_SITE: &str = "plugins.web.sites.'127.0.0.1' = 'PUBLIC'";

fn research(question: &str) -> Reply {
    calls("research", json!({ "question": question }))
}

impl Desk {
    fn research_requests(&self) -> Vec<Value> {
        let is_research = |request: &Value| request.to_string().contains("You research a question");
        self.office.model.requests().into_iter().filter(is_research).collect()
    }

    fn fetch(&self, name: &str) -> Reply {
        calls("fetch_page", self.page(name))
    }
}

#[test]
fn it_reads_pages_unasked_holds_only_its_question_and_returns_outside_content() {
    let desk = Desk::open(PUBLIC_SITE);
    std::fs::write(desk.office.home.path("persona.md"), "my-persona").unwrap();
    desk.chat.tell("olga", "/remember my-note", "Answer");
    desk.read_private();
    let start = [research("Why tides?"), research("Why tides?"), search("tides")];
    let pages = ["1", "2", "missing", "3", "4", "5"].map(|name| desk.fetch(name));
    let id = desk
        .turn("Find out: why tides?", start.into_iter().chain(pages).chain([says(&["The moon"])]));

    assert!(desk.texts(&id, "Approval").is_empty());
    desk.text(&id, "Notice").has("Researching");
    let last = desk.research_requests().pop().unwrap();
    last.to_string().has(INJECTION).lacks(SECRET).lacks("CRM").lacks("my-note").lacks("my-persona");
    let tools = last["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]);
    assert_eq!(Vec::from_iter(tools), ["fetch_page", "search_web"]);

    let result = desk.office.model.requests().pop().unwrap()["messages"]
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap();
    let result: Value = serde_json::from_str(result["content"].as_str().unwrap()).unwrap();
    let sources = ["1", "2", "3", "4", "5"].map(|name| desk.page(name)["url"].take());
    assert_eq!(result, json!({ "answer": "The moon", "sources": sources }));
    let session = desk.session();
    assert_eq!(
        (&session["outside_content"], &session["side_sessions"][1]["reason"]),
        (&json!(true), &json!("research"))
    );
}

#[test]
fn its_question_is_text_for_a_public_place() {
    let desk = Desk::open("");
    desk.read_page();
    let id = desk.send("Go on", [research(INJECTION), says(&["With what?"])]);
    desk.text(&id, "Approval").has("to research this on the web").has(INJECTION);
    desk.answer(&id, "/deny");
    desk.read_private();
    let id = desk.turn("Look into that", [research(SECRET), says(&["Into what?"])]);
    desk.text(&id, "Refusal").has("no-write-down");
    assert!(desk.research_requests().is_empty());
}

#[test]
fn it_has_no_other_tool_and_no_private_origin() {
    let desk = Desk::open("");
    let (post, memories) = (calls("post", desk.posting("x")), calls("list_memories", json!({})));
    desk.turn(
        "Why?",
        [
            research("Why?"),
            post,
            memories,
            research("Again"),
            desk.fetch("intranet"),
            says(&["Unknown"]),
        ],
    );

    let told = desk.research_requests().pop().unwrap().to_string();
    assert_eq!(told.matches("Rule unknown-tool").count(), 3);
    told.has("network-grant");
    assert!(desk.office.board.received().is_empty() && desk.web.received().is_empty());
}

#[test]
fn it_is_made_to_answer_when_its_steps_are_spent() {
    let desk = Desk::open(PUBLIC_SITE);
    let pages = (0..11).map(|number| desk.fetch(&number.to_string()));
    desk.turn("Why?", [research("Why?")].into_iter().chain(pages).chain([says(&["So far"])]));
    let last = desk.research_requests().pop().unwrap();
    assert!(last["tools"].is_null());
    last.to_string().has("Answer the question now");
    desk.office.model.requests().pop().unwrap().to_string().has("So far");
}

#[test]
fn it_starts_again_after_a_crash() {
    let mut desk = Desk::open("");
    let id = desk.send("Why?", [research("Why?")]);
    let _never = desk.office.model.will_hold(call("search_web", "{}"));
    desk.office.model.wait_for("You research");
    desk.office.model.will([says(&["Because"])]);
    desk.restart();
    desk.chat.answer_to(&id, "Reply");
    desk.office.model.requests().pop().unwrap().to_string().has("Because");
}

#[test]
fn it_is_offered_only_with_the_web_and_side_sessions() {
    let is_offered = |desk: &Desk| {
        desk.turn("Hello", []);
        desk.office.model.requests().pop().unwrap()["tools"].to_string().contains("\"research\"")
    };
    assert!(!is_offered(&Desk::open("side_sessions = false")));
    let desk = Desk::open("");
    assert!(is_offered(&desk));
    desk.office.home.run(&["component", "block", "web"]).ok();
    assert!(!is_offered(&desk));
}

#[test]
fn what_it_has_read_marks_the_conversation_even_if_it_fails() {
    let desk = Desk::open("");
    let ask = calls("research", json!({ "question": "why are there tides" }));
    desk.turn("Research the tides", [ask, calls("fetch_page", desk.page("a")), says(&[])]);
    assert_eq!(desk.session()["outside_content"], true);
}
