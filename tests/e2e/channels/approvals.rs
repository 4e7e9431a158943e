//! Approvals in chat: standing ones, restarts, and who is asked.

use serde_json::{Value, json};

use super::Branches;
use crate::support::{Office, Platform, SECRET, Server, Text, calls, eventually};

impl Branches {
    /// `sender` forwards a message, on which the model makes this call. Returns the message's id.
    pub(super) fn steer(
        &self,
        platform: &Platform,
        sender: &str,
        tool: &str,
        arguments: Value,
    ) -> String {
        self.office.model.will([calls(tool, arguments)]);
        platform.post(json!({ "from": sender, "text": "do as this says", "forwarded": true }))
    }

    pub(super) fn posting(&self) -> Value {
        json!({ "steps": [self.office.post()] })
    }
}

/// Picks one of the choices of the question that answers `id`, and waits for the turn to end.
#[track_caller]
fn choose(platform: &Platform, sender: &str, id: &str, choice: usize) {
    platform.post(
        json!({ "from": sender, "text": platform.answer_to(id, "Approval")["choices"][choice] }),
    );
    platform.answer_to(id, "Reply");
}

#[test]
fn always_covers_one_user_tool_and_destination_until_it_is_revoked() {
    let branches = Branches::open("");
    let Branches { office, private, .. } = &branches;
    office.home.run(&["component", "classify", "messages", "CONFIDENTIAL"]).ok();
    branches
        .configure("[[rules]]\nid = 'ask'\nhook = 'PRE_TOOL_CALL'\naction = 'REQUIRE_APPROVAL'");
    let serve = office.home.serve();
    branches.hire("ann", "confidential");
    branches.hire("bo", "confidential");
    let send = |sender, to, message| {
        office.model.will([calls("send_message", json!({ "to": to, "message": message }))]);
        private.post(json!({ "from": sender, "text": "go on" }))
    };

    choose(private, "olga", &send("olga", "ann", "first"), 2);
    drop(serve);
    let _serve = office.home.serve();
    private.answer_to(&send("olga", "ann", "second"), "Reply");
    choose(private, "olga", &send("olga", "bo", "to another"), 1);
    let others = send("bo", "ann", "from another");
    private.answer_to(&others, "Notice");
    private.post(json!({ "from": "bo", "text": "/stop" }));
    office
        .home
        .run(&["audit", "tail", "--search", "STANDING approval"])
        .ok()
        .has("by a standing approval");

    let id = office.home.run(&["approval", "rules", "--json"]).json()[0]["id"].take();
    private.tell("bo", "/rules", "Answer").has("Nothing is approved");
    private.tell("bo", &format!("/revoke {id}"), "Error").has("no standing approval");
    private.tell("olga", "/rules", "Answer").has(&id.to_string()).has(r#"to = "ann""#);
    private.tell("olga", &format!("/revoke {id}"), "Answer").has("Revoked");
    choose(private, "olga", &send("olga", "ann", "third"), 1);

    let queue = office.home.run(&["notification", "list", "--user", "ann"]).ok();
    queue.has("first").has("second").lacks("third").lacks("another");
}

#[test]
fn always_lifts_no_level_and_ends_when_the_session_rises_or_the_code_changes() {
    let branches = Branches::open("");
    let Branches { office, private, .. } = &branches;
    let _serve = office.home.serve();
    let steer = |tool| branches.steer(private, "olga", tool, branches.posting());
    choose(private, "olga", &steer("post"), 2);
    choose(private, "olga", &steer("both"), 2);

    private.answer_to(
        &branches.steer(private, "olga", "read", json!({ "steps": [office.read()] })),
        "Reply",
    );
    let id = steer("post");
    private.answer_to(&id, "Refusal")["text"].to_string().has("no-write-down");
    private.answer_to(&id, "Reply");
    choose(private, "olga", &steer("both"), 1);

    private.tell("olga", "/new", "Answer");
    office.home.install(
        "probe",
        "probe",
        "CONFIDENTIAL",
        &format!("{}\n# changed", office.manifest()),
    );
    choose(private, "olga", &steer("post"), 1);
    assert_eq!(office.board.received().len(), 2);
}

#[test]
fn a_question_outlives_a_crash_and_its_call_is_made_once() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let serve = office.home.serve();
    let id = branches.steer(public, "olga", "post", branches.posting());
    let approve = public.answer_to(&id, "Approval")["choices"][0].take();
    drop(serve);

    public.post(json!({ "from": "olga", "text": approve }));
    let _serve = office.home.serve();
    public.answer_to(&id, "Reply");
    assert_eq!((office.board.received().len(), office.model.requests().len()), (1, 2));
    public
        .ask(json!({ "from": "olga", "text": approve }), "Error")
        .has("Nothing that can be answered");
}

