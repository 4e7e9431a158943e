//! Hands the model's message to the host, which decides where it may go.

use serde::Deserialize;
use serde_json::json;
use triggerfish_sdk::Level;
use triggerfish_sdk::plugin::notifications::{self, Notification, Priority};
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk};

#[derive(Deserialize)]
struct Message {
    to: Option<String>,
    message: String,
    priority: Option<String>,
}

fn execute(sdk: &PluginSdk) -> PluginResult {
    let Message { to, message, priority } = sdk.arguments()?;
    let priority = match priority.as_deref() {
        Some("critical") => Priority::Critical,
        Some("low") => Priority::Low,
        _ => Priority::Normal,
    };
    notifications::send(&Notification { user: to, message, priority, extras: Vec::new() })?;
    sdk.emit_data(Data {
        classification: Level::Public,
        payload: json!({ "queued": true }),
        source: "messages",
    })
}

triggerfish_sdk::export_plugin!(execute);
