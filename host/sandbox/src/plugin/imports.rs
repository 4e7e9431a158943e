//! The host's side of the plugin SDK, which every language shares.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::de::IgnoredAny;
use triggerfish_gate::PluginState;
use triggerfish_policy::{Label, Level, ToolProfile};

use super::{Call, Datum, Emitted, ToolOutput, fetch, query};
use crate::bindings::{code, plugin_host, plugin_state, types};
use crate::instance::State;
use crate::limits::{Exceeded, JSON_VALUES, OUTPUT_BYTES, json_values};
use crate::net::credential_handle;
use crate::{
    AdapterError, Configured, Device, Failure, FailureKind, Grants, LoadError, Package, SourceFile,
    quote_long_integers,
};

/// What an emitted item costs beyond its text, so that empty ones are bounded too.
const ITEM_BYTES: usize = 64;

/// The outer error stops the guest, and the inner one is given to it.
type Answer<T> = wasmtime::Result<Result<T, String>>;

impl State {
    /// There is none while a runtime compiles.
    fn call(&mut self) -> Result<&mut Call, Exceeded> {
        self.call.as_mut().ok_or(Exceeded::Ungranted)
    }

    pub(super) fn granted(&mut self, device: Device) -> Result<&mut Call, Exceeded> {
        let is_granted = self.configured.package.manifest.grants.contains(&device);
        self.call.as_mut().filter(|_| is_granted).ok_or(Exceeded::Ungranted)
    }
}

impl plugin_host::Host for State {
    async fn emit_data(&mut self, data: plugin_host::Data) -> Answer<()> {
        let plugin_host::Data { classification, payload, source } = data;
        let emitted = &mut self.call()?.emitted;
        emitted.bytes += payload.len() + source.len() + ITEM_BYTES;
        if emitted.bytes > OUTPUT_BYTES {
            return Err(Exceeded::Output.into());
        }
        emitted.values += json_values(payload.as_bytes());
        if emitted.values > JSON_VALUES {
            return Err(Exceeded::Values.into());
        }
        let level = classification.parse::<Level>();
        emitted.unlabelled |= level.is_err();
        Ok(level.map_err(|error| error.to_string()).and_then(|level| {
            let payload = serde_json::from_str(&quote_long_integers(&payload));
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
        let handle = credential_handle(&service);
        Ok(self.has_user_connection(service).await?.then_some(handle))
    }

    async fn query_as_user(&mut self, service: String, request: String) -> Answer<String> {
        if json_values(request.as_bytes()) > JSON_VALUES {
            return Err(Exceeded::Values.into());
        }
        Ok(query::run(&self.exit, &self.configured.package.manifest, &service, &request).await)
    }

    async fn fetch(&mut self, request: plugin_host::Request) -> Answer<plugin_host::Response> {
        Ok(fetch::run(&self.exit, request).await)
    }

    async fn get_system_credential(&mut self, _: String) -> Answer<String> {
        self.exit.refuse_system_credential();
        Ok(Err("a plugin is never given a system credential".to_owned()))
    }
}

impl Call {
    /// Raises the session before anything is looked for, so that finding nothing tells as little
    /// as finding something.
    async fn state_up_to(&self, level: Option<types::Level>) -> Result<&PluginState, String> {
        match level.map(Level::from) {
            Some(level) if level > self.reach() => {
                return Err(format!(
                    "state cannot be read up to {level}; the limit here is {}",
                    self.reach()
                ));
            }
            Some(level) => self.state.read(Label::trusted(level)).await.map_err(text)?,
            None => {}
        }
        Ok(&self.state)
    }
}

impl plugin_state::Host for State {
    async fn get(&mut self, key: String, up_to: Option<types::Level>) -> Answer<Option<String>> {
        let call = self.call()?;
        Ok(async { call.state_up_to(up_to).await?.get(&key).await.map_err(text) }.await)
    }

    async fn keys(&mut self, up_to: Option<types::Level>) -> Answer<Vec<String>> {
        let call = self.call()?;
        Ok(async { call.state_up_to(up_to).await?.keys().await.map_err(text) }.await)
    }

    async fn search(&mut self, query: String, limit: u32) -> Answer<Vec<(String, String)>> {
        let call = self.call()?;
        Ok(call.state.search(&query, limit as usize, call.reach()).await.map_err(text))
    }

    async fn recall(&mut self, key: String) -> Answer<Option<String>> {
        let call = self.call()?;
        Ok(call.state.recall(&key, call.reach()).await.map_err(text))
    }

    async fn set(&mut self, key: String, value: Option<String>) -> Answer<()> {
        if let Some(Err(error)) = value.as_deref().map(serde_json::from_str::<IgnoredAny>) {
            return Ok(Err(format!("the value is not JSON: {error}")));
        }
        Ok(self.call()?.state.set(key, value).await.map_err(text))
    }
}

impl code::Host for State {
    async fn run(
        &mut self,
        files: Vec<SourceFile>,
        arguments: String,
    ) -> wasmtime::Result<Result<code::Outcome, Failure>> {
        let Call { sandbox, guard, tool, state, .. } = &*self.granted(Device::Code)?;
        let inner = Call {
            sandbox: sandbox.clone(),
            guard: guard.clone(),
            tool: ToolProfile { services: Vec::new(), sites: Vec::new(), ..tool.clone() },
            emitted: Emitted::default(),
            state: state.clone(),
            mounts: Default::default(),
            desk: None,
            has_proposed: false,
        };
        let (output, emitted) = match run_script(inner, files, arguments).await {
            Ok(ended) => ended,
            Err(AdapterError::Load(LoadError::Mistake(_, why))) => {
                (ToolOutput { error: Some(why), ..Default::default() }, Emitted::default())
            }
            Err(error) => return Ok(Err(Failure::new(FailureKind::Other, error.to_string()))),
        };
        let data = emitted.data.iter().map(|datum| datum.payload.to_string()).collect();
        Ok(Ok(code::Outcome { data, log: output.log, error: output.error, extras: Vec::new() }))
    }
}

/// Boxed, since running a script links the imports that this is one of.
fn run_script(
    call: Call,
    files: Vec<SourceFile>,
    arguments: String,
) -> BoxFuture<'static, Result<(ToolOutput, Emitted), AdapterError>> {
    Box::pin(async move {
        let (sandbox, package) =
            (call.sandbox.clone(), Package::of_script(files).map_err(LoadError::from)?);
        let no_script = || {
            LoadError::Mistake(
                package.manifest.name.clone(),
                "its first file must be a script".to_owned(),
            )
        };
        let runtime = sandbox.runtime_of(&package).await?.ok_or_else(no_script)?;
        // With its program at hand, nothing of it goes to the cache on disk.
        package.program.set(sandbox.compile(&package, &runtime).await?.into()).ok();
        let (output, emitted, _) = sandbox
            .execute(
                &Arc::new(Configured::bare(Arc::new(package))),
                Grants::default(),
                call,
                arguments,
            )
            .await?;
        Ok((output, emitted))
    })
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
