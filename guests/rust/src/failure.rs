use crate::{Failure, FailureKind};

impl Failure {
    /// A failure whose `retryable` is the default for its kind.
    pub fn new(kind: FailureKind, message: impl ToString) -> Failure {
        Failure {
            kind,
            message: message.to_string(),
            retryable: matches!(kind, FailureKind::Unavailable | FailureKind::RateLimited),
            retry_after_ms: None,
            extras: Vec::new(),
        }
    }

    /// A failure of no particular kind.
    pub fn other(message: impl ToString) -> Failure {
        Failure::new(FailureKind::Other, message)
    }
}
