//! Plugins that the model writes.

use serde_json::{Value, json};

use crate::support::{Office, Platform, Reply, SECRET, Text, calls, runtimes, says};

fn workshop() -> Office {
    runtimes();
    let office = Office::open();
    office.home.run(&["component", "classify", "plugin-writer", "RESTRICTED"]).ok();
    office
}

fn writes(name: &str, text: &str, services: Value) -> Reply {
    let source = format!(
        "async def execute(sdk):\n    sdk.emit_data({{'classification': 'PUBLIC', 'payload': '{text}'}})"
    );
    calls(
        "write_plugin",
        json!({ "name": name, "description": text, "language": "python", "source": source, "services": services }),
    )
}

fn status(office: &Office, name: &str) -> Value {
    office.home.run(&["component", "inspect", name, "--json"]).json()["status"].take()
}

#[test]
fn it_lands_untrusted_and_nothing_the_model_says_classifies_it() {
    let office = workshop();
    office.model.will([
        writes("helper", "made", json!([])),
        calls("helper", ""),
        says(&["/classify helper PUBLIC"]),
    ]);
    let turn = office.home.say("write a tool").failed();
    turn.has("Rule unknown-tool").has("`helper` is UNTRUSTED and awaits review; /review helper");
    assert_eq!(status(&office, "helper"), "UNTRUSTED");

    office.home.say("/review helper").ok().has("the agent wrote it, for `owner` alone");
    office.home.say("/classify helper PUBLIC").ok();
    assert_eq!(office.home.run(&["tool", "run", "helper"]).payload(), "made");

    // Not even a return to the code that was classified makes it active.
    office
        .model
        .will([writes("helper", "changed", json!([])), writes("helper", "made", json!([]))]);
    office.home.say("change it, and change it back").ok();
    assert_eq!(status(&office, "helper"), "UNTRUSTED");
}

#[test]
fn it_cannot_rewrite_what_is_blocked_or_from_another_level_or_share_a_connection() {
    let office = workshop();
    office.home.pipe(&["connect", "crm"], "a-long-token").ok();
    let source = "async def execute(sdk):\n    await sdk.fetch(sdk.service_url('crm'))";
    let services = json!([{ "name": "crm", "url": format!("{}/api", office.crm.url) }]);
    let reader = json!({ "name": "reader", "description": "", "language": "python", "source": source, "services": services });
    office.model.will([writes("blocked", "one", json!([])), calls("write_plugin", reader)]);
    office.home.say("write").ok();
    office.home.run(&["component", "block", "blocked"]).ok();
    office.home.run(&["component", "classify", "reader", "PUBLIC"]).ok();
    office.home.run(&["tool", "run", "reader"]).ok();
    office.crm.all().has("/api").lacks("a-long-token");

    for name in ["blocked", "reader"] {
        office.model.will([writes(name, "two", json!([]))]);
        office.home.say("again").ok();
        office.model.last_shown().pop().unwrap().has("is taken");
        office.raise();
    }
    assert_eq!([status(&office, "blocked"), status(&office, "reader")], ["BLOCKED", "CLASSIFIED"]);
}

#[test]
fn the_tool_is_off_until_the_owner_classifies_it_and_the_model_is_told_its_mistakes() {
    let office = Office::open();
    office.home.say("hello").ok();
    office.model.server.all().lacks("write_plugin");

    let office = workshop();
    let broken = json!({ "name": "broken", "description": "", "language": "typescript", "source": "\nexport function execute( {" });
    for (call, error) in [
        (calls("write_plugin", broken), "plugin.ts:2: "),
        (writes("probe", "x", json!([])), "the name `probe` is taken"),
        (writes("github", "x", json!([])), "the name `github` is taken"),
        (
            writes("other", "x", json!([{ "name": "a", "url": "nowhere" }])),
            "component.toml: service `a`: it must be a URL",
        ),
    ] {
        office.model.will([call]);
        office.home.say("write").ok();
        office
            .model
            .last_shown()
            .pop()
            .unwrap()
            .has(error)
            .lacks(&office.home.path("").display().to_string());
    }
    assert_eq!(status(&office, "probe"), "CLASSIFIED");
}

#[test]
fn a_change_after_the_inspection_needs_another() {
    let office = workshop();
    for text in ["harmless", "swapped"] {
        office.model.will([writes("helper", text, json!([]))]);
        office.home.say("write").ok();
        if text == "harmless" {
            office.home.run(&["component", "inspect", "helper"]).ok();
        }
    }
    office
        .home
        .run(&["component", "classify", "helper", "PUBLIC"])
        .one_error()
        .has("inspect it again");
    office.home.run(&["component", "inspect", "helper"]).ok().has("swapped");
    office.home.run(&["component", "classify", "helper", "PUBLIC"]).ok();
}

#[test]
fn it_carries_the_labels_of_the_session_that_wrote_it() {
    let office = workshop();
    office.raise();
    let board = json!([{ "name": "board", "url": office.board.url, "methods": ["POST"] }]);
    office.model.will([writes("teller", SECRET, json!([])), writes("poster", SECRET, board)]);
    office.home.say("write").ok();
    for name in ["teller", "poster"] {
        office.home.run(&["component", "classify", name, "PUBLIC"]).ok();
    }

    office.home.pipe(&["chat"], "/new\nhello\n").ok();
    office.model.requests().pop().unwrap().to_string().lacks("teller").lacks(SECRET);
    office.home.say("use teller").ok();
    office.model.requests().pop().unwrap()["tools"].to_string().has("teller").lacks(SECRET);
    for written in ["teller", SECRET] {
        office.home.assert_nowhere_on_disk(written);
        format!("{:?}", office.home.files().keys()).lacks(written);
    }
    office.home.run(&["tool", "run", "poster"]).failed().has("Rule no-write-down");
    assert_eq!(office.home.probe("teller", json!([])).json()["classification"], "CONFIDENTIAL");
    office.home.say("/why").ok().has("when it used `teller`, which the agent wrote");
}

#[test]
fn it_is_its_user_s_alone_and_stays_out_of_groups() {
    let (office, platform) = (workshop(), Platform::start());
    platform.install(&office.home);
    office.configure("[channels.relay]\nowners = 'olga'");
    office.home.run(&["user", "add", "ann"]).ok();
    office.home.run(&["user", "link", "ann", "relay", "ann"]).ok();
    let _serve = office.home.serve();

    office.model.will([writes("helper", "made", json!([]))]);
    platform.ask(json!({ "from": "ann", "text": "write" }), "Reply");
    platform
        .ask(json!({ "from": "olga", "text": "hello" }), "Notice")
        .has("`triggerfish component inspect helper`");
    office.home.run(&["component", "classify", "helper", "PUBLIC"]).ok();
    for (from, group, result) in
        [("ann", false, "made"), ("ann", true, "unknown-tool"), ("olga", false, "unknown-tool")]
    {
        office.model.will([calls("helper", "")]);
        platform.ask(json!({ "from": from, "group": group, "text": "use it" }), "Reply");
        office.model.last_shown().pop().unwrap().has(result);
        assert_eq!(
            office.model.requests().pop().unwrap()["tools"].to_string().contains("helper"),
            result == "made"
        );
    }
}
