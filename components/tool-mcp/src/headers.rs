//! The current revision repeats parts of a call in headers, for proxies to route by.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::tool::Tool;
use crate::transport::Headers;

const ENCODED: (&str, &str) = ("=?base64?", "?=");

/// A property that its schema marks with `x-mcp-header`.
struct Marked<'a> {
    header: &'a Value,
    kind: Option<&'a str>,
    value: Option<&'a Value>,
}

pub fn of_call(tool: &Tool, arguments: &Value) -> Headers {
    let parameters = marked(&tool.input_schema, Some(arguments)).into_iter().filter_map(|marked| {
        let text = match marked.value? {
            Value::Null => return None,
            Value::String(text) => encode(text),
            other => encode(&other.to_string()),
        };
        Some((format!("mcp-param-{}", marked.header.as_str()?), text))
    });
    parameters.chain([("mcp-name".to_owned(), encode(&tool.name))]).collect()
}

/// Whether each mark is a header name of its own, on a type that a header can hold. The
/// specification has a client leave out any other tool.
pub fn are_well_marked(schema: &Value) -> bool {
    let mut seen = HashSet::new();
    marked(schema, None).iter().all(|Marked { header, kind, .. }| {
        matches!(kind, Some("string" | "integer" | "boolean"))
            && header
                .as_str()
                .is_some_and(|name| is_token(name) && seen.insert(name.to_lowercase()))
    })
}

fn marked<'a>(schema: &'a Value, arguments: Option<&'a Value>) -> Vec<Marked<'a>> {
    let mut found = Vec::new();
    for (name, property) in
        schema.get("properties").and_then(Value::as_object).into_iter().flatten()
    {
        let value = arguments.and_then(|arguments| arguments.get(name));
        let kind = property.get("type").and_then(Value::as_str);
        found.extend(property.get("x-mcp-header").map(|header| Marked { header, kind, value }));
        found.extend(marked(property, value));
    }
    found
}

fn is_token(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(is_allowed)
}

/// `text` itself, if a header would carry it unchanged and it could not be taken for an encoding.
fn encode(text: &str) -> String {
    let (start, end) = ENCODED;
    let is_plain = !text.is_empty()
        && text == text.trim()
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && !(text.starts_with(start) && text.ends_with(end));
    if is_plain { text.to_owned() } else { format!("{start}{}{end}", BASE64_STANDARD.encode(text)) }
}
