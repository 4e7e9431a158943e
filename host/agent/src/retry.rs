//! Backoff for retrying an adapter's call.

use std::time::Duration;

const RETRIES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// Beyond this a person would rather be told than kept waiting.
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// The delay after `retries` retries, or none if it is time to give up. It is never less than the
/// service `asked`, and is jittered so that sessions do not all retry at once.
pub fn retry_delay(retries: u32, asked: Option<Duration>) -> Option<Duration> {
    let delay = asked.unwrap_or(FIRST_DELAY * 2_u32.pow(retries.min(RETRIES)));
    (retries < RETRIES && delay <= LONGEST_DELAY)
        .then(|| delay.mul_f64(1.0 + fastrand::f64() / 4.0))
}
