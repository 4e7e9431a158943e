//! The host's side of the plugin SDK, which every language shares.

use triggerfish_policy::Level;

use super::{Call, Datum, fetch, query};
use crate::bindings::plugin_host;
use crate::limits::{Exceeded, JSON_VALUES, OUTPUT_BYTES, json_values};
use crate::net::credential_handle;
use crate::{Ability, State, quote_long_integers};

/// What an emitted item costs beyond its text, so that empty ones are bounded too.
const ITEM_BYTES: usize = 64;

/// The outer error stops the guest, and the inner one is given to it.
type Answer<T> = wasmtime::Result<Result<T, String>>;

impl State {
    /// The call in progress. Without the grant for `ability`, the error stops the guest.
    pub fn call_with(&mut self, ability: &Ability) -> wasmtime::Result<&mut Call> {
        let manifest = &self.configured.package.manifest;
        let is_granted = ability.grant.is_none_or(|(grant, _)| manifest.has_grant(grant));
        self.call.as_mut().filter(|_| is_granted).ok_or_else(Ability::misused)
    }
}

impl plugin_host::Host for State {
    async fn emit_data(&mut self, data: plugin_host::Data) -> Answer<()> {
        let plugin_host::Data { classification, payload, source } = data;
        // There is no call while a runtime compiles.
        let emitted = &mut self.call.as_mut().ok_or(Exceeded::Ungranted)?.emitted;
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
            emitted.claims.push(level);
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
