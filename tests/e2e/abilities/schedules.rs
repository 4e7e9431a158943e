//! Jobs.

use serde_json::{Value, json};

use super::labels;
use crate::support::{Office, SECRET, Server, Text, calls, eventually, says};

impl Office {
    fn add_job(&self, when: &str, prompt: &str) -> String {
        self.home.run(&["schedule", "add", when, prompt, "--json"]).json()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The owner's notifications, once there are `count`.
    #[track_caller]
    fn reports(&self, count: usize) -> Vec<Value> {
        let list = || {
            serde_json::from_value::<Vec<Value>>(
                self.home.run(&["notification", "list", "--json"]).json(),
            )
            .unwrap()
        };
        eventually(
            || format!("{:?}", list()),
            || Some(list()).filter(|reports| reports.len() >= count),
        )
    }
}

#[test]
fn a_job_reads_reports_at_the_level_it_reached_and_a_single_one_then_goes() {
    let office = Office::open();
    let _serve = office.home.serve();
    office
        .model
        .will([calls("read", json!({ "steps": [office.read()] })), says(&["It is ", SECRET])]);
    office.add_job("in 1 second", "sum it up");

    let report = office.reports(1).remove(0);
    assert_eq!(report["level"], "CONFIDENTIAL");
    report["message"].to_string().has("**sum it up**").has(SECRET);
    eventually(String::new, || {
        office.home.run(&["schedule", "list"]).ok().contains("no jobs").then_some(())
    });
    office.home.run(&["session", "list"]).ok().has("no sessions");
    office
        .home
        .run(&["schedule", "add", "every so often", "x"])
        .one_error()
        .has("five cron fields");
}

#[test]
fn a_job_keeps_both_labels_of_the_session_that_made_it() {
    let office = Office::able_to_use("schedules", "approval_timeout_seconds = 2");
    let _serve = office.home.serve();
    office.read_outside_content();
    office.raise();
    let arguments = json!({ "when": "0 8 * * *", "prompt": format!("post {SECRET}") }).to_string();
    let mut adding =
        office.home.start(&["tool", "run", "add_job", &arguments, "--session", "terminal"]);
    adding.wait_for("[y/N]");
    adding.write("y\n");
    let id = adding.finish().payload()["id"].take();

    let unseen = office.call("clean", "list_jobs", json!({})).json();
    assert_eq!((labels(&unseen), &unseen["data"][0]["payload"]), (("PUBLIC", false), &json!([])));
    office.call("clean", "remove_job", json!({ "id": id })).failed().has("no such job");
    assert_eq!(
        labels(&office.call("high", "list_jobs", json!({ "up_to": "CONFIDENTIAL" })).json()),
        ("CONFIDENTIAL", true)
    );

    let posting = json!({ "steps": [office.post()] });
    office.model.will([calls("post", &posting), calls("both", &posting)]);
    office.home.run(&["schedule", "run", id.as_str().unwrap()]).ok();
    let is_report = |report: &Value| report["message"].to_string().contains("no-write-down");
    let report = eventually(String::new, || office.reports(1).into_iter().find(is_report));
    report["message"].to_string().has("effect-after-outside-content").has("expired");
    assert!(office.board.received().is_empty());
}

#[test]
fn a_higher_session_cannot_remove_a_lower_job() {
    let office = Office::able_to_use("schedules", "");
    let id = office.add_job("0 8 * * *", "water the plants");
    office.raise();
    office.call("terminal", "remove_job", json!({ "id": id })).failed().has("that job is PUBLIC");
    office.call("clean", "remove_job", json!({ "id": id })).ok();
}

#[test]
fn a_job_never_overlaps_itself_and_a_run_that_was_cut_short_is_not_repeated() {
    let office = Office::around(Server::silent(), "");
    let (serve, id) = (office.home.serve(), office.add_job("0 8 1 1 *", "post the news"));
    office.model.will([calls("post", json!({ "steps": [office.post()] }))]);
    office.home.run(&["schedule", "run", &id]).ok();
    office.board.wait_for(|_| true);
    office.home.run(&["schedule", "run", &id]).one_error().has("is running");
    office.add_job("in 1 second", "another");
    office.reports(1)[0]["message"].to_string().has("**another**");
    drop(serve);

    let _serve = office.home.serve();
    let is_cut_short =
        |report: &Value| report["message"].to_string().contains("It was not repeated");
    eventually(String::new, || office.reports(2).into_iter().find(is_cut_short));
    assert_eq!((office.board.received().len(), office.model.requests().len()), (1, 2));
}

#[test]
fn after_downtime_a_job_runs_once_and_says_that_it_is_late() {
    let office = Office::open();
    office.add_job("in 1 second", "remind me");
    let added = jiff::Timestamp::now();
    eventually(String::new, || {
        (jiff::Timestamp::now().duration_since(added).as_secs() > 11).then_some(())
    });
    let _serve = office.home.serve();
    office.reports(1)[0]["message"].to_string().has(", late)");
    assert_eq!(office.model.requests().len(), 1);
}

#[test]
fn a_job_from_a_lower_chat_may_read_higher_but_not_act_there_or_add_jobs() {
    let office = Office::able_to_use(
        "schedules",
        "approval_timeout_seconds = 1\nchannels.cli.classification = 'INTERNAL'",
    );
    let job = json!({ "when": "in 1 second", "prompt": "go" });
    office.call("terminal", "add_job", job.clone()).ok();
    office.configure("approval_timeout_seconds = 1");
    let reading = json!({ "steps": [office.read()] });
    office.model.will([calls("add_job", job), calls("read", &reading), calls("both", &reading)]);
    let _serve = office.home.serve();
    let is_report = |report: &Value| report["message"].to_string().contains("expired");
    eventually(String::new, || office.reports(1).into_iter().find(is_report))["message"]
        .to_string()
        .has("a job from a lower channel");
    office.model.server.all().has("a job cannot add jobs");
    assert_eq!(office.crm.received().len(), 1);
}

#[test]
fn only_a_job_that_was_added_or_removed_is_audited_so() {
    let office = Office::open();
    let actions = || {
        Vec::from_iter(
            office
                .home
                .audit()
                .iter()
                .filter(|record| record["subject"].to_string().contains("job"))
                .map(|record| record["action"].clone()),
        )
    };
    office.home.run(&["schedule", "add", "whenever", "read the mail"]).failed();
    office.home.run(&["schedule", "remove", "none"]).failed();
    assert_eq!(actions(), [] as [Value; 0]);
    office.home.run(&["schedule", "remove", &office.add_job("0 7 * * *", "read the mail")]).ok();
    assert_eq!(actions(), ["added", "removed"]);
}

#[test]
fn a_rule_may_name_the_channel_of_jobs() {
    let office = Office::with(
        "[[rules]]\nid = 'jobs'\nhook = 'PRE_TOOL_CALL'\naction = 'BLOCK'
         conditions = [{ field = 'channel', operator = 'equals', value = 'schedule' }]",
    );
    office.home.run(&["doctor"]).ok().lacks("rule `jobs`");
}
