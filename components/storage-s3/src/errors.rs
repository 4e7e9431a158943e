//! Failures, each with its fix.

use serde::Deserialize;
use triggerfish_sdk::{Failure, FailureKind};

/// The error body of a request that S3 rejected.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Complaint {
    pub code: String,
    message: String,
}

impl Complaint {
    /// A proxy's error may be in any format, and then parses as empty.
    pub fn parse(body: &[u8]) -> Complaint {
        quick_xml::de::from_reader(body).unwrap_or_default()
    }

    pub fn into_failure(self, status: u16) -> Failure {
        use FailureKind::{Misconfigured, Other, RateLimited, Unauthorized, Unavailable};

        let Complaint { code, message } = self;
        let (kind, fix) = match (status, code.as_str()) {
            (_, "NoSuchBucket") => (Misconfigured, "Create the bucket, or correct `url`"),
            (_, "RequestTimeTooSkewed") => (Misconfigured, "Set this machine's clock"),
            (_, "ExpiredToken" | "InvalidToken") => (Unauthorized, "Renew `session_token`"),
            (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch") => {
                (Unauthorized, "Check `access_key_id` and `secret_access_key`")
            }
            (300..=399, _) | (_, "AuthorizationHeaderMalformed") => {
                (Misconfigured, "Check that `url` and `region` both name the bucket's region")
            }
            (401 | 403, _) => (
                Unauthorized,
                "Let the access key list the bucket, and get, put and delete objects",
            ),
            (501, _) => return no_conditional_writes(),
            (429, _) | (_, "SlowDown") => (RateLimited, "Try again shortly"),
            (500.., _) | (_, "RequestTimeout") => {
                (Unavailable, "Try again once the server is ready")
            }
            _ => (Other, "Check that `url` is a bucket's"),
        };
        let said = format!("{status} {code:.100}: {message:.300}");
        Failure::new(kind, format!("S3 answered {}. {fix}", said.trim_end_matches([' ', '.', ':'])))
    }
}

pub fn misconfigured(message: impl ToString) -> Failure {
    Failure::new(FailureKind::Misconfigured, message)
}

pub fn foreign(name: &str) -> Failure {
    misconfigured(format!(
        "the bucket's folder holds `{name:.200}`, which another program wrote. Set `prefix` to a \
         folder that nothing else uses"
    ))
}

pub fn no_conditional_writes() -> Failure {
    misconfigured(
        "the S3 server does not honour If-Match and If-None-Match on writes, so commits would \
         not be safe. Upgrade it, or use other storage",
    )
}
