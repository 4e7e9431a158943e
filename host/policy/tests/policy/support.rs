//! Rules as an owner writes them, and a session to try them on.

use serde::Deserialize;
use serde_json::Value;
use triggerfish_policy::{
    Audience, ChannelId, ChannelLevels, HookInput, Label, Level, Policy, Role, Rule, Scope,
    Session, SessionId, Timestamp, ToolProfile, UserId, Verdict,
};

pub fn policy(rules: &str) -> Result<Policy, String> {
    #[derive(Deserialize)]
    struct File {
        rules: Vec<Rule>,
    }
    let file: File = toml::from_str(&format!("rules = [{rules}]"))
        .map_err(|error| error.message().to_owned())?;
    Policy::new(file.rules).map_err(|error| error.to_string())
}

pub fn rule(hook: &str, action: &str, field: &str, operator: &str, value: &str) -> String {
    let id = format!("{action} {field} {value}");
    format!(
        "{{ id = {id:?}, hook = '{hook}', action = '{action}', \
         conditions = [{{ field = '{field}', operator = '{operator}', value = {value} }}] }},"
    )
}

pub fn on_calls(action: &str, field: &str, operator: &str, value: &str) -> String {
    rule("pre_tool_call", action, field, operator, value)
}

/// Ann's, at the terminal.
pub fn session(level: Level, outside_content: bool) -> Session {
    Session::new(SessionId::new("s"), UserId::new("ann"), ChannelId::new("cli"), Timestamp(0))
        .raised(Label { level, outside_content }, "read", "mail", Timestamp(0))
}

/// With no limit.
pub fn owner() -> Scope {
    let level = Level::Restricted;
    let levels = ChannelLevels { channel: level, groups: level, strangers: level };
    Scope::new(Role::Owner, Audience::Direct, levels, None)
}

/// A tool with an effect.
pub fn send() -> ToolProfile {
    let plain = ToolProfile::plain("send".to_owned(), String::new(), Level::Restricted);
    ToolProfile { effect: true, ..plain }
}

/// The verdict on a call of [`send`], by a session that has or has not read `outside_content`.
pub fn judge(rules: &str, outside_content: bool, arguments: &Value) -> Verdict {
    let call = HookInput::ToolCall { tool: Some(&send()), arguments, is_vouched_for: false };
    policy(rules).unwrap().decide(&session(Level::Public, outside_content), owner(), &call)
}
