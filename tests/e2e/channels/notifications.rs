//! Notifications go where their level and priority say, once.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Branches;
use crate::support::{SECRET, Text, calls, eventually};

impl Branches {
    pub(super) fn notify(&self, priority: &str, level: &str, message: &str) -> String {
        let sent = self.office.home.run(&[
            "notification",
            "send",
            message,
            "--priority",
            priority,
            "--level",
            level,
            "--json",
        ]);
        sent.json()["id"].as_str().unwrap().to_owned()
    }

    /// Waits until just these messages are in the owner's queue.
    #[track_caller]
    pub(super) fn queue_holds(&self, messages: &[&str]) {
        let queue = || -> Value {
            let listed = self.office.home.run(&["notification", "list", "--json"]).json();
            listed.as_array().unwrap().iter().map(|one| one["message"].clone()).collect()
        };
        eventually(|| queue().to_string(), || (queue() == json!(messages)).then_some(()));
    }

    pub(super) fn reload(&self, config: &str) {
        self.configure(config);
        self.office.home.run(&["reload"]).ok();
    }
}

/// The time on a clock in UTC, so many seconds from now.
fn clock(seconds: i64) -> String {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).strftime("%H:%M:%S").to_string()
}

#[test]
fn critical_goes_to_every_fit_channel_and_the_others_get_a_notice() {
    let branches = Branches::open("");
    let _serve = branches.serve();
    assert_eq!(
        branches.notify("critical", "public", "fire"),
        branches.notify("critical", "public", "fire")
    );
    branches.notify("critical", "confidential", SECRET);

    assert_eq!(branches.private.texts("Notification", 2), ["fire", SECRET]);
    let public = branches.public.texts("Notification", 2);
    assert_eq!(public[0], "fire");
    public[1].has("A notification is waiting");
    branches.queue_holds(&[]);
    branches.public.server.all().lacks(SECRET);
    branches.office.home.assert_nowhere_on_disk(SECRET);
    assert_eq!(branches.office.home.blocks(), ["no-write-down"]);
    branches.private.tell("olga", "/status", "Answer").has("This session is PUBLIC");
}

#[test]
fn normal_goes_to_the_preferred_channel_or_waits_in_the_queue() {
    let branches = Branches::open("");
    let _serve = branches.serve();
    branches.notify("normal", "public", "for the first");
    branches.notify("normal", "internal", "for the first that is fit");
    branches.queue_holds(&[]);

    branches.reload("notifications.channel = 'public'");
    branches.notify("normal", "confidential", SECRET);
    branches.public.texts("Notification", 2)[1].has("where CONFIDENTIAL may be");
    branches.public.tell("olga", "/notifications", "Reply").has("may not be shown here");
    branches
        .private
        .ask(json!({ "from": "olga", "text": "/notifications", "group": true }), "Error");
    branches.queue_holds(&[SECRET]);
    assert_eq!(branches.private.tell("olga", "/notifications", "Reply"), SECRET);
    branches.queue_holds(&[]);

    assert_eq!(branches.public.texts("Notification", 0)[0], "for the first");
    assert_eq!(branches.private.texts("Notification", 0), ["for the first that is fit"]);
    branches.public.server.all().lacks(SECRET);
}

#[test]
fn quiet_hours_hold_all_but_critical_and_low_waits_for_the_digest() {
    let zone = "notifications.time_zone = 'UTC'\nnotifications.channel = 'private'";
    let digest = |at| format!("{zone}\nnotifications.digest_at = '{at}'");
    let branches = Branches::open(&format!(
        "{}\nnotifications.quiet_hours = '{}-{}'",
        digest(clock(7200)),
        clock(-3600),
        clock(3600)
    ));
    let (_serve, private) = (branches.serve(), &branches.private);
    for (priority, message) in
        [("low", "one"), ("normal", "soon"), ("low", "two"), ("critical", "now")]
    {
        branches.notify(priority, "public", message);
    }
    let unwanted = branches.notify("low", "public", "three");
    branches.office.home.run(&["notification", "ack", &unwanted]).ok();
    assert_eq!(private.texts("Notification", 1), ["now"]);
    branches.queue_holds(&["one", "soon", "two"]);

    branches.reload(&digest(clock(7200)));
    branches.queue_holds(&["one", "two"]);
    let at = clock(1);
    eventually(String::new, || (clock(-1) == at || clock(-2) == at).then_some(()));
    branches.reload(&digest(at));
    assert_eq!(
        private.texts("Notification", 3),
        ["now", "soon", "**Your digest**\n\none\n\n---\n\ntwo"]
    );
}

#[test]
fn one_that_could_not_be_sent_outlives_a_crash_and_is_sent_under_the_same_key() {
    let branches = Branches::open("");
    let (serve, private) = (branches.serve(), &branches.private);
    private.script.lock().unwrap().refuses_sends = true;
    branches.notify("normal", "internal", "at last");
    private.texts("Notification", 1);
    drop(serve);

    branches.queue_holds(&["at last"]);
    private.script.lock().unwrap().refuses_sends = false;
    let _serve = branches.office.home.serve();
    branches.queue_holds(&[]);
    let attempts: Vec<_> =
        private.sent().into_iter().filter(|sent| sent["purpose"] == "Notification").collect();
    assert!(
        attempts.len() > 1 && attempts.iter().all(|sent| *sent == attempts[0]),
        "{attempts:#?}"
    );
}

#[test]
fn the_agent_s_messages_have_its_session_s_labels() {
    let branches = Branches::open("");
    let Branches { office, public, private } = &branches;
    office.home.run(&["component", "classify", "messages", "CONFIDENTIAL"]).ok();
    let _serve = branches.serve();
    branches.hire("ann", "public");
    public.tell("ann", "/status", "Answer");
    let send = |message| calls("send_message", json!({ "to": "ann", "message": message }));

    office.model.will([send("lunch?")]);
    private.tell("olga", "ask ann", "Reply");
    assert_eq!(public.texts("Notification", 1), ["From `owner`:\n\nlunch?"]);

    let shout = calls("notify_me", json!({ "message": SECRET, "priority": "critical" }));
    office.model.will([calls("read", json!({ "steps": [office.read()] })), shout, send(SECRET)]);
    private.tell("olga", "tell everyone", "Reply");
    office.model.last_shown().pop().unwrap().has("no-write-down");
    assert_eq!(private.texts("Notification", 1), [SECRET]);
    public.texts("Notification", 2)[1].has("may not be shown here");
    office.home.run(&["notification", "list", "--user", "ann"]).ok().has("Nothing is waiting");

    office.model.will([send("as the mail says")]);
    public
        .ask(json!({ "from": "olga", "text": "do this", "forwarded": true }), "Approval")
        .has(r#"to = "ann""#);
    public.server.all().lacks(SECRET);
}

#[test]
fn a_sender_s_quota_is_kept_apart_for_each_level() {
    let branches = Branches::open("");
    let _serve = branches.office.home.serve();
    for number in 0..100 {
        branches.notify("low", "internal", &format!("number {number}"));
    }
    branches
        .office
        .home
        .run(&["notification", "send", "more", "--level", "internal"])
        .one_error()
        .has("send fewer");
    branches.notify("low", "public", "more");
}

#[test]
fn one_that_the_preferred_channel_will_never_take_goes_to_another() {
    let branches = Branches::open("");
    let _serve = branches.serve();
    branches.public.script.lock().unwrap().blocks_sends = true;
    branches.notify("normal", "public", "somewhere");
    assert_eq!(branches.private.texts("Notification", 1), branches.public.texts("Notification", 1));
}
