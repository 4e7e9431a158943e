//! The policy against a model of it that shares none of its code.
//!
//! Each case is a random config and a random life of one session. The model counts levels
//! from 0 to 3, and works each verdict out afresh from what `docs/rules.md` says.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use triggerfish_policy::{
    Audience, ChannelId, ChannelLevels, Credential, HookInput, Label, Level, Policy, Reach, Role,
    Scope, Session, SessionId, Sink, SinkKind, Timestamp, ToolProfile, UserId,
};

const LEVELS: [&str; 4] = ["PUBLIC", "INTERNAL", "CONFIDENTIAL", "RESTRICTED"];
/// From lenient to strict.
const ACTIONS: [&str; 4] = ["ALLOW", "REDACT", "REQUIRE_APPROVAL", "BLOCK"];
const HOOKS: [&str; 5] =
    ["PRE_CONTEXT_INJECTION", "PRE_TOOL_CALL", "POST_TOOL_RESPONSE", "PRE_OUTPUT", "SECRET_ACCESS"];
const COMPARISONS: [&str; 6] = ["equals", "not_equals", "gt", "gte", "lt", "lte"];
const TOOLS: [&str; 2] = ["mail", "files"];
const WORDS: [&str; 3] = ["kiwi", "plum", "fig"];

#[derive(Debug, Clone)]
struct World {
    is_stranger: bool,
    /// The level of someone the owner added.
    member: Option<usize>,
    in_group: bool,
    /// The channel's, a group's and a stranger's.
    levels: [usize; 3],
    provider: Option<usize>,
    rules: Vec<Rule>,
}

#[derive(Debug, Clone)]
struct Rule {
    hook: &'static str,
    priority: i64,
    action: &'static str,
    conditions: Vec<Condition>,
}

