//! Turns a model's description of a tool into a plugin's files, and submits them for review.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk, proposals};
use triggerfish_sdk::{Level, SourceFile};

#[derive(Deserialize)]
struct Draft {
    name: String,
    description: String,
    language: String,
    source: String,
    parameters: Option<Value>,
    #[serde(default)]
    services: Vec<Service>,
}

#[derive(Deserialize)]
struct Service {
    name: String,
    #[serde(flatten)]
    entry: Map<String, Value>,
}

fn execute(sdk: &PluginSdk) -> PluginResult {
    let Draft { name, description, language, source, parameters, services } = sdk.arguments()?;
    let entry = if language == "python" { "plugin.py" } else { "plugin.ts" };
    let parameters = parameters.unwrap_or(json!({ "type": "object", "properties": {} }));
    let manifest = json!({
        "name": name,
        "version": "0.1.0",
        "description": description,
        "entry": entry,
        "services": services.into_iter().map(|service| (service.name, service.entry)).collect::<Value>(),
        "tools": { &name: { "description": description, "parameters": parameters } },
    });
    let manifest = toml::to_string(&manifest).map_err(|_| "`parameters` may not hold null")?;

    let file =
        |path: &str, text: String| SourceFile { path: path.to_owned(), content: text.into() };
    proposals::propose(&[file("component.toml", manifest), file(entry, source)])?;
    let payload =
        json!({ "written": name, "status": "UNTRUSTED: only a person can review and classify it" });
    sdk.emit_data(Data { classification: Level::Public, payload, source: "plugin-writer" })
}

triggerfish_sdk::export_plugin!(execute);
