//! Files, mounted folders and code. The host labels all three, and isolates users.

mod files;
mod mounts;
mod parts;
mod programs;

use triggerfish_sdk::Level;
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk};

/// Keeps a file, once escaped and encrypted, within the size that every storage backend must
/// accept.
const FILE_BYTES: usize = 1 << 20;

fn execute(sdk: &PluginSdk) -> PluginResult {
    let payload = match sdk.tool() {
        "list_files" => files::list(sdk, sdk.arguments()?),
        "read_file" => files::read(sdk.arguments()?),
        "write_file" => files::write(sdk, sdk.arguments()?),
        "delete_file" => files::delete(sdk, sdk.arguments()?),
        "list_mount" => mounts::list(sdk.arguments()?),
        "read_mount" => mounts::read(sdk.arguments()?),
        "write_mount" => mounts::write(sdk.arguments()?),
        "run_code" => programs::run(sdk.arguments()?),
        other => Err(format!("there is no tool `{other}`").into()),
    }?;
    // The host raises this to the labels of whatever was read.
    sdk.emit_data(Data { classification: Level::Public, payload, source: "workspace" })
}

fn check_size(text: &str) -> PluginResult {
    if text.len() > FILE_BYTES {
        return Err(format!("a file may have {FILE_BYTES} bytes at most").into());
    }
    Ok(())
}

triggerfish_sdk::export_plugin!(execute);