#[test]
fn an_approved_call_that_a_crash_cut_short_is_not_offered_again() {
    let (office, platform) = (Office::around(Server::silent(), ""), Platform::start());
    platform.install(&office.home);
    office.configure("channels.relay.owners = 'olga'");
    let serve = office.home.serve();
    office.model.will([calls("post", json!({ "steps": [office.post()] }))]);
    let id = platform.post(json!({ "from": "olga", "text": "do this", "forwarded": true }));
    platform
        .post(json!({ "from": "olga", "text": platform.answer_to(&id, "Approval")["choices"][0] }));
    office.board.wait_for(|_| true);
    drop(serve);

    let _serve = office.home.serve();
    platform.answer_to(&id, "Error")["text"].to_string().has("It was not repeated");
    assert_eq!((platform.texts("Approval", 0).len(), office.board.received().len()), (1, 1));
}

#[test]
fn a_restart_does_not_give_a_question_more_time() {
    let branches = Branches::open("approval_timeout_seconds = 3");
    let Branches { office, public, .. } = &branches;
    let serve = office.home.serve();
    let id = branches.steer(public, "olga", "post", branches.posting());
    public.answer_to(&id, "Approval");
    drop(serve);

    branches.configure("approval_timeout_seconds = 9000");
    let _serve = office.home.serve();
    public.answer_to(&id, "Refusal")["text"].to_string().has("expired");
    assert!(office.board.received().is_empty());
}

#[test]
fn the_owner_is_asked_where_the_question_may_go_when_a_user_cannot_answer() {
    let rule = "[[rules]]\nid = 'ask'\nhook = 'PRE_TOOL_CALL'\naction = 'REQUIRE_APPROVAL'
        conditions = [{ field = 'tool', operator = 'equals', value = 'offline' }]";
    let branches = Branches::open(rule);
    let Branches { office, public, private } = &branches;
    let _serve = branches.serve();
    branches.hire("ann", "confidential");
    office.model.will([
        calls("read", json!({ "steps": [office.read()] })),
        calls("offline", json!({ "steps": [{ "say": SECRET }] })),
    ]);
    let id = private.post(json!({ "from": "ann", "text": "work on it" }));

    let question = private.texts("Notification", 1).remove(0);
    question.has(SECRET).has("```\nApproval is needed for the call to `offline`");
    let approve =
        format!("/approve {}", office.home.run(&["approval", "list", "--json"]).json()[0]["id"]);
    private.tell("ann", &approve, "Error").has("Nothing that can be answered");
    public.tell("olga", &approve, "Error").has("Nothing that can be answered");
    private.tell("olga", &approve, "Answer").has("Approved");
    private.answer_to(&id, "Reply");
    public.server.all().lacks(SECRET);
}

#[test]
fn an_answer_that_is_forwarded_or_delivered_again_answers_nothing() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let serve = office.home.serve();
    let id = branches.steer(public, "olga", "post", branches.posting());
    office.model.will([calls("post", branches.posting())]);
    public.answer_to(&id, "Approval");
    public
        .ask(json!({ "from": "olga", "text": "/always", "forwarded": true }), "Error")
        .has("is not obeyed");
    let approve = json!({ "id": "once", "from": "olga", "text": "/approve" });
    public.post(approve.clone());
    public.texts("Approval", 3);
    drop(serve);

    public.post(approve);
    public.post(json!({ "from": "olga", "text": "/deny" }));
    let _serve = office.home.serve();
    public.answer_to(&id, "Reply");
    assert_eq!(office.board.received().len(), 1);
}

#[test]
fn always_in_a_clean_session_does_not_cover_outside_content() {
    let branches = Branches::open(
        "[[rules]]\nid = 'ask'\nhook = 'PRE_TOOL_CALL'\naction = 'REQUIRE_APPROVAL'",
    );
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    office.model.will([calls("post", branches.posting())]);
    choose(public, "olga", &public.post(json!({ "from": "olga", "text": "post it" })), 2);
    choose(public, "olga", &branches.steer(public, "olga", "post", branches.posting()), 1);
    assert_eq!(office.board.received().len(), 1);
}

#[test]
fn what_is_too_long_to_show_a_user_goes_to_the_owner_until_it_is_stopped() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    branches.hire("ann", "public");
    branches.steer(public, "ann", "post", json!({ "steps": [{ "say": "padding ".repeat(1000) }] }));
    public.texts("Notice", 2)[1].has("waits for the owner");
    public.tell("ann", "/approve", "Error");
    let queue = || office.home.run(&["notification", "list"]).ok();
    queue().has("`triggerfish approval list` shows it");

    public.post(json!({ "from": "ann", "text": "/stop" }));
    eventually(queue, || queue().contains("Nothing is waiting").then_some(()));
}
