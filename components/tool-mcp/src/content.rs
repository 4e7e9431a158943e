//! A tool's result, in a form that a model reads.

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    content: Option<Vec<Value>>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
}

impl Outcome {
    /// The text, the structured content, or both where they differ.
    pub fn into_payload(self) -> Result<Value, String> {
        let structured = self.structured_content;
        // Servers repeat the structured content as text, for older clients.
        let is_new = |text: &String| {
            structured.is_none() || serde_json::from_str::<Value>(text).ok() != structured
        };
        let parts: Vec<_> = self.content.iter().flatten().map(in_words).filter(is_new).collect();
        let text = parts.join("\n\n");
        let payload = match structured {
            None => text.into(),
            Some(structured) if text.is_empty() => structured,
            Some(structured) => json!({ "text": text, "structured": structured }),
        };
        match (self.is_error, payload) {
            (None | Some(false), payload) => Ok(payload),
            (_, Value::String(text)) if text.is_empty() => {
                Err("the tool failed, and did not say why".to_owned())
            }
            (_, Value::String(text)) => Err(text),
            (_, other) => Err(other.to_string()),
        }
    }
}

fn in_words(block: &Value) -> String {
    let text = |pointer| block.pointer(pointer).and_then(Value::as_str);
    let listed = |pointers: &[&'static str]| {
        pointers.iter().filter_map(|pointer| text(pointer)).collect::<Vec<_>>().join(", ")
    };
    match (text("/type").unwrap_or_default(), text("/resource/text")) {
        ("text", _) => listed(&["/text"]),
        ("image", _) => format!("[An image, not shown: {}]", listed(&["/mimeType"])),
        ("audio", _) => format!("[Audio, not played: {}]", listed(&["/mimeType"])),
        ("resource_link", _) => {
            format!("[A link to a resource: {}]", listed(&["/uri", "/name", "/description"]))
        }
        ("resource", Some(body)) => format!("[A resource: {}]\n{body}", listed(&["/resource/uri"])),
        ("resource", None) => format!(
            "[A binary resource, not shown: {}]",
            listed(&["/resource/uri", "/resource/mimeType"])
        ),
        (kind, _) => format!("[Content of the kind {kind:?}, not shown]"),
    }
}
