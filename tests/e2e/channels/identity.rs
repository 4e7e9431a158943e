//! Who someone is, how fast they may write, and their own connections.

use serde_json::json;

use super::Branches;
use crate::support::{Call, Text, calls, eventually, free_address};

impl Branches {
    fn pairing_command(&self, more: &[&str]) -> String {
        let arguments = [&["channel", "pair", "private", "--json"], more].concat();
        self.office.home.run(&arguments).json()["command"].as_str().unwrap().to_owned()
    }

    /// Whether the channel drops a message from `sender`.
    fn ignores(&self, sender: &str, text: &str) -> bool {
        let id = self.private.post(json!({ "from": sender, "text": text }));
        self.private.tell("olga", "hello", "Reply");
        self.private.sent().iter().all(|sent| sent["in_reply_to"] != id)
    }
}

#[test]
fn a_code_pairs_once_and_the_pairing_lasts_until_it_is_unlinked() {
    let branches = Branches::open("");
    let (home, private) = (&branches.office.home, &branches.private);
    home.run(&["channel", "pair", "private"]).one_error().has("start `triggerfish serve`");
    let serve = home.serve();
    assert!(branches.ignores("phone", "/pair 0000-0000") && branches.ignores("phone", "/status"));

    let command = branches.pairing_command(&[]);
    branches.public.tell("olga", &command, "Error").has("No pairing code is open");
    private.tell("phone", &command.to_lowercase().replace('-', " "), "Answer").has("Paired");
    assert!(branches.ignores("eve", &command));
    drop(serve);

    let _serve = home.serve();
    private.tell("phone", "/status", "Answer").has("may rise to CONFIDENTIAL");
    private.tell("phone", "for the owner only", "Reply");
    home.run(&["user", "unlink", "owner", "private"]).ok();
    assert!(branches.ignores("phone", "/status"));

    home.run(&["user", "add", "ann", "--level", "internal"]).ok();
    private.tell("phone", &branches.pairing_command(&["--user", "ann"]), "Answer").has("Paired");
    private.tell("phone", "/status", "Answer").has("may rise to INTERNAL");
    private.tell("phone", "it is ann now", "Reply");
    assert_eq!(branches.office.model.last_shown(), ["user: it is ann now"]);
}

#[test]
fn five_wrong_guesses_or_a_group_spend_a_code() {
    let branches = Branches::open("");
    let _serve = branches.office.home.serve();
    let command = branches.pairing_command(&[]);
    for guess in 0..5 {
        branches
            .private
            .tell(&format!("eve{guess}"), "/pair ZZZZ-ZZZZ", "Error")
            .has("did not pair");
    }
    branches.private.tell("eve", &command, "Error").has("is spent");

    let command = branches.pairing_command(&[]);
    branches
        .private
        .ask(json!({ "from": "phone", "text": command, "group": true }), "Error")
        .has("is spent");
    branches.private.tell("eve", &command, "Error").has("is spent");
    assert!(branches.ignores("eve", "/status"));
    branches.office.home.run(&["session", "list", "--json"]).ok().lacks("eve");
}

#[test]
fn each_person_has_a_rate_of_their_own_and_is_told_of_it_once() {
    let branches =
        Branches::open("channels.private.strangers = 'PUBLIC'\nchannels.private.stranger_rate = 1");
    let (office, private) = (&branches.office, &branches.private);
    let _serve = office.home.serve();
    branches.hire("ann", "public");
    office.home.run(&["user", "add", "ann", "--rate", "2"]).ok().has("2/min");

    let senders = ["ann", "eve", "mal", "olga"];
    let flood = senders.iter().flat_map(|from| {
        (0..10).map(move |n| json!({ "id": format!("{from}{n}"), "from": from, "text": "hi" }))
    });
    private.script.lock().unwrap().messages.extend(flood);
    private.texts("Reply", 14);
    assert!(private.texts("Error", 3).iter().all(|text| text.contains("too many messages")));
    private.tell("olga", "and now?", "Reply");
    let count = |from: &str| {
        private
            .sent()
            .iter()
            .filter(|sent| sent["in_reply_to"].as_str().unwrap().starts_with(from))
            .count()
    };
    assert_eq!(senders.map(count), [3, 2, 2, 10]);
}

