//! Memories are this plugin's state, so the host labels, ranks and partitions them.

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::Level;
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk, plugin_state};

const USUAL_MATCHES: u32 = 5;
const PAGE: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    key: String,
    text: String,
    query: String,
    limit: Option<u32>,
    after: String,
}

fn execute(sdk: &PluginSdk) -> PluginResult {
    let Arguments { key, text, query, limit, after } = sdk.arguments()?;
    let payload = match sdk.tool() {
        "save_memory" => sdk.set_state(&key, &text).map(|()| json!({ "saved": key }))?,
        "search_memory" => {
            let memory = |(key, text): (String, String)| {
                Ok(json!({ "key": key, "text": serde_json::from_str::<Value>(&text)? }))
            };
            plugin_state::search(&query, limit.unwrap_or(USUAL_MATCHES))?
                .into_iter()
                .map(memory)
                .collect::<PluginResult<_>>()?
        }
        "list_memories" => {
            let mut keys = sdk.list_state(None)?.into_iter().filter(|key| *key > after);
            json!({ "keys": keys.by_ref().take(PAGE).collect::<Vec<_>>(), "more": keys.count() })
        }
        _ => delete(sdk, &key)?,
    };
    sdk.emit_data(Data { classification: Level::Public, payload, source: "memory" })
}

fn delete(sdk: &PluginSdk, key: &str) -> PluginResult<Value> {
    if sdk.get_state::<Value>(key, None)?.is_none() {
        return Err("no memory with that key is at this session's level or below. To delete a \
                    higher one, find it with `search_memory` first"
            .into());
    }
    sdk.delete_state(key)?;
    if sdk.get_state::<Value>(key, None)?.is_some() {
        return Err("a copy from a lower level is left, which only a session at that level can \
                    delete; ask for that in words that need nothing private"
            .into());
    }
    Ok(json!({ "deleted": key }))
}

triggerfish_sdk::export_plugin!(execute);
