//! Counting events against a rate.

use std::time::{Duration, Instant};

/// Allows a period's worth at once, and after that one at each even interval.
#[derive(Debug, Clone, Copy)]
pub struct Rate {
    /// When all that has been allowed will have been made up for.
    even_at: Instant,
}

impl Rate {
    pub fn unspent(now: Instant) -> Rate {
        Rate { even_at: now }
    }

    /// Counts one event, unless that would be more than `limit` in each `period`.
    pub fn allows(&mut self, now: Instant, limit: u32, period: Duration) -> bool {
        let Some(interval) = period.checked_div(limit) else { return false };
        let even_at = self.even_at.max(now) + interval;
        let is_allowed = even_at <= now + period;
        if is_allowed {
            self.even_at = even_at;
        }
        is_allowed
    }

    /// Whether it could be forgotten, and nothing would change.
    pub fn is_unspent(&self, now: Instant) -> bool {
        self.even_at <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_once_and_is_earned_back_evenly() {
        let (start, minute) = (Instant::now(), Duration::from_secs(60));
        let mut rate = Rate::unspent(start);
        let mut allowed_at = |seconds| {
            (0..99).filter(|_| rate.allows(start + Duration::from_secs(seconds), 6, minute)).count()
        };
        assert_eq!([0, 9, 10, 35, 900].map(&mut allowed_at), [6, 0, 1, 2, 6]);
    }
}
