//! An example plugin, which `triggerfish demo` runs.
//!
//! Nothing here checks a level or holds a token. The host does both.

use serde::Deserialize;
use serde_json::json;
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk, Query};
use triggerfish_sdk::{Level, http};

#[derive(Deserialize)]
struct Lookup {
    name: String,
}

#[derive(Deserialize)]
struct Update {
    text: String,
}

fn execute(sdk: &PluginSdk) -> PluginResult {
    match sdk.tool() {
        "lookup_customer" => {
            let Lookup { name } = sdk.arguments()?;
            let query = Query::get(format!("customers/{}", http::segment(&name)?));
            let payload = sdk.query_as_user("crm", query)?;
            sdk.emit_data(Data { classification: Level::Confidential, payload, source: "crm" })
        }
        "post_update" => {
            let Update { text } = sdk.arguments()?;
            let posted =
                sdk.query_as_user("board", Query::post("posts", json!({ "text": text })))?;
            let payload = json!({ "posted": posted.get("id").and_then(|id| id.as_u64()) });
            sdk.emit_data(Data { classification: Level::Public, payload, source: "board" })
        }
        other => Err(format!("there is no tool `{other}`").into()),
    }
}

triggerfish_sdk::export_plugin!(execute);
