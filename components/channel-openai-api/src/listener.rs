//! Takes requests, whose token the host has checked.

use serde_json::{Value, json};
use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::route::{self, Request};
use triggerfish_sdk::channel::{ChannelStatus, Incoming, Listener, deliver};

use crate::call::{Call, answer_json};
use crate::error::ApiError;
use crate::{MODEL, OpenAiApi, request};

const ROUND_MS: u32 = 60_000;

impl Listener for OpenAiApi {
    fn connect(_: Option<String>) -> Result<(), Failure> {
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        let (mut calls, mut messages) = (Vec::new(), Vec::new());
        for request in route::accept(ROUND_MS) {
            match serve(&request) {
                Ok(Some((call, message))) => {
                    calls.push((request.id, call));
                    messages.push(message);
                }
                Ok(None) => {}
                Err(error) => error.answer(&request.id),
            }
        }
        // Together, so that they share one commit.
        if !messages.is_empty() {
            match deliver(&messages, None).map_err(ApiError::not_delivered) {
                Ok(()) => calls.iter().for_each(|(_, call)| call.accept()),
                Err(error) => calls.iter().for_each(|(id, _)| error.answer(id)),
            }
        }
        Ok(true)
    }

    fn status() -> ChannelStatus {
        ChannelStatus { connected: true, channel_type: "openai-api".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {}
}

/// None if it has been answered, and holds no message.
fn serve(request: &Request) -> Result<Option<(Call, Incoming)>, ApiError> {
    let segments: Vec<_> = request.path.split('/').filter(|segment| !segment.is_empty()).collect();
    match (request.method.as_str(), segments.as_slice()) {
        ("POST", ["chat", "completions"]) => {
            return request::read(&request.id, &request.body).map(Some);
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
    Ok(None)
}

fn model() -> Value {
    json!({ "id": MODEL, "object": "model", "created": 0, "owned_by": "triggerfish" })
}
