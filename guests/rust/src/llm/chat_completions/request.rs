use serde_json::{Map, Value, json};

use super::{Dialect, Settings};
use crate::llm::{Message, Options, Part, Role, Tool, ToolCall};

pub(super) fn body(
    dialect: &Dialect,
    settings: &Settings,
    messages: &[Message],
    tools: &[Tool],
    options: &Options,
) -> Value {
    let tools: Vec<Value> = tools.iter().map(tool).collect();
    without_nulls([
        ("model", json!(settings.model)),
        ("messages", messages.iter().flat_map(wire_messages).collect()),
        ("tools", json!(Some(tools).filter(|tools| !tools.is_empty()))),
        ("stream", json!(options.stream)),
        ("stream_options", json!(options.stream.then(|| json!({ "include_usage": true })))),
        (dialect.max_tokens_field, json!(options.max_output_tokens.or(settings.max_output_tokens))),
        ("temperature", json!(settings.temperature)),
        ("reasoning_effort", json!(settings.reasoning_effort)),
    ])
    .into()
}

fn without_nulls<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    let present = fields.into_iter().filter(|(_, value)| !value.is_null());
    present.map(|(name, value)| (name.to_owned(), value)).collect()
}

fn tool(tool: &Tool) -> Value {
    let parameters: Value = serde_json::from_str(&tool.parameters).unwrap_or_default();
    json!({
        "type": "function",
        "function": { "name": tool.name, "description": tool.description, "parameters": parameters },
    })
}

/// The protocol has one message for each tool result.
fn wire_messages(message: &Message) -> Vec<Value> {
    match message.role {
        Role::System => vec![json!({ "role": "system", "content": message.text() })],
        Role::User => vec![json!({ "role": "user", "content": message.text() })],
        Role::Assistant => vec![assistant(message)],
        Role::Tool => (message.parts.iter())
            .filter_map(|part| match part {
                Part::ToolResult(result) => {
                    Some(json!({ "role": "tool", "tool_call_id": result.call_id, "content": result.content }))
                }
                _ => None,
            })
            .collect(),
    }
}

fn assistant(message: &Message) -> Value {
    let calls: Vec<Value> = (message.parts.iter())
        .filter_map(|part| match part {
            Part::ToolCall(call) => Some(tool_call(call)),
            _ => None,
        })
        .collect();
    let kept = message.provider_data.as_deref().and_then(|data| serde_json::from_str(data).ok());
    let mut fields: Map<String, Value> = kept.unwrap_or_default();
    fields.extend(without_nulls([
        ("role", json!("assistant")),
        ("content", json!(message.text())),
        ("tool_calls", json!(Some(calls).filter(|calls| !calls.is_empty()))),
    ]));
    fields.into()
}

/// Some servers refuse a whole history for one call whose arguments are not an object. The
/// call's result already tells the model what was wrong with them.
fn tool_call(call: &ToolCall) -> Value {
    let is_object = serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok();
    let arguments = if is_object { call.arguments.as_str() } else { "{}" };
    json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
}
