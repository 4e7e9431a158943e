//! A backend with only the five basic calls, whose records a test holds and can tamper with.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use triggerfish_sdk::Failure;
use triggerfish_sdk::http::{Method, Request};
use triggerfish_sdk::storage::Storage;

fn call<T: DeserializeOwned>(name: &str, arguments: Value) -> Result<T, Failure> {
    let response = Request::to_service(Method::POST, "server", name)?.json(&arguments).send()?;
    if !response.status.is_success() {
        return Err(Failure::other(format!("the server answered {}", response.status)));
    }
    serde_json::from_str(&response.text()?).map_err(Failure::other)
}

struct Remote;

impl Storage for Remote {
    fn set(key: String, value: String) -> Result<(), Failure> {
        call("set", json!({ "key": key, "value": value }))
    }

    fn get(key: String) -> Result<Option<String>, Failure> {
        call("get", json!({ "key": key }))
    }

    fn delete(key: String) -> Result<(), Failure> {
        call("delete", json!({ "key": key }))
    }

    fn list(prefix: Option<String>) -> Result<Vec<String>, Failure> {
        call("list", json!({ "key": prefix.unwrap_or_default() }))
    }

    fn close() -> Result<(), Failure> {
        Ok(())
    }
}

triggerfish_sdk::export_storage!(Remote);
