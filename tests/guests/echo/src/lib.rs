//! The least that a plugin can do, so that a benchmark of it measures the host.

use triggerfish_sdk::Level;
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk};

fn execute(sdk: &PluginSdk) -> PluginResult {
    sdk.emit_data(Data { classification: Level::Public, payload: sdk.arguments()?, source: "echo" })
}

triggerfish_sdk::export_plugin!(execute);
