//! Plugins: tools for the agent.
//!
//! ```no_run
//! use triggerfish_sdk::Level;
//! use triggerfish_sdk::plugin::{Data, PluginResult, PluginSdk, Query};
//!
//! fn execute(sdk: &PluginSdk) -> PluginResult {
//!     let tasks = sdk.query_as_user("tracker", Query::get("tasks").param("state", "open"))?;
//!     sdk.emit_data(Data { classification: Level::Internal, payload: tasks, source: "tracker" })
//! }
//!
//! triggerfish_sdk::export_plugin!(execute);
//! ```

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::{Method, Request};
use crate::plugin_world::triggerfish::api::plugin_host as host;
use crate::{Failure, Level};

#[doc(hidden)]
pub use crate::plugin_world::exports::triggerfish::api::tools::{Call, Guest};

/// How a call ends. An error's text goes to the model.
pub type PluginResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Part of a call's result.
pub struct Data<'a> {
    /// The host raises it to what the session has read, and refuses one above the plugin's.
    pub classification: Level,
    pub payload: Value,
    /// Where it came from, in a few words.
    pub source: &'a str,
}

/// A request to a service that answers in JSON.
pub struct Query {
    pub method: Method,
    /// The path below the service's URL. Pass anything variable in it through
    /// [`http::segment`](crate::http::segment).
    pub endpoint: String,
    pub params: Vec<(String, String)>,
    pub body: Option<Value>,
}

impl Query {
    pub fn get(endpoint: impl Into<String>) -> Query {
        Query { method: Method::GET, endpoint: endpoint.into(), params: Vec::new(), body: None }
    }

    pub fn post(endpoint: impl Into<String>, body: Value) -> Query {
        Query { method: Method::POST, body: Some(body), ..Query::get(endpoint) }
    }

    #[must_use]
    pub fn param(mut self, name: &str, value: impl ToString) -> Query {
        self.params.push((name.to_owned(), value.to_string()));
        self
    }
}

/// One call to one tool, on behalf of one user.
pub struct PluginSdk(Call);

impl PluginSdk {
    #[doc(hidden)]
    pub fn run(call: Call, execute: fn(&PluginSdk) -> PluginResult) -> Result<(), String> {
        execute(&PluginSdk(call)).map_err(|error| match error.downcast::<Failure>() {
            Ok(failure) => failure.message,
            Err(error) => error.to_string(),
        })
    }

    /// Which of the manifest's tools was called.
    pub fn tool(&self) -> &str {
        &self.0.tool
    }

    pub fn arguments<T: DeserializeOwned>(&self) -> PluginResult<T> {
        serde_json::from_str(&self.0.arguments)
            .map_err(|error| format!("bad arguments: {error}").into())
    }

    pub fn emit_data(&self, data: Data<'_>) -> PluginResult {
        Ok(host::emit_data(&host::Data {
            classification: data.classification.name().to_owned(),
            payload: data.payload.to_string(),
            source: data.source.to_owned(),
        })?)
    }

    pub fn has_user_connection(&self, service: &str) -> bool {
        host::has_user_connection(service)
    }

    /// A handle to use where the token would go. The host puts the real one in its place.
    pub fn get_user_credential(&self, service: &str) -> Option<String> {
        host::get_user_credential(service)
    }

    /// Always refused, and audited.
    pub fn get_system_credential(&self, name: &str) -> PluginResult<String> {
        Ok(host::get_system_credential(name)?)
    }

    /// Calls one of the manifest's services with the user's connection, if they have one.
    /// An empty answer is null, and a status other than success is an error.
    pub fn query_as_user(&self, service: &str, query: Query) -> PluginResult<Value> {
        let mut request = Request::to_service(query.method, service, &query.endpoint)?;
        request = request.query(&query.params).header("accept", "application/json");
        if let Some(body) = &query.body {
            request = request.json(body);
        }

        let response = request.send()?;
        let (status, text) = (response.status, response.text()?);
        if status == 401 && !self.has_user_connection(service) {
            return Err(
                format!("not connected; the user can run `triggerfish connect {service}`").into()
            );
        }
        if !status.is_success() {
            return Err(format!("`{service}` answered {status}: {text:.500}").into());
        }
        if text.trim().is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_str(&text)
            .map_err(|error| format!("`{service}` did not answer in JSON: {error}").into())
    }
}

/// Makes `fn(&PluginSdk) -> PluginResult` this component's entry point.
#[macro_export]
macro_rules! export_plugin {
    ($execute:path) => {
        const _: () = {
            struct Plugin;

            impl $crate::plugin::Guest for Plugin {
                fn execute(call: $crate::plugin::Call) -> ::core::result::Result<(), String> {
                    $crate::plugin::PluginSdk::run(call, $execute)
                }
            }

    $crate::plugin_world::export_plugin_world!(Plugin with_types_in $crate::plugin_world);
        };
    };
}
