//! A bare "yes" or "no" answers the request that is open, and nothing else.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Branches;
use crate::support::{Text, calls};

impl Branches {
    /// Opens a request of olga's on `public`, and returns the id of the message that led to it.
    #[track_caller]
    fn open_request(&self) -> String {
        let id = self.steer(&self.public, "olga", "post", self.posting());
        self.public.answer_to(&id, "Approval");
        id
    }

    /// Denies the request of the message `id`, which fails unless it is still open.
    #[track_caller]
    fn deny_request(&self, id: &str) {
        self.public.post(json!({ "from": "olga", "text": "No." }));
        self.public.answer_to(id, "Reply");
    }
}

fn yes(mut more: Value) -> Value {
    more["text"] = json!("yes");
    more.as_object_mut().unwrap().entry("from").or_insert(json!("olga"));
    more
}

#[test]
fn yes_approves_no_denies_and_neither_is_acted_on_twice() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    public.ask(yes(json!({ "id": "ordinary" })), "Reply");
    assert_eq!(office.model.last_shown(), ["user: yes"]);

    let id = branches.open_request();
    let sent_at = Timestamp::now().as_second();
    public.post(json!({ "id": "answer", "from": "olga", "text": "Y!", "sent_at": sent_at }));
    public.answer_to(&id, "Reply");
    assert_eq!(office.board.received().len(), 1);

    let again = json!({ "id": "answer", "from": "olga", "text": "Y!" });
    public.post(again.clone());
    let id = branches.open_request();
    public.post_together([again, yes(json!({ "id": "ordinary" }))]);
    branches.deny_request(&id);
    assert_eq!(office.board.received().len(), 1);
    office.model.requests().pop().unwrap().to_string().has("denied").lacks("Y!").lacks("No.");
}

#[test]
fn a_yes_that_is_quoted_early_or_from_anywhere_else_is_an_ordinary_message() {
    let branches = Branches::open("channels.public.groups = 'PUBLIC'");
    let Branches { office, public, private } = &branches;
    branches.hire("ann", "confidential");
    let _serve = office.home.serve();
    let sent_at = Timestamp::now().as_second() - 1;
    let id = branches.open_request();
    private.ask(yes(json!({})), "Reply");
    public.ask(yes(json!({ "from": "ann" })), "Reply");
    public.ask(yes(json!({ "group": true })), "Reply");
    let queued = [json!({ "forwarded": true }), json!({ "sent_at": sent_at })];
    let queued = queued.map(|more| public.post(yes(more)));
    public.wait_until_acknowledged();
    branches.deny_request(&id);
    assert!(office.board.received().is_empty());
    queued.iter().for_each(|id| _ = public.answer_to(id, "Reply"));

    office.model.will([calls("post", branches.posting())]);
    let in_group = json!({ "from": "olga", "text": "do it", "forwarded": true, "group": true });
    public.ask(in_group, "Approval");
    public.ask(yes(json!({ "group": true })), "Approval").has("still open");
    assert!(office.board.received().is_empty());
}

#[test]
fn a_yes_that_waited_at_the_platform_during_a_restart_answers_the_request() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let serve = office.home.serve();
    let id = branches.open_request();
    // By now the request's delivery is stored.
    public.tell("olga", "/status", "Answer");
    drop(serve);
    public.post(yes(json!({ "sent_at": Timestamp::now().as_second() })));
    // So that the request is repeated in a later second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let _serve = office.home.serve();
    public.answer_to(&id, "Reply");
    assert_eq!(office.board.received().len(), 1);
}

#[test]
fn a_yes_does_not_answer_a_request_that_waits_for_the_owner() {
    let rule = "[[rules]]\nid = 'ask'\nhook = 'PRE_TOOL_CALL'\naction = 'REQUIRE_APPROVAL'";
    let branches = Branches::open(rule);
    let Branches { office, public, .. } = &branches;
    branches.hire("ann", "confidential");
    let _serve = branches.serve();
    branches.steer(public, "ann", "post", branches.posting());
    public.texts("Notification", 1)[0].has("waits for you");
    let anns = public.post(yes(json!({ "from": "ann" })));

    // The owner's notice of it is neither answered by this, nor shown to the model.
    public.ask(yes(json!({})), "Reply");
    assert_eq!(office.model.last_shown(), ["user: yes"]);
    public.post(json!({ "from": "ann", "text": "/stop" }));
    public.answer_to(&anns, "Reply");
    assert!(office.board.received().is_empty());
}

#[test]
fn a_yes_does_not_answer_a_request_that_never_arrived() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    public.script.lock().unwrap().blocks_sends = true;
    let id = branches.open_request();
    public.post(yes(json!({})));
    public.wait_until_acknowledged();
    public.post(json!({ "from": "olga", "text": "/deny" }));
    public.answer_to(&id, "Reply");
    assert!(office.board.received().is_empty());
}

#[test]
fn a_yes_from_before_a_delayed_request_arrived_does_not_answer_it() {
    let branches = Branches::open("");
    let Branches { office, public, .. } = &branches;
    let _serve = office.home.serve();
    public.script.lock().unwrap().holds_sends = true;
    let id = branches.open_request();
    let sent_at = Timestamp::now().as_second();
    std::thread::sleep(std::time::Duration::from_secs(3));
    public.script.lock().unwrap().holds_sends = false;
    public.post(yes(json!({ "sent_at": sent_at })));
    public.wait_until_acknowledged();
    branches.deny_request(&id);
    assert!(office.board.received().is_empty());
}
