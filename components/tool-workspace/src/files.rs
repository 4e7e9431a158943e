//! The user's files. Each is one key of the plugin's state, with its text as the value.

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::Level;
use triggerfish_sdk::plugin::{PluginResult, PluginSdk, plugin_state};

use crate::{check_size, parts};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    prefix: String,
    up_to: String,
    offset: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct File {
    name: String,
    text: String,
    offset: usize,
}

pub fn list(sdk: &PluginSdk, Listing { prefix, up_to, offset }: Listing) -> PluginResult<Value> {
    let levels = [Level::Internal, Level::Confidential, Level::Restricted];
    let mut names = sdk.list_state(levels.into_iter().find(|level| level.name() == up_to))?;
    names.retain(|name| name.starts_with(&prefix));
    Ok(parts::of_list(&names.into_iter().map(Value::from).collect::<Vec<_>>(), offset))
}

pub fn read(File { name, offset, .. }: File) -> PluginResult<Value> {
    let text = recall(&name)?;
    let rest = text.as_bytes().get(offset..).unwrap_or_default();
    parts::of_text(rest, offset as u64)
}

pub fn write(sdk: &PluginSdk, File { name, text, .. }: File) -> PluginResult<Value> {
    check_size(&text)?;
    sdk.set_state(&name, &text)?;
    Ok(json!({ "written_bytes": text.len() }))
}

pub fn delete(sdk: &PluginSdk, File { name, .. }: File) -> PluginResult<Value> {
    if plugin_state::get(&name, None)?.is_none() {
        return Err(format!(
            "there is no file {name:?} at this session's level or below. To delete a higher one, \
             read it first"
        )
        .into());
    }
    sdk.delete_state(&name)?;
    if plugin_state::get(&name, None)?.is_some() {
        return Err("no copy is left at this session's level, but a lower one remains. Only a \
                    session at that level can delete it, so the user has to start a new one"
            .into());
    }
    Ok(json!({ "deleted": true }))
}

/// The highest copy, to whose labels the session is raised.
pub fn recall(name: &str) -> PluginResult<String> {
    let value = plugin_state::recall(name)?;
    let value = value.ok_or_else(|| format!("there is no file {name:?} in the workspace"))?;
    // A program that goes around its helpers can store any JSON.
    Ok(serde_json::from_str(&value).unwrap_or(value))
}
