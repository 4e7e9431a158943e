//! Hands jobs to the host, which labels and runs them.

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::Level;
use triggerfish_sdk::plugin::schedules::{self, Job};
use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    when: String,
    prompt: String,
    id: String,
    up_to: String,
}

fn execute(sdk: &PluginSdk) -> PluginResult {
    let Arguments { when, prompt, id, up_to } = sdk.arguments()?;
    let payload = match sdk.tool() {
        "add_job" => describe(schedules::add(&when, &prompt, &Vec::new())?),
        "list_jobs" => {
            // A plugin raises its session by listing state up to a level.
            sdk.list_state(
                [Level::Internal, Level::Confidential, Level::Restricted]
                    .into_iter()
                    .find(|level| level.name() == up_to),
            )?;
            schedules::jobs()?.into_iter().map(describe).collect()
        }
        _ => schedules::remove(&id).map(|()| json!({ "removed": id }))?,
    };
    sdk.emit_data(Data { classification: Level::Public, payload, source: "schedules" })
}

fn describe(Job { id, when, prompt, next_run, .. }: Job) -> Value {
    json!({ "id": id, "when": when, "prompt": prompt, "next_run": next_run })
}

triggerfish_sdk::export_plugin!(execute);
