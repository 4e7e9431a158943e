//! A client of the Model Context Protocol: one server's tools, as a plugin.

mod content;
mod headers;
mod server;
mod tool;
mod transport;

use serde::Deserialize;
use triggerfish_sdk::plugin::{Data, Discovery, FoundTool, PluginResult, PluginSdk};
use triggerfish_sdk::{Failure, Level};

use server::Server;

#[derive(Deserialize)]
struct Settings {
    service: String,
}

struct Mcp;

impl Discovery for Mcp {
    fn discover() -> Result<Vec<FoundTool>, Failure> {
        let Settings { service } = triggerfish_sdk::settings()?;
        let mut tools = Server::connect(&service)?.tools()?;
        // Sorted, so that a change of order alone does not trigger a new review.
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(tools.into_iter().map(FoundTool::from).collect())
    }
}

fn execute(sdk: &PluginSdk) -> PluginResult {
    let Settings { service } = sdk.settings()?;
    let name = sdk.alias().ok_or("this tool has no server. Add one with `triggerfish mcp add`")?;
    let outcome = Server::connect(&service)?.call(&name, sdk.arguments()?)?;
    // The host raises this to what the owner classified the server as.
    let payload = outcome.into_payload()?;
    sdk.emit_data(Data { classification: Level::Public, payload, source: &service })
}

triggerfish_sdk::export_plugin!(execute);
triggerfish_sdk::export_discovery!(Mcp);
