//! What the hooks would decide about a call, without making it or recording anything.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use triggerfish_policy::{
    Action, Audience, Hook, HookInput, Label, Name, Role, Session, SessionId, Verdict, did_you_mean,
};
use triggerfish_store::now;

use crate::Gateway;

/// A call, and the hypothetical session that makes it.
pub struct Supposition {
    pub tool: String,
    pub arguments: Value,
    pub label: Label,
    pub user: String,
    pub channel: String,
    pub audience: Audience,
    /// What the user typed in this turn.
    pub typed: Option<String>,
}

#[derive(Serialize)]
pub struct Ruling {
    pub hook: Hook,
    pub subject: String,
    pub action: Action,
    pub rule_id: Option<String>,
    pub message: String,
}

/// The verdict on the call, and then on a request to each destination that it can reach.
pub async fn dry_run(gateway: &Gateway, call: Supposition) -> Result<Vec<Ruling>> {
    let Supposition { tool, arguments, label, user, channel, audience, typed } = call;
    let current = gateway.installation.current().await?;
    let (resolved, people) = (current.resolved(), current.people());
    let advice = || did_you_mean(&tool, resolved.tools.keys().map(Name::as_str));
    let unknown = || format!("no classified plugin has a tool `{tool}`; {}", advice());
    let active = resolved.tools.get(tool.as_str()).with_context(unknown)?;
    let advice = || did_you_mean(&channel, resolved.channels.iter().map(|setup| setup.id.as_str()));
    let unknown = || format!("there is no channel `{channel}`; {}", advice());
    let setup = resolved.channel(&channel).with_context(unknown)?;
    let user = people.id_of(&user)?;
    let scope = resolved.scope(setup, Role::of(&user, people.clearance(&user)?), audience);
    let session = Session::new(SessionId::new(""), user, setup.id.clone(), now());
    let session = session.raised(label, "read", "something", now());

    let (policy, profile) = (gateway.gate.policy(), &active.profile);
    let rule = |subject, input: &HookInput<'_>| {
        let Verdict { action, rule_id, message, .. } = policy.decide(&session, scope, input);
        Ruling { hook: input.hook(), subject, action, rule_id, message }
    };
    let typed = typed.unwrap_or_default();
    let is_vouched_for = profile.is_vouched_for(&arguments, &typed, label.level);
    let call = HookInput::ToolCall { tool: Some(profile), arguments: &arguments, is_vouched_for };
    let call = rule(format!("the call to `{tool}`"), &call);
    let requests = profile.services.iter().chain(&profile.sites).map(|reach| {
        let input = HookInput::Output { tool: Some(&tool), sink: &reach.sink, content: &arguments };
        rule(format!("sending its arguments to {}", reach.sink), &input)
    });
    Ok([call].into_iter().chain(requests).collect())
}
