//! Running one tool call, in a fresh instance.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use triggerfish_gate::{ApprovedCall, Guard, Permit, Refusal};
use triggerfish_policy::{Content, FixedRule, Hook, Label, Level, Redaction, ToolProfile, Verdict};

use crate::bindings::{plugin_host, tools};
use crate::instance::{Instance, Role, State};
use crate::limits::{Exceeded, OUTPUT_BYTES};
use crate::net::Authority;
use crate::{AdapterError, Configured, Grant, Sandbox};

/// What an emitted item costs beyond its text, so that empty ones are bounded too.
const ITEM_BYTES: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Datum {
    pub payload: Value,
    pub source: String,
}

/// Everything that came out of a call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ToolOutput {
    /// Empty if the call failed.
    pub data: Vec<Datum>,
    pub error: Option<String>,
    pub log: String,
}

impl Content for ToolOutput {
    fn any_text(&self, test: &dyn Fn(&str) -> bool) -> bool {
        self.data.iter().any(|datum| datum.payload.any_text(test) || test(&datum.source))
            || self.error.as_deref().is_some_and(test)
            || test(&self.log)
    }

    fn redact(&mut self, redaction: &Redaction) {
        for datum in &mut self.data {
            datum.payload.redact(redaction);
            datum.source.redact(redaction);
        }
        self.error.iter_mut().chain([&mut self.log]).for_each(|text| text.redact(redaction));
    }
}

/// How a call ended.
pub struct ToolRun {
    /// The output as POST_TOOL_RESPONSE allowed and labelled it.
    pub result: Result<(ToolOutput, Label), Refusal>,
    /// What else was refused along the way, and the plugin got over.
    pub refusals: Vec<Refusal>,
}

#[derive(Default)]
pub(crate) struct Emitted {
    data: Vec<Datum>,
    highest: Option<Level>,
    bytes: usize,
    /// Fails the call even if the plugin ignores the error.
    unlabelled: bool,
}

impl plugin_host::Host for State {
    async fn emit_data(&mut self, data: plugin_host::Data) -> wasmtime::Result<Result<(), String>> {
        let plugin_host::Data { classification, payload, source } = data;
        let emitted = &mut self.emitted;
        emitted.bytes += payload.len() + source.len() + ITEM_BYTES;
        if emitted.bytes > OUTPUT_BYTES {
            return Err(Exceeded::Output.into());
        }
        let level = classification.parse::<Level>();
        emitted.unlabelled |= level.is_err();
        Ok(level.map_err(|error| error.to_string()).and_then(|level| {
            let payload = serde_json::from_str(&payload);
            let payload = payload.map_err(|error| format!("the payload is not JSON: {error}"))?;
            emitted.highest = emitted.highest.max(Some(level));
            emitted.data.push(Datum { payload, source });
            Ok(())
        }))
    }

    async fn has_user_connection(&mut self, service: String) -> wasmtime::Result<bool> {
        Ok(self.exit.grant(&service).is_some_and(|grant| grant.secret.is_some()))
    }

    async fn get_user_credential(&mut self, service: String) -> wasmtime::Result<Option<String>> {
        let handle = format!("triggerfish-credential-{service}");
        Ok(self.has_user_connection(service).await?.then_some(handle))
    }

    async fn get_system_credential(
        &mut self,
        _: String,
    ) -> wasmtime::Result<Result<String, String>> {
        self.exit.refuse_system_credential();
        Ok(Err("a plugin is never given a system credential".to_owned()))
    }
}

impl Sandbox {
    /// Runs a call that PRE_TOOL_CALL allowed, and puts all that comes of it, errors and
    /// log included, through POST_TOOL_RESPONSE.
    pub async fn call_tool(
        &self,
        configured: &Arc<Configured>,
        grants: Vec<Grant>,
        guard: &Guard,
        call: Permit<ApprovedCall>,
    ) -> ToolRun {
        let ApprovedCall { tool, arguments } = call.into_inner();
        if tool.digest != configured.package.digest {
            return ToolRun { result: Err(guard.stale_call(&tool.name)), refusals: Vec::new() };
        }

        let (mut output, emitted, mut refusals) =
            self.execute(configured, grants, guard, &tool, arguments).await;
        let result = if emitted.unlabelled {
            let message = "the plugin gave it no label, or one that is not a level";
            let (subject, verdict) = (
                format!("the result of `{}`", tool.name),
                Verdict::block(FixedRule::ValidLabel, message),
            );
            Err(guard.refuse(Hook::PostToolResponse, &subject, &verdict, None))
        } else if output.error.is_none() {
            output.data = emitted.data;
            guard.tool_response(&tool, emitted.highest.unwrap_or(Level::Public), output)
        } else if let Some(refusal) = refusals.pop() {
            // The host's reason says more than the plugin's word that a request failed.
            Err(refusal)
        } else {
            guard.tool_response(&tool, Level::Public, output)
        };
        ToolRun { result, refusals }
    }

    async fn execute(
        &self,
        configured: &Arc<Configured>,
        grants: Vec<Grant>,
        guard: &Guard,
        tool: &ToolProfile,
        arguments: Value,
    ) -> (ToolOutput, Emitted, Vec<Refusal>) {
        let failed = |error: AdapterError| {
            let mut output = ToolOutput { error: Some(error.to_string()), ..ToolOutput::default() };
            if let AdapterError::Stopped(stopped) = error {
                guard.guest_stopped(stopped.component.as_str(), stopped.cause);
                output.log = stopped.log;
            }
            output
        };
        let authority = Authority::Plugin { guard: guard.clone(), tool: tool.clone() };
        let instance = self.instantiate(
            configured,
            grants,
            authority,
            Role::Plugin,
            |linked, store, instance| tools::GuestIndices::new(linked)?.load(store, instance),
        );
        let Instance { mut store, exports, meter } = match instance.await {
            Ok(instance) => instance,
            Err(error) => return (failed(error), Emitted::default(), Vec::new()),
        };

        let (tool, arguments) = (tool.name.clone(), arguments.to_string());
        let call = tools::Call { tool, arguments, extras: Vec::new() };
        let output = match meter.run(exports.call_execute(&mut store, &call)).await {
            Ok(result) => {
                ToolOutput { data: Vec::new(), error: result.err(), log: meter.log.take() }
            }
            Err(stopped) => failed(stopped.into()),
        };
        let state = store.data_mut();
        (output, std::mem::take(&mut state.emitted), state.exit.refusals())
    }
}
