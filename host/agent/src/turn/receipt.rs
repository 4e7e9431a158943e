//! What a call did, in the host's words, so that a model cannot claim what did not happen.

use serde_json::Value;
use triggerfish_gate::HostWords;
use triggerfish_policy::{ToolProfile, one_line, shortened, visible};

use super::Turn;
use super::tools::Made;
use crate::Halt;

/// Of one destination.
const SHOWN_CHARACTERS: usize = 120;

impl Turn<'_> {
    pub(super) async fn give_receipt(&self, made: &Made) -> Result<(), Halt> {
        let Made { guard, tool, arguments, receipts, .. } = made;
        let has_failed = made.has_failed();
        // Reading a page counts as an effect only because the model chose the address.
        let has_acted = (tool.effect || tool.saves) && !tool.reads_web;
        if !has_acted || (has_failed && receipts.is_empty() && self.conversation.is_live()) {
            return Ok(());
        }
        let outcome = if has_failed { "Failed" } else { "Done" };
        let what = tool.purpose().unwrap_or_else(|| format!("`{}`", tool.name));
        let mut text = format!("{outcome}: {what}{}", self.places(tool, arguments));
        if tool.saves && !has_failed {
            text += &format!(", at {}", guard.live().taint());
        }
        text.push('.');
        text.extend(receipts.iter().map(|words| format!(" {words}")));
        let otherwise = if has_failed { "A call failed." } else { "A call was made." };
        self.conversation.receipt(text, HostWords::Fixed(otherwise)).await
    }

    /// The arguments that say where a call went, or else its services.
    fn places(&self, tool: &ToolProfile, arguments: &Value) -> String {
        // Shortening could hide a match from a rule.
        let limit = if self.guard.has_no_content_rule() { Some(SHOWN_CHARACTERS) } else { None };
        let place = |name: &String| {
            let value = arguments.get(name)?;
            let value = visible(&value.as_str().map_or_else(|| value.to_string(), one_line));
            Some(format!(
                ", {name}: {}",
                limit.map_or(value.clone(), |limit| shortened(&value, limit))
            ))
        };
        match (String::from_iter(tool.destination.iter().filter_map(place)), &tool.services[..]) {
            (named, [only]) if named.is_empty() => format!(", at {}", only.sink),
            (named, _) => named,
        }
    }
}