#[test]
fn a_token_is_given_on_a_page_and_never_in_the_chat() {
    let (branches, address) = (Branches::open(""), free_address());
    let (office, private) = (&branches.office, &branches.private);
    let _serve = office.home.serve();
    branches.hire("ann", "confidential");
    private.tell("ann", "/connect crm", "Error").has("`public_url`");
    branches.configure(&format!("listen = '{address}'\npublic_url = 'http://{address}'"));
    office.home.run(&["reload"]).ok();

    private.tell("ann", "/connect crm pasted-token", "Error").has("revoke it");
    private
        .ask(json!({ "from": "ann", "text": "/connect crm", "group": true }), "Error")
        .has("direct chat");
    branches.public.tell("ann", "/connect crm", "Error").has("this chat only with PUBLIC");
    private.tell("ann", "/connect nothing", "Error").has("no classified plugin");

    let invitation = private.tell("ann", "/connect crm", "Answer");
    let link = invitation.lines().last().unwrap();
    Call::to(&format!("{link}0")).post("token=token-of-eve").has("404");
    Call::to(link).get().has("Token for <b>crm</b>").has("frame-ancestors 'none'");
    Call::to(link).post("token=+").has("not accepted");
    Call::to(link).post("token=token-of-ann%0A").has("Connected");
    private.texts("Answer", 2)[1].has("Connected `crm`");
    Call::to(link).post("token=token-of-eve").has("404");

    for sender in ["ann", "olga"] {
        office.model.will([calls("read", json!({ "steps": [office.read()] }))]);
        private.tell(sender, "read it", "Reply");
    }
    let borne: Vec<_> = office
        .crm
        .received()
        .iter()
        .map(|request| request.header("authorization").to_owned())
        .collect();
    assert_eq!(borne, ["Bearer token-of-ann", ""]);
    office.model.server.all().lacks("pasted-token").lacks(link);
}

#[test]
fn disabling_someone_stops_their_turn_and_those_that_wait() {
    let branches = Branches::open("");
    let Branches { office, private, .. } = &branches;
    let _serve = office.home.serve();
    branches.hire("ann", "confidential");
    let _never = office.model.will_hold(json!({ "content": "late" }));
    let [running, _] =
        ["first", "queued"].map(|text| private.post(json!({ "from": "ann", "text": text })));
    office.model.wait_for("first");
    private.wait_until_acknowledged();

    office.home.run(&["user", "disable", "ann"]).ok();
    assert_eq!(private.answer_to(&running, "Notice")["text"], "Stopped.");
    private.tell("olga", "hello", "Reply");
    office.model.server.all().lacks("queued");
}

#[test]
fn unlinking_someone_stops_their_turn_though_they_were_linked_elsewhere_meanwhile() {
    let branches = Branches::open("");
    let Branches { office, private, .. } = &branches;
    let _serve = office.home.serve();
    office.home.run(&["user", "add", "ann", "--level", "confidential"]).ok();
    office.home.run(&["user", "link", "ann", "private", "ann"]).ok();
    let _never = office.model.will_hold(json!({ "content": "late" }));
    let running = private.post(json!({ "from": "ann", "text": "first" }));
    office.model.wait_for("first");

    office.home.run(&["user", "link", "ann", "public", "ann"]).ok();
    office.home.run(&["user", "unlink", "ann", "private"]).ok();
    assert_eq!(private.answer_to(&running, "Notice")["text"], "Stopped.");
}

#[test]
fn an_id_that_is_no_longer_the_owner_s_inherits_no_conversation() {
    let branches = Branches::open("");
    let Branches { office, private, .. } = &branches;
    let _serve = office.home.serve();
    private.tell("olga", "for the owner only", "Reply");
    office.configure("channels.private.strangers = 'PUBLIC'");
    office.home.run(&["reload"]).ok();
    eventually(String::new, || {
        private.tell("olga", "/status", "Answer").contains("may rise to PUBLIC").then_some(())
    });
    private.tell("olga", "who am I?", "Reply");
    assert_eq!(office.model.last_shown(), ["user: who am I?"]);
}
