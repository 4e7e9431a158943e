//! Rate-limits new sessions. Discord resets the token of a bot that starts too many in a day, and
//! even one restart a minute would be too many.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use triggerfish_sdk::{Failure, FailureKind};

use crate::state::State;

/// Discord takes one Identify in five seconds, and the last may have been slow to arrive.
const MIN_GAP_MS: u64 = 6000;
/// Never spent, in case something else uses the token too.
const RESERVE: u64 = 20;

#[derive(Deserialize)]
pub struct Allowance {
    total: u64,
    remaining: u64,
    /// In milliseconds.
    reset_after: u64,
}

impl Allowance {
    /// Sleeps if the required delay is short, and records that a session is being started.
    pub fn spend(&self, state: &mut State) -> Result<(), Failure> {
        let wait = self.wait_ms(now_ms().abs_diff(state.identified_at));
        if wait > MIN_GAP_MS || self.remaining <= RESERVE {
            let message = format!(
                "this bot may start only {} more Discord sessions today, so it waits to keep its \
                 token. Check that nothing else uses `token`",
                self.remaining
            );
            let failure = Failure::new(FailureKind::RateLimited, message);
            return Err(Failure { retry_after_ms: Some(wait), ..failure });
        }
        std::thread::sleep(Duration::from_millis(wait));
        state.identified_at = now_ms();
        state.save(&[])
    }

    /// The second half of the allowance is spread over the rest of its day.
    fn wait_ms(&self, since_last_ms: u64) -> u64 {
        let gap = match self.remaining.saturating_sub(RESERVE) {
            0 => return self.reset_after,
            _ if self.remaining > self.total / 2 => MIN_GAP_MS,
            spare => MIN_GAP_MS.max(self.reset_after / spare),
        };
        gap.saturating_sub(since_last_ms)
    }
}

fn now_ms() -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.as_millis().try_into().unwrap_or(u64::MAX)
}
