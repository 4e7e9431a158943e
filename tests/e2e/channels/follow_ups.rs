//! A notification that a chat was sent is part of its conversation.

use std::time::Duration;

use serde_json::json;

use super::Branches;
use crate::support::{Platform, SECRET, Text, calls};

impl Branches {
    /// What the model is shown when olga next writes on `platform`.
    #[track_caller]
    fn shown_next(&self, platform: &Platform) -> String {
        platform.tell("olga", "move that", "Reply");
        self.office.model.requests().pop().unwrap()["messages"].to_string()
    }

    /// Sends a PUBLIC one, and waits until it has been delivered.
    #[track_caller]
    fn deliver(&self, message: &str) {
        self.notify("normal", "public", message);
        self.queue_holds(&[]);
    }
}

#[test]
fn it_joins_once_with_its_label_and_only_where_it_was_shown() {
    let branches = Branches::open("");
    let Branches { office, public, private } = &branches;
    let serve = branches.serve();
    branches.notify("critical", "confidential", SECRET);
    public.texts("Notification", 1)[0].has("is waiting");
    branches.queue_holds(&[]);
    drop(serve);

    let _serve = office.home.serve();
    branches.shown_next(private);
    assert_eq!(
        office.model.last_shown()[1..],
        [format!("assistant: {SECRET}"), "user: move that".to_owned()]
    );
    private.tell("olga", "/status", "Answer").has("is CONFIDENTIAL");
    assert_eq!(branches.shown_next(private).matches(SECRET).count(), 1);
    branches.shown_next(public).lacks(SECRET);
}

#[test]
fn a_jobs_report_joins_the_chat_that_was_current() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = branches.serve();
    public.tell("olga", "/chat work", "Answer");
    let job =
        office.home.run(&["schedule", "add", "0 3 1 1 *", "Water the ferns", "--json"]).json();
    office.home.run(&["schedule", "run", job["id"].as_str().unwrap()]).ok();
    public.texts("Notification", 1)[0].has("ferns");
    public.tell("olga", "/chat main", "Answer");
    branches.shown_next(public).lacks("ferns");
    public.tell("olga", "/chat work", "Answer");
    branches.shown_next(public).has("ferns");
}

#[test]
fn a_reply_that_overtakes_the_receipt_finds_it_unless_the_platform_refused_it() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    public.tell("olga", "/status", "Answer");
    public.script.lock().unwrap().holds_sends = true;
    branches.notify("normal", "public", "dentist");
    public.texts("Notification", 1);
    let id = public.post(json!({ "from": "olga", "text": "move that" }));
    public.wait_until_acknowledged();
    std::thread::sleep(Duration::from_millis(500));
    public.script.lock().unwrap().holds_sends = false;
    public.answer_to(&id, "Reply");
    office.model.last_shown().concat().has("dentist");

    public.script.lock().unwrap().blocks_sends = true;
    branches.notify("normal", "public", "plumber");
    public.texts("Notification", 2);
    branches.shown_next(public).lacks("plumber");
}

#[test]
fn it_waits_for_the_end_of_a_turn_and_leaves_its_approval_good() {
    let branches = Branches::open("");
    let Branches { office, private, .. } = &branches;
    let _serve = branches.serve();
    let id = branches.steer(private, "olga", "post", branches.posting());
    private.answer_to(&id, "Approval");
    branches.notify("normal", "confidential", SECRET);
    branches.queue_holds(&[]);
    private.post(json!({ "from": "olga", "text": "/approve" }));
    private.answer_to(&id, "Reply");
    assert_eq!(office.board.received().len(), 1);
    office.model.server.all().lacks(SECRET);
    branches.shown_next(private).has(SECRET);
}

#[test]
fn one_from_another_user_is_outside_content_and_joins_when_it_is_asked_for() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    office.home.run(&["component", "classify", "messages", "CONFIDENTIAL"]).ok();
    branches.hire("ann", "confidential");
    let _serve = office.home.serve();
    office.model.will([calls("send_message", json!({ "to": "owner", "message": "lunch" }))]);
    public.tell("ann", "tell the owner", "Reply");

    // The terminal is sent none unasked.
    office.home.say("/notifications").ok().has("lunch");
    office.home.say("/status").ok().lacks("outside content");
    office.home.say("accept").ok();
    office.model.last_shown().concat().has("lunch");
    office.home.say("/status").ok().has("outside content");
}

#[test]
fn a_reset_and_retention_drop_it_and_only_the_newest_are_kept() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = branches.serve();
    branches.deliver("dentist");
    public.tell("olga", "/new", "Answer");
    branches.shown_next(public).lacks("dentist");

    branches.deliver("plumber");
    let sessions = office.home.run(&["session", "list", "--json"]).json();
    let session = sessions.as_array().unwrap().iter().find(|one| one["channel"] == "public");
    office.home.run(&["session", "reset", session.unwrap()["id"].as_str().unwrap()]).ok();
    branches.shown_next(public).lacks("plumber");

    (0..21).for_each(|number| _ = branches.notify("normal", "public", &format!("<{number}>")));
    branches.queue_holds(&[]);
    branches.shown_next(public).lacks("<0>").has("<1>").has("<20>");

    // The first run leaves no session that it could expire with.
    branches.reload("retention.sessions = '1 ms'");
    office.home.run(&["storage", "prune"]).ok();
    branches.deliver("tailor");
    office.home.run(&["storage", "prune"]).ok();
    branches.reload("");
    branches.shown_next(public).lacks("tailor").lacks("<20>");
}

#[test]
fn what_a_rule_or_the_ceiling_keeps_out_is_left_out_quietly() {
    let rule = |id, hook, action, more| {
        format!(
            "[[rules]]\nid = '{id}'\nhook = '{hook}'\naction = '{action}'\n\
             conditions = [{{ field = 'content', operator = 'contains', value = '{id}' }}{more}]\n"
        )
    };
    let to_chats = ", { field = 'destination_kind', operator = 'equals', value = 'channel' }";
    let branches = Branches::open(
        &(rule("plumber", "PRE_CONTEXT_INJECTION", "BLOCK", "")
            + &rule("zebra", "PRE_OUTPUT", "REDACT", to_chats)),
    );
    let Branches { office, private, .. } = &branches;
    office.home.configure(&office.home.config().replace("'RESTRICTED'", "'INTERNAL'"));
    let _serve = branches.serve();
    for (level, message) in
        [("confidential", SECRET), ("public", "plumber"), ("public", "pin zebra")]
    {
        branches.notify("critical", level, message);
    }
    private.texts("Notification", 3).concat().has(SECRET).has("plumber").lacks("zebra");
    branches.shown_next(private).has("pin ").lacks("zebra").lacks(SECRET).lacks("plumber");
    private.tell("olga", "/status", "Answer").has("is PUBLIC");
    assert!(private.texts("Refusal", 0).is_empty());
}
