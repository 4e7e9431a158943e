//! `reasoning_details`, which carry the upstream vendor's reasoning and signatures.

use serde_json::Value;
use triggerfish_sdk::llm::{Fields, History, Turn, append_text};

const DETAILS: &str = "reasoning_details";

/// A stream splits each detail into fragments, and a signature holds only for the whole.
pub fn keep(kept: &mut Fields, delta: &Fields) {
    let fragments = delta.get(DETAILS).and_then(Value::as_array);
    let Some(fragments) = fragments.filter(|fragments| !fragments.is_empty()) else { return };
    let Some(Value::Array(details)) = kept.get_mut(DETAILS) else {
        kept.insert(DETAILS.to_owned(), fragments.clone().into());
        return;
    };
    for fragment in fragments.iter().filter_map(Value::as_object) {
        match details.last_mut().and_then(Value::as_object_mut) {
            Some(detail) if continues(detail, fragment) => merge(detail, fragment),
            _ => details.push(fragment.clone().into()),
        }
    }
}

fn continues(detail: &Fields, fragment: &Fields) -> bool {
    let agree = |name| match (stated(detail, name), stated(fragment, name)) {
        (Some(earlier), Some(later)) => earlier == later,
        _ => true,
    };
    let kind = fragment.get("type").and_then(Value::as_str);
    let is_divisible = matches!(kind, Some("reasoning.text" | "reasoning.summary"));
    let follows_signature =
        stated(detail, "signature").is_some() && stated(fragment, "text").is_some();
    is_divisible
        && !follows_signature
        && ["type", "index", "id", "signature"].into_iter().all(agree)
}

fn merge(detail: &mut Fields, fragment: &Fields) {
    for (name, value) in fragment {
        if name == "text" || name == "summary" {
            append_text(detail, fragment, name);
        } else if stated(detail, name).is_none() {
            detail.insert(name.clone(), value.clone());
        }
    }
}

fn stated<'a>(fields: &'a Fields, name: &str) -> Option<&'a Value> {
    fields.get(name).filter(|value| !value.is_null() && *value != "")
}

/// Anthropic binds thinking to all that came before it, and OpenRouter has no field that asks
/// for stale thinking to be dropped. Without this, one edit to the history would fail every
/// later request.
pub fn forget_earlier_turns(history: &mut History) {
    let earlier = history.turns.iter_mut().rev().skip_while(|turn| !matches!(turn, Turn::User(_)));
    for turn in earlier {
        if let Turn::Assistant(blocks) = turn {
            blocks.retain(|block| !block.is_reasoning());
        }
    }
}
