//! Takes requests, whose token the host has checked.

use serde_json::{Value, json};
use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::route::{self, Request};
use triggerfish_sdk::channel::{ChannelStatus, Listener, deliver};

use crate::call::answer_json;
use crate::error::ApiError;
use crate::{MODEL, OpenAiApi, request};

const ROUND_MS: u32 = 60_000;

impl Listener for OpenAiApi {
    fn connect(_: Option<String>) -> Result<(), Failure> {
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        for request in route::accept(ROUND_MS) {
            serve(&request).unwrap_or_else(|error| error.answer(&request.id));
        }
        Ok(true)
    }

    fn status() -> ChannelStatus {
        ChannelStatus { connected: true, channel_type: "openai-api".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {}
}

fn serve(request: &Request) -> Result<(), ApiError> {
    let segments: Vec<_> = request.path.split('/').filter(|segment| !segment.is_empty()).collect();
    match (request.method.as_str(), segments.as_slice()) {
        ("POST", ["chat", "completions"]) => {
            let (call, message) = request::read(&request.id, &request.body)?;
            deliver(&[message], None).map_err(ApiError::not_delivered)?;
            call.accept();
        }
        ("GET", ["models"]) => {
            answer_json(&request.id, &json!({ "object": "list", "data": [model()] }));
        }
        ("GET", ["models", MODEL]) => answer_json(&request.id, &model()),
        ("GET", ["models", _]) => {
            let advice = format!("The only model here is `{MODEL}`.");
            return Err(ApiError::new(404, "model_not_found", advice));
        }
        _ => {
            let advice = "Only POST /v1/chat/completions and GET /v1/models are served here.";
            return Err(ApiError::new(404, "unknown_url", advice));
        }
    }
    Ok(())
}

fn model() -> Value {
    json!({ "id": MODEL, "object": "model", "created": 0, "owned_by": "triggerfish" })
}
