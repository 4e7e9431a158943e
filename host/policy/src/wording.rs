//! A call in plain words, for the person who approves it.

use serde_json::Value;

use crate::{ToolProfile, visible};

impl ToolProfile {
    /// What a call does, to follow "to": "open an issue (`github_open_issue`)".
    pub fn purpose(&self) -> Option<String> {
        self.action.as_ref().map(|action| format!("{action} (`{}`)", self.name))
    }

    /// Every argument with its whole value, one to a line: destinations first, and long texts last.
    pub fn spell_out(&self, arguments: &Value) -> String {
        let mut fields = Vec::from_iter(arguments.as_object().into_iter().flatten());
        fields.sort_by_key(|(name, value)| {
            let length = value.as_str().map_or(0, str::len);
            (!self.destination.contains(name), length)
        });
        fields.into_iter().map(|(name, value)| field(name, value)).collect()
    }
}

/// Each of the lines of `text` behind a bar, so that none can pass for a line of the host's.
pub fn barred(text: &str) -> String {
    visible(text).split('\n').map(|line| format!("\n  | {line}")).collect()
}

fn field(name: &str, value: &Value) -> String {
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let name = if is_plain { name.to_owned() } else { visible(&Value::from(name).to_string()) };
    match value {
        Value::String(text) if text.contains('\n') => format!("\n  {name}:{}", barred(text)),
        // Anything that could be mistaken for another value keeps its quotes.
        Value::String(text) if is_unambiguous(text) => format!("\n  {name}: {}", visible(text)),
        other => format!("\n  {name}: {}", visible(&other.to_string())),
    }
}

fn is_unambiguous(text: &str) -> bool {
    !text.is_empty() && text.trim() == text && serde_json::from_str::<Value>(text).is_err()
}