#[derive(Debug, Clone)]
enum Condition {
    Taint(&'static str, usize),
    Outside(bool),
    Tool(&'static str, &'static str),
    Contains(&'static str),
    Amount(&'static str, i64),
}

#[derive(Debug, Clone)]
struct Tool {
    name: &'static str,
    level: usize,
    /// What each yields, and what it accepts.
    services: Vec<(usize, usize)>,
    effect: bool,
    outside: bool,
    /// What the session that wrote it had read.
    code: Taint,
}

#[derive(Debug, Clone)]
enum Event {
    Message { level: usize, outside: bool, text: String },
    Call { tool: Option<Tool>, amount: Option<Result<i64, &'static str>> },
    Response { tool: Tool, claimed: usize, text: String },
    Output { accepts: usize, text: String },
    Secret { system: bool },
    Reset,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Taint {
    level: usize,
    outside: bool,
}

/// The action, the rule that decided, and the text as it would go on.
type Outcome = (String, Option<String>, Option<String>);

impl Event {
    fn hook(&self) -> &'static str {
        match self {
            Event::Message { .. } => HOOKS[0],
            Event::Call { .. } => HOOKS[1],
            Event::Response { .. } => HOOKS[2],
            Event::Output { .. } => HOOKS[3],
            Event::Secret { .. } | Event::Reset => HOOKS[4],
        }
    }

    fn text(&self) -> Option<&String> {
        match self {
            Event::Message { text, .. }
            | Event::Response { text, .. }
            | Event::Output { text, .. } => Some(text),
            _ => None,
        }
    }

    fn tool(&self) -> Option<&Tool> {
        match self {
            Event::Call { tool, .. } => tool.as_ref(),
            Event::Response { tool, .. } => Some(tool),
            _ => None,
        }
    }

    fn taint_after(&self, taint: Taint) -> Taint {
        let (level, outside) = match self {
            Event::Message { level, outside, .. } => (*level, *outside),
            Event::Response { tool, claimed, .. } => (*claimed, tool.outside),
            _ => (0, false),
        };
        Taint { level: taint.level.max(level), outside: taint.outside || outside }
    }
}

fn compare<T: Ord>(left: T, operator: &str, right: T) -> bool {
    match operator {
        "equals" => left == right,
        "not_equals" => left != right,
        "gt" => left > right,
        "gte" => left >= right,
        "lt" => left < right,
        _ => left <= right,
    }
}

impl World {
    fn ceiling(&self) -> usize {
        let [channel, groups, strangers] = self.levels;
        let limits = [
            Some(channel),
            self.in_group.then_some(groups),
            if self.is_stranger { Some(strangers) } else { self.member },
            self.provider,
        ];
        limits.into_iter().flatten().min().unwrap()
    }

    fn fixed_refusal(&self, taint: Taint, event: &Event) -> Option<&'static str> {
        match event {
            Event::Message { level, .. } if *level > self.ceiling() => Some("ceiling"),
            Event::Call { .. } if self.is_stranger => Some("no-tools-for-strangers"),
            Event::Call { tool: None, .. } => Some("unknown-tool"),
            Event::Call { tool: Some(Tool { services, code, .. }), .. } => {
                if code.level > self.ceiling()
                    || services.iter().any(|(yields, _)| *yields > self.ceiling())
                {
                    return Some("ceiling");
                }
                let reaches_none =
                    services.iter().all(|(_, accepts)| taint.level.max(code.level) > *accepts);
                (reaches_none && !services.is_empty()).then_some("no-write-down")
            }
            Event::Response { tool, claimed, .. } if *claimed > tool.level => Some("valid-label"),
            Event::Response { claimed, .. } if *claimed > self.ceiling() => Some("ceiling"),
            Event::Output { accepts, .. } if taint.level > *accepts => Some("no-write-down"),
            Event::Secret { system: true } => Some("no-system-credential"),
            _ => None,
        }
    }

    fn expect(&self, taint: Taint, event: &Event) -> Outcome {
        let blocked = |rule: &str| ("BLOCK".to_owned(), Some(rule.to_owned()), None);
        if let Some(rule) = self.fixed_refusal(taint, event) {
            return blocked(rule);
        }

        let strictness = |rule: &Rule| ACTIONS.iter().position(|action| *action == rule.action);
        let mut left: Vec<_> =
            self.rules.iter().enumerate().filter(|(_, rule)| rule.hook == event.hook()).collect();
        let (mut decided, mut text) = (None, event.text().cloned());
        while let Some(&(id, rule)) =
            left.iter().rev().max_by_key(|(_, rule)| (rule.priority, strictness(rule)))
        {
            left.retain(|(other, _)| *other != id);
            let tests: Vec<_> = rule
                .conditions
                .iter()
                .map(|test| test.holds(event.taint_after(taint), event))
                .collect();
            if tests.contains(&Some(false)) {
                continue;
            }
            if tests.contains(&None) {
                return blocked("rule-error");
            }
            match (decided.get_or_insert((rule.action, format!("r{id}"))), rule.action) {
                (("BLOCK", id), _) => return blocked(id),
                (_, "ALLOW") => break,
                (_, "REDACT") => {
                    for condition in &rule.conditions {
                        if let Condition::Contains(word) = condition {
                            text = text.map(|text| text.replace(word, "[REDACTED]"));
                        }
                    }
                }
                _ => {}
            }
        }

        let is_steered = |tool: &Tool, has_words: bool| {
            let is_public = taint.level.max(tool.code.level) == 0
                && tool.services.iter().any(|(_, accepts)| *accepts == 0);
            (tool.effect || (has_words && is_public)) && (taint.outside || tool.code.outside)
        };
        if matches!(event, Event::Call { tool: Some(tool), amount } if is_steered(tool, amount.is_some()))
            && decided.is_none()
        {
            decided = Some(("REQUIRE_APPROVAL", "effect-after-outside-content".to_owned()));
        }
        let (action, rule) = decided.unzip();
        (action.unwrap_or("ALLOW").to_owned(), rule, text)
    }
}

impl Condition {
    /// None where it cannot be evaluated.
    fn holds(&self, taint: Taint, event: &Event) -> Option<bool> {
        Some(match (self, event) {
            (Condition::Taint(operator, level), _) => compare(taint.level, operator, *level),
            (Condition::Outside(wanted), _) => taint.outside == *wanted,
            (Condition::Tool(operator, name), _) => {
                compare(event.tool().map(|tool| tool.name), operator, Some(name))
            }
            (Condition::Contains(word), _) => event.text()?.contains(word),
            (Condition::Amount(operator, limit), Event::Call { amount: Some(amount), .. }) => {
                compare(amount.ok()?, operator, *limit)
            }
            (Condition::Amount(operator, _), _) => *operator == "not_equals",
        })
    }

    fn written(&self) -> Value {
        let (field, operator, value) = match self {
            Condition::Taint(operator, level) => ("taint", *operator, json!(LEVELS[*level])),
            Condition::Outside(wanted) => ("outside_content", "equals", json!(wanted)),
            Condition::Tool(operator, name) => ("tool", *operator, json!(name)),
            Condition::Contains(word) => ("content", "contains", json!(word)),
            Condition::Amount(operator, limit) => ("arguments.amount", *operator, json!(limit)),
        };
        json!({ "field": field, "operator": operator, "value": value })
    }
}

fn level(rank: usize) -> Level {
    LEVELS[rank].parse().unwrap()
}

fn sink(accepts: usize) -> Sink {
    Sink { kind: SinkKind::Service, name: "service".to_owned(), accepts: level(accepts) }
}

/// The real thing, set up as `World` describes.
struct Real {
    policy: Policy,
    scope: Scope,
    session: Session,
}

impl Real {
    fn new(world: &World) -> Real {
        let rules = world.rules.iter().enumerate().map(|(id, Rule { hook, priority, action, conditions })| {
            let conditions: Vec<_> = conditions.iter().map(Condition::written).collect();
            json!({ "id": format!("r{id}"), "hook": hook, "priority": priority, "action": action, "conditions": conditions })
        });
        let [channel, groups, strangers] = world.levels.map(level);
        Real {
            policy: Policy::new(serde_json::from_value(rules.collect()).unwrap()).unwrap(),
            scope: Scope::new(
                match world.member {
                    _ if world.is_stranger => Role::Stranger,
                    Some(rank) => Role::Member(level(rank)),
                    None => Role::Owner,
                },
                if world.in_group { Audience::Group } else { Audience::Direct },
                ChannelLevels { channel, groups, strangers },
                world.provider.map(level),
            ),
            session: Session::new(
                SessionId::new("s"),
                UserId::new("u"),
                ChannelId::new("c"),
                Timestamp(0),
            ),
        }
    }

    fn live(&mut self, event: &Event) -> Outcome {
        let profile = event.tool().map(|tool| ToolProfile {
            services: (tool.services.iter())
                .map(|(yields, accepts)| Reach { sink: sink(*accepts), yields: level(*yields) })
                .collect(),

            effect: tool.effect,
            outside_content: tool.outside,
            code: Label { level: level(tool.code.level), outside_content: tool.code.outside },
            ..ToolProfile::plain(tool.name.to_owned(), String::new(), level(tool.level))
        });
        let input = match event {
            Event::Message { level: rank, outside, text } => HookInput::ContextInjection {
                tool: None,
                label: Label { level: level(*rank), outside_content: *outside },
                content: text,
            },
            Event::Call { amount, .. } => HookInput::ToolCall {
                tool: profile.as_ref(),
                is_vouched_for: false,
                arguments: &match amount {
                    Some(Ok(number)) => json!({ "amount": number }),
                    Some(Err(word)) => json!({ "amount": word }),
                    None => json!({}),
                },
            },
            Event::Response { claimed, text, .. } => HookInput::ToolResponse {
                tool: profile.as_ref().unwrap(),
                claimed: level(*claimed),
                content: text,
            },
            Event::Output { accepts, text } => {
                HookInput::Output { tool: None, sink: &sink(*accepts), content: text }
            }
            Event::Secret { system: false } => {
                HookInput::SecretAccess { tool: None, credential: Credential::BoundTo(&sink(0)) }
            }
            Event::Secret { system: true } | Event::Reset => {
                HookInput::SecretAccess { tool: None, credential: Credential::System }
            }
        };

        let verdict = self.policy.decide(&self.session, self.scope, &input);
        if let Some(label) = input.incoming_label().filter(|_| verdict.allowed()) {
            self.session = self.session.raised(label, "read", "something", Timestamp(0));
        }
        let text = event.text().filter(|_| verdict.action.name() != "BLOCK");
        let text = text.map(|text| verdict.redaction.apply(text).into_owned());
        (verdict.action.to_string(), verdict.rule_id, text)
    }
}

fn rank() -> impl Strategy<Value = usize> {
    0..LEVELS.len()
}

/// Mostly high, or most sessions would be refused everything.
fn limit() -> impl Strategy<Value = usize> {
    prop_oneof![2 => Just(3), 1 => rank()]
}

fn rule() -> impl Strategy<Value = Rule> {
    let condition = prop_oneof![
        (select(&COMPARISONS), rank())
            .prop_map(|(operator, level)| Condition::Taint(operator, level)),
        any::<bool>().prop_map(Condition::Outside),
        (select(&COMPARISONS[..2]), select(&TOOLS))
            .prop_map(|(operator, name)| Condition::Tool(operator, name)),
        select(&WORDS).prop_map(Condition::Contains),
        (select(&COMPARISONS), 0..3_i64)
            .prop_map(|(operator, limit)| Condition::Amount(operator, limit)),
    ];
    let parts = (
        select(&HOOKS),
        0..3_i64,
        select(&ACTIONS),
        prop::collection::vec(condition, 0..3),
        select(&WORDS),
    );
    parts.prop_map(|(hook, priority, action, mut conditions, word)| {
        let (is_call, has_text) =
            (hook == "PRE_TOOL_CALL", !matches!(hook, "PRE_TOOL_CALL" | "SECRET_ACCESS"));
        conditions.retain(|condition| match condition {
            Condition::Contains(_) => has_text,
            Condition::Amount(..) => is_call,
            _ => true,
        });
        let action = match action {
            "REDACT" if !has_text => "ALLOW",
            "REQUIRE_APPROVAL" if !is_call && hook != "PRE_OUTPUT" => "BLOCK",
            action => action,
        };
        conditions.extend((action == "REDACT").then_some(Condition::Contains(word)));
        Rule { hook, priority, action, conditions }
    })
}

fn world() -> impl Strategy<Value = World> {
    let people = (prop::bool::weighted(0.2), prop::option::of(limit()), prop::bool::weighted(0.2));
    (
        people,
        [limit(), limit(), limit()],
        prop::option::of(limit()),
        prop::collection::vec(rule(), 0..12),
    )
        .prop_map(|((is_stranger, member, in_group), levels, provider, rules)| World {
            is_stranger,
            member,
            in_group,
            levels,
            provider,
            rules,
        })
}

fn event() -> impl Strategy<Value = Event> {
    let text = || prop::collection::vec(select(&WORDS), 0..4).prop_map(|words| words.join(" "));
    let tool = || {
        let code = prop::option::weighted(
            0.2,
            (rank(), any::<bool>()).prop_map(|(level, outside)| Taint { level, outside }),
        );
        (
            select(&TOOLS),
            limit(),
            prop::collection::vec((rank(), rank()), 0..3),
            any::<(bool, bool)>(),
            code,
        )
            .prop_map(|(name, level, services, (effect, outside), code)| Tool {
                name,
                level,
                services,
                effect,
                outside,
                code: code.unwrap_or_default(),
            })
    };
    let amount = prop::option::of(prop::result::maybe_ok_weighted(0.8, 0..3_i64, Just("lots")));
    prop_oneof![
        2 => (rank(), prop::bool::weighted(0.2), text()).prop_map(|(level, outside, text)| Event::Message { level, outside, text }),
        4 => (prop::option::weighted(0.9, tool()), amount).prop_map(|(tool, amount)| Event::Call { tool, amount }),
        2 => (tool(), rank(), text()).prop_map(|(tool, claimed, text)| Event::Response { tool, claimed, text }),
        4 => (rank(), text()).prop_map(|(accepts, text)| Event::Output { accepts, text }),
        1 => any::<bool>().prop_map(|system| Event::Secret { system }),
        1 => Just(Event::Reset),
    ]
}

proptest! {
    #[test]
    fn the_policy_agrees_with_the_model(world in world(), events in prop::collection::vec(event(), 1..24)) {
        let (mut real, mut taint) = (Real::new(&world), Taint::default());
        for event in &events {
            if let Event::Reset = event {
                (real.session, taint) = (real.session.reset(Timestamp(0)), Taint::default());
            } else {
                let expected = world.expect(taint, event);
                prop_assert_eq!(&real.live(event), &expected, "at {:?}, with {:?}", event, taint);
                if ["ALLOW", "REDACT"].contains(&expected.0.as_str()) {
                    taint = event.taint_after(taint);
                }
            }

            let label = Label { level: level(taint.level), outside_content: taint.outside };
            prop_assert_eq!(real.session.taint(), label);
            prop_assert!(taint.level <= world.ceiling());
            let replayed = real.session.history().iter().try_fold(Label::CLEAN, |before, rise| {
                (rise.from == before && rise.to != before).then_some(rise.to)
            });
            prop_assert_eq!(replayed, Some(label), "the history leads to the taint");

            // What is streamed is never looked at again, so it must all be allowed as it is.
            if let Event::Output { accepts, text } = event
                && real.policy.may_stream(&real.session, real.scope, &sink(*accepts))
            {
                let (action, _, sent) = world.expect(taint, event);
                prop_assert_eq!((action.as_str(), sent.as_ref()), ("ALLOW", Some(text)));
            }
        }
    }
}
