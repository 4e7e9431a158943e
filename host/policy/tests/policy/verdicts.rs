//! What the model leaves out: checks, vouched calls, destinations, sites and a refusal's words.

use std::sync::Arc;

use serde_json::json;
use triggerfish_policy::Action::{Allow, Block, Redact, RequireApproval};
use triggerfish_policy::Level::{Confidential, Internal, Public, Restricted};
use triggerfish_policy::{
    Action, Audience, ChannelLevels, Check, Credential, HookInput, Label, Level, Policy, Reach,
    Role, Scope, Session, Sink, SinkKind, Timestamp, ToolProfile, Verdict,
};

use crate::support::{on_calls, owner, policy, rule, send, session};

#[derive(Debug)]
struct Always(Action);

impl Check for Always {
    fn judge(&self, _: &Session, _: &HookInput<'_>) -> Verdict {
        Verdict { action: self.0, rule_id: Some("check".to_owned()), ..Verdict::allow() }
    }
}

fn checked(rules: &str, checks: &[Action]) -> Policy {
    let checks = checks.iter().map(|action| Arc::new(Always(*action)) as Arc<dyn Check>);
    policy(rules).unwrap().with_checks(checks.collect())
}

fn call(policy: &Policy, session: &Session, tool: &ToolProfile, is_vouched_for: bool) -> Verdict {
    let call = HookInput::ToolCall { tool: Some(tool), arguments: &json!(["pin"]), is_vouched_for };
    policy.decide(session, owner(), &call)
}

fn sink(kind: SinkKind, accepts: Level) -> Sink {
    Sink { kind, name: "board".to_owned(), accepts }
}

#[test]
fn a_check_only_tightens_and_keeps_the_redaction() {
    for &ruled in Action::ALL {
        let rules = on_calls(ruled.name(), "content", "contains", "'pin'");
        for checks in Action::ALL.iter().flat_map(|one| Action::ALL.iter().map(|two| [*one, *two]))
        {
            let verdict = call(&checked(&rules, &checks), &session(Public, false), &send(), false);
            let counted = checks.into_iter().filter(|action| *action != Redact);
            assert_eq!(verdict.action, counted.fold(ruled, Action::max), "{ruled} {checks:?}");
            assert_eq!(verdict.redaction.is_empty(), ruled != Redact, "{ruled} {checks:?}");
        }
    }
}

#[test]
fn vouching_lifts_only_the_approval_that_outside_content_calls_for() {
    let steered = ToolProfile { code: Label { level: Public, outside_content: true }, ..send() };
    let harmless = ToolProfile { effect: false, ..send() };
    let ruled = |action| on_calls(action, "content", "contains", "'pin'");
    for (rules, outside, tool, action, rule) in [
        (String::new(), true, &send(), Allow, "vouched-call"),
        (String::new(), false, &send(), Allow, ""),
        (String::new(), true, &harmless, Allow, ""),
        (String::new(), false, &steered, RequireApproval, "effect-after-outside-content"),
        (ruled("redact"), true, &send(), Redact, "redact content 'pin'"),
        (ruled("block"), true, &send(), Block, "block content 'pin'"),
    ] {
        let verdict = call(&checked(&rules, &[]), &session(Public, outside), tool, true);
        assert_eq!((verdict.action, verdict.rule_id.unwrap_or_default()), (action, rule.into()));
    }
}

#[test]
fn a_tool_for_any_origin_starts_if_one_of_its_sites_may_be_sent_the_session() {
    let site = |accepts| Reach { sink: sink(SinkKind::Service, accepts), yields: accepts };
    let tool = ToolProfile { sites: vec![site(Internal), site(Public)], ..send() };
    let action = |level| call(&Policy::default(), &session(level, false), &tool, false).action;
    assert_eq!((action(Internal), action(Confidential)), (Allow, Block));
}

#[test]
fn a_destination_is_known_by_its_name_and_kind_for_outputs_and_secrets() {
    let (sink, content) = (&sink(SinkKind::Service, Public), &String::new());
    for input in [
        HookInput::Output { tool: Some("send"), sink, content },
        HookInput::SecretAccess { tool: Some("send"), credential: Credential::BoundTo(sink) },
    ] {
        for (field, operator, value, action) in [
            ("destination", "equals", "'board'", Block),
            ("destination", "equals", "'crm'", Allow),
            ("destination_kind", "equals", "'service'", Block),
            ("destination_kind", "equals", "'channel'", Allow),
            ("destination_kind", "not_equals", "'service'", Allow),
            ("destination_kind", "not_equals", "'channel'", Block),
            ("tool", "equals", "'send'", Block),
        ] {
            let policy = checked(&rule(input.hook().name(), "block", field, operator, value), &[]);
            let verdict = policy.decide(&session(Public, false), owner(), &input);
            assert_eq!(verdict.action, action, "{field} {operator} {value}");
        }
    }
}

#[test]
fn a_reply_is_streamed_unless_something_may_want_to_see_the_whole() {
    let secrets_to = |kind| {
        format!(
            "{{ id = 'r', hook = 'PRE_OUTPUT', action = 'BLOCK', conditions = [\
             {{ field = 'content', operator = 'contains', value = 'pin' }}, \
             {{ field = 'destination_kind', operator = 'equals', value = '{kind}' }}] }}"
        )
    };
    for (policy, streams) in [
        (Policy::default(), true),
        (checked("", &[Allow]), false),
        (checked(&secrets_to("channel"), &[]), false),
        (checked(&secrets_to("provider"), &[]), true),
        (checked(&rule("PRE_OUTPUT", "allow", "user", "equals", "'ann'"), &[]), true),
    ] {
        let sink = sink(SinkKind::Channel, Public);
        assert_eq!(
            policy.may_stream(&session(Public, false), owner(), &sink),
            streams,
            "{policy:?}"
        );
    }
}

#[test]
fn a_refusal_names_the_limit_that_was_met() {
    let refusal = |channel, provider, input| {
        let levels = ChannelLevels { channel, groups: channel, strangers: channel };
        let scope = Scope::new(Role::Owner, Audience::Direct, levels, Some(provider));
        Policy::default().decide(&session(Internal, false), scope, &input).message
    };
    let (sink, content) = (&sink(SinkKind::Service, Public), &String::new());
    let read =
        HookInput::ContextInjection { tool: None, label: Label::trusted(Restricted), content };
    assert!(refusal(Internal, Restricted, read).contains("this conversation may only be sent"));
    assert!(refusal(Restricted, Internal, read).contains("your best model may only be sent"));
    let write = HookInput::Output { tool: None, sink, content };
    assert!(refusal(Internal, Internal, write).contains("service `board` may only be sent PUBLIC"));
}

#[test]
fn a_session_knows_what_raised_it() {
    let outside = Label { level: Public, outside_content: true };
    let read = |session: &Session, label, source| session.raised(label, "", source, Timestamp(1));
    let first = read(&session(Internal, false), Label::trusted(Confidential), "crm");
    assert_eq!(first.outside_content_from(), None);

    let second = read(&read(&first, outside, "web"), outside, "news");
    assert_eq!(second.level_raised_by().unwrap().source, "crm");
    assert_eq!(second.outside_content_from().unwrap().source, "web");
    assert_eq!(second.taint().to_string(), "CONFIDENTIAL with outside content");
}
