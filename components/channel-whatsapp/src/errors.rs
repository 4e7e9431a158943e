//! What the Graph API's errors mean, and what the owner can do about them.

use serde::Deserialize;
use triggerfish_sdk::{Failure, FailureKind};

/// Once a burst is spent, one person may be sent a message this often.
const PER_PERSON_INTERVAL_MS: u64 = 6000;
const TOO_MANY_TO_ONE_PERSON: u32 = 131_056;

/// Arrives in the response to a request, or later in a message's status.
#[derive(Deserialize)]
pub struct GraphError {
    code: u32,
    error_subcode: Option<u32>,
    #[serde(default)]
    message: String,
    error_data: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    details: Option<String>,
}

/// Converts a non-2xx response to a failure.
pub fn refusal(status: u16, body: &[u8]) -> Failure {
    #[derive(Deserialize)]
    struct Body {
        error: GraphError,
    }

    let failure = match serde_json::from_slice(body) {
        Ok(Body { error }) => error.explain(),
        Err(_) => Failure::other(format!("the Cloud API answered with HTTP {status}")),
    };
    match (failure.kind, status) {
        (FailureKind::Other, 429) => Failure::new(FailureKind::RateLimited, failure.message),
        (FailureKind::Other, 500..) => Failure::new(FailureKind::Unavailable, failure.message),
        _ => failure,
    }
}

impl GraphError {
    pub fn explain(&self) -> Failure {
        let (kind, meaning) = self.meaning();
        let details = self.error_data.as_ref().and_then(|data| data.details.as_ref());
        let message =
            format!("{meaning} (error {}: {})", self.code, details.unwrap_or(&self.message));
        Failure {
            retry_after_ms: (self.code == TOO_MANY_TO_ONE_PERSON).then_some(PER_PERSON_INTERVAL_MS),
            ..Failure::new(kind, message)
        }
    }

    fn meaning(&self) -> (FailureKind, &'static str) {
        match self.code {
            0 | 190 => (
                FailureKind::Unauthorized,
                "`access_token` is wrong or has expired. Use a system user's, which can be permanent",
            ),
            3 | 10 | 200..=299 | 131_005 => (
                FailureKind::Unauthorized,
                "`access_token` needs the whatsapp_business_messaging permission for this number",
            ),
            100 if self.error_subcode == Some(33) => (
                FailureKind::Misconfigured,
                "Meta does not know this `phone_number_id`. Use the id, and not the number itself",
            ),
            4 | 80_007 | 130_429 | TOO_MANY_TO_ONE_PERSON => {
                (FailureKind::RateLimited, "WhatsApp's rate limit was reached")
            }
            1 | 2 | 131_000 | 131_016 | 131_057 => {
                (FailureKind::Unavailable, "WhatsApp is failing")
            }
            131_030 => (
                FailureKind::Misconfigured,
                "a test number writes only to the people on its list. Add them in the app's dashboard",
            ),
            131_047 => (
                FailureKind::Other,
                "WhatsApp lets a business write only within 24 hours of the person's last message. \
                 They have to write first",
            ),
            _ => (FailureKind::Other, "WhatsApp refused"),
        }
    }
}
