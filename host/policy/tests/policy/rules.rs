//! How an owner's rules are read, and the corners of matching that the model leaves out.

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_policy::{
    Action, Audience, ChannelId, ChannelLevels, HookInput, Label, Level, Policy, Role, Rule, Scope,
    Session, SessionId, Timestamp, ToolProfile, UserId, Verdict,
};

fn policy(rules: &str) -> Result<Policy, String> {
    #[derive(Deserialize)]
    struct File {
        rules: Vec<Rule>,
    }
    let file: File = toml::from_str(&format!("rules = [{rules}]"))
        .map_err(|error| error.message().to_owned())?;
    Policy::new(file.rules).map_err(|error| error.to_string())
}

fn rule(hook: &str, action: &str, field: &str, operator: &str, value: &str) -> String {
    let id = format!("{action} {field} {value}");
    format!(
        "{{ id = {id:?}, hook = '{hook}', action = '{action}', \
         conditions = [{{ field = '{field}', operator = '{operator}', value = {value} }}] }},"
    )
}

fn on_calls(action: &str, field: &str, operator: &str, value: &str) -> String {
    rule("pre_tool_call", action, field, operator, value)
}

/// The verdict on a call with an effect, by a session that has or has not read `outside_content`.
fn judge(rules: &str, outside_content: bool, arguments: &Value) -> Verdict {
    let (name, digest, level) = ("send".to_owned(), String::new(), Level::Restricted);
    let tool =
        ToolProfile { effect: true, outside_content, ..ToolProfile::plain(name, digest, level) };
    let levels = ChannelLevels { channel: level, groups: level, strangers: level };
    let session =
        Session::new(SessionId::new("s"), UserId::new("ann"), ChannelId::new("cli"), Timestamp(0))
            .raised(Label { level: Level::Public, outside_content }, "read", "mail", Timestamp(0));
    let scope = Scope::new(Role::Owner, Audience::Direct, levels, None);
    policy(rules).unwrap().decide(
        &session,
        scope,
        &HookInput::ToolCall { tool: Some(&tool), arguments, is_vouched_for: false },
    )
}

#[test]
fn conditions_read_each_field() {
    for (field, operator, value, arguments, matches) in [
        ("user", "equals", "'ann'", json!({}), true),
        ("user", "not_equals", "'ann'", json!({}), false),
        ("channel", "matches", "'^cl'", json!({}), true),
        ("tool", "contains", "'SEND'", json!({}), true),
        ("tool", "matches", "'SEND'", json!({}), false),
        ("content", "contains", "'a.c'", json!({ "text": "abc" }), false),
        ("arguments", "contains", "4111", json!({ "card": [{ "number": 41_112_222 }] }), true),
        ("arguments.to.0", "equals", "'bo'", json!({ "to": ["bo", "cy"] }), true),
        ("arguments.to", "not_equals", "'bo'", json!({}), true),
        ("arguments.amount", "gt", "100", json!({ "amount": " 250 " }), true),
        ("arguments.amount", "gt", "'100'", json!({ "amount": 99.5 }), false),
        ("arguments.amount", "equals", "1", json!({ "amount": 1.0 }), true),
        ("arguments.urgent", "equals", "true", json!({ "urgent": true }), true),
    ] {
        let verdict = judge(&on_calls("block", field, operator, value), false, &arguments);
        let expected = if matches { Action::Block } else { Action::Allow };
        assert_eq!(verdict.action, expected, "{field} {operator} {value} on {arguments}");
    }
}

#[test]
fn one_good_recipient_does_not_earn_an_allow() {
    let rules = on_calls("allow", "arguments.to", "matches", "'@home\\.example$'");
    let action = |to: Value| judge(&rules, true, &json!({ "to": to })).action;
    assert_eq!(action(json!(["a@home.example", "b@home.example"])), Action::Allow);
    assert_eq!(action(json!(["a@home.example", "b@away.example"])), Action::RequireApproval);
    assert_eq!(action(json!([])), Action::RequireApproval);
}

#[test]
fn a_redaction_does_not_stand_in_for_approval() {
    let verdict = judge(
        &on_calls("redact", "arguments", "contains", "'pin'"),
        true,
        &json!({ "text": "my PIN" }),
    );
    assert_eq!(verdict.action, Action::RequireApproval);
    assert_eq!(verdict.redaction.apply("my PIN"), "my [REDACTED]");
}

#[test]
fn overlapping_matches_are_both_removed_and_json_stays_json() {
    let rules = on_calls("redact", "content", "contains", "'abcd'")
        + &on_calls("redact", "content", "matches", "'cd\\d+'")
        + &on_calls("redact", "content", "matches", "'^\\d{8}$'");
    let mut arguments = json!({ "text": "x abcd123 y", "card": 41_112_222, "count": 2 });
    judge(&rules, false, &arguments).redaction.apply_to_arguments(&mut arguments);
    assert_eq!(arguments, json!({ "text": "x [REDACTED] y", "card": "[REDACTED]", "count": 2 }));
}

#[test]
fn a_rule_that_would_not_do_what_it_says_is_refused() {
    let twice = on_calls("block", "tool", "equals", "'a'").repeat(2);
    for (rules, message) in [
        (on_calls("block", "taint", "gt", "'SECRET'"), "`SECRET` is not a level"),
        (on_calls("block", "taint", "contains", "'PUBLIC'"), "`taint` takes a comparison"),
        (on_calls("block", "tools", "equals", "'a'"), "`tools` is not a field"),
        (on_calls("block", "tool", "is", "'a'"), "`is` is not an operator"),
        (on_calls("deny", "tool", "equals", "'a'"), "`deny` is not an action"),
        (on_calls("block", "tool", "equals", "['a', 'b']"), "takes one text"),
        (on_calls("block", "content", "matches", "'('"), "not a regular expression"),
        (on_calls("block", "arguments.n", "gt", "'many'"), "takes a number"),
        (on_calls("block", "destination", "equals", "'a'"), "which PRE_TOOL_CALL does not have"),
        (on_calls("redact", "tool", "equals", "'a'"), "names nothing to remove"),
        (rule("PRE_OUTPUT", "block", "arguments.n", "gt", "1"), "which PRE_OUTPUT does not have"),
        (rule("SECRET_ACCESS", "require_approval", "tool", "equals", "'a'"), "where nothing waits"),
        ("{ id = 'no-write-down', hook = 'PRE_OUTPUT', action = 'ALLOW' }".to_owned(), "built in"),
        (twice, "two rules have the id"),
    ] {
        let error = policy(&rules).unwrap_err();
        assert!(error.contains(message), "{rules}: {error}");
    }
}

#[test]
fn a_redaction_of_one_argument_leaves_the_others_alone() {
    let rules = on_calls("redact", "arguments.note", "matches", "'[0-9]{4}'");
    let mut arguments = json!({ "note": "pin 1234", "notes": "1234", "amount": 1500 });
    judge(&rules, false, &arguments).redaction.apply_to_arguments(&mut arguments);
    assert_eq!(arguments, json!({ "note": "pin [REDACTED]", "notes": "1234", "amount": 1500 }));
}
