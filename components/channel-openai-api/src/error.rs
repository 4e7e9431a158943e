//! Errors in the shape that OpenAI's clients read.

use serde_json::{Value, json};
use triggerfish_sdk::channel::route;
use triggerfish_sdk::{Failure, FailureKind};

pub struct ApiError {
    status: u16,
    code: &'static str,
    message: String,
    /// The field of the request that is at fault.
    param: Option<&'static str>,
    may_retry: bool,
}

impl ApiError {
    /// An error that tells clients not to retry. By default they would, and run the turn again.
    pub fn new(status: u16, code: &'static str, message: impl ToString) -> ApiError {
        ApiError { status, code, message: message.to_string(), param: None, may_retry: false }
    }

    pub fn invalid(param: &'static str, message: &str) -> ApiError {
        ApiError { param: Some(param), ..ApiError::new(400, "invalid_value", message) }
    }

    /// The host did not take the message, so no turn has run.
    pub fn not_delivered(failure: Failure) -> ApiError {
        let (status, code) = match failure.kind {
            FailureKind::RateLimited => (429, "rate_limit_exceeded"),
            _ => (503, "unavailable"),
        };
        ApiError { may_retry: failure.retryable, ..ApiError::new(status, code, failure.message) }
    }

    pub fn body(&self) -> Value {
        let kind = match self.status {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        json!({ "error": {
            "message": self.message, "type": kind, "param": self.param, "code": self.code,
        } })
    }

    pub fn answer(&self, request_id: &str) {
        let may_retry = self.may_retry.to_string();
        let headers = [("content-type", "application/json"), ("x-should-retry", &may_retry)];
        route::answer(request_id, self.status, &headers, self.body().to_string().as_bytes());
    }
}
