//! What a model service's error means for the host.

use serde_json::Value;

use crate::http::Response;
use crate::{Failure, FailureKind};

/// The failure that an unsuccessful response stands for.
pub fn failure_of(response: Response) -> Failure {
    let number = |name| response.header(name)?.trim().parse::<f64>().ok();
    let wait_ms = number("retry-after-ms").or_else(|| Some(number("retry-after")? * 1000.0));
    let should_retry = response.header("x-should-retry").and_then(|advice| advice.parse().ok());

    let status = response.status.as_u16();
    let mut failure = classify(Some(status), &response.text().unwrap_or_default());
    failure.retry_after_ms = wait_ms.map(|wait| wait as u64);
    failure.retryable = should_retry.unwrap_or(failure.retryable);
    failure
}

/// `status` is none for an error that came inside a stream, after a 200.
pub(crate) fn classify(status: Option<u16>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let stated =
        ["/error/message", "/error", "/message"].iter().find_map(|at| json.pointer(at)?.as_str());
    let stated = stated.unwrap_or(body).trim();

    // Servers agree on no code for these, so their wording has to do.
    let lowered = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowered.contains(phrase));
    let (kind, advice) = match status {
        _ if says(&["insufficient_quota"]) => (FailureKind::Exhausted, ""),
        _ if says(&["does not support tools", "tools param requires --jinja"]) => {
            (FailureKind::ToolsUnsupported, "")
        }
        _ if says(&[
            "context_length_exceeded",
            "maximum context length",
            "exceed_context_size",
        ]) =>
        {
            (FailureKind::ContextOverflow, "")
        }
        Some(401 | 403) => (FailureKind::Unauthorized, " (check `api_key` in the config)"),
        Some(402) => (FailureKind::Exhausted, ""),
        Some(404) => (FailureKind::Misconfigured, " (check `model` and `base_url` in the config)"),
        Some(429) => (FailureKind::RateLimited, ""),
        Some(408 | 409 | 500..) => (FailureKind::Unavailable, ""),
        _ => (FailureKind::Other, ""),
    };
    let answer =
        status.map_or("reported an error".to_owned(), |status| format!("answered {status}"));
    Failure::new(kind, format!("the server {answer}: {stated:.400}{advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_say_whether_to_retry() {
        use FailureKind::*;
        for (status, body, kind, retryable) in [
            (429, r#"{"error":{"message":"slow down"}}"#, RateLimited, true),
            (429, r#"{"error":{"message":"pay","code":"insufficient_quota"}}"#, Exhausted, false),
            (
                400,
                r#"{"error":{"message":"smol does not support tools"}}"#,
                ToolsUnsupported,
                false,
            ),
            (400, r#"{"error":{"code":"context_length_exceeded"}}"#, ContextOverflow, false),
            (401, "", Unauthorized, false),
            (502, "<html>Bad Gateway</html>", Unavailable, true),
            (400, r#"{"error":"no"}"#, Other, false),
        ] {
            let failure = classify(Some(status), body);
            assert_eq!((failure.kind, failure.retryable), (kind, retryable), "{status} {body}");
        }
    }
}
