//! Reads one file of a skill, which the host labels.

use serde::Deserialize;
use serde_json::json;
use triggerfish_sdk::Level;
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk, skills};

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
}

fn execute(sdk: &PluginSdk) -> PluginResult {
    let Arguments { name, file } = sdk.arguments()?;
    let page = skills::read(&name, file.as_deref().filter(|file| !file.is_empty()))?;
    sdk.emit_data(Data {
        classification: Level::Public,
        payload: json!({ "text": page.text, "files": page.files }),
        source: "skills",
    })
}

triggerfish_sdk::export_plugin!(execute);
