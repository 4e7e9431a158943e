//! How far the system's clock can be trusted.
//!
//! A clock that is wrong at one start looks just like long downtime, so a jump is trusted only once
//! the store has been used on seven days after it. Until then nothing expires because of it.

use serde::{Deserialize, Serialize};
use triggerfish_policy::Timestamp;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const DAYS_KEPT: usize = 7;
/// A longer step from one day of use to the next is a jump.
const LONGEST_STEP: i32 = 2;

/// The latest days on which a store was used, counted from 1970, in the order of use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Calendar(Vec<i32>);

fn day_of(time: Timestamp) -> i32 {
    time.0.div_euclid(DAY_MS).try_into().unwrap_or_default()
}

impl Calendar {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn record_use(&mut self, now: Timestamp) {
        let (today, steady) = (day_of(now), self.steady().len());
        let is_steady = self.is_steady(now);
        // The days after a jump that has since been reverted.
        self.0.extract_if(steady.., |day| is_steady || *day > today).for_each(drop);
        if self.0.last() != Some(&today) {
            self.0.push(today);
        }
        if self.0.len() > DAYS_KEPT {
            self.0.remove(0);
        }
    }

    /// `now`, unless the clock has jumped ahead. Then the last day before it did.
    pub fn at_least(&self, now: Timestamp) -> Timestamp {
        if self.is_steady(now) { now } else { now.min(self.last_steady_day()) }
    }

    /// The start of the last day before any jump. A clock that says less is behind.
    pub fn last_steady_day(&self) -> Timestamp {
        Timestamp(self.steady().last().map_or(0, |day| i64::from(*day) * DAY_MS))
    }

    fn is_steady(&self, now: Timestamp) -> bool {
        self.steady().last().is_none_or(|last| follows(*last, day_of(now)))
    }

    /// The days before the first jump.
    fn steady(&self) -> &[i32] {
        self.0.chunk_by(|day, next| follows(*day, *next)).next().unwrap_or_default()
    }
}

fn follows(day: i32, next: i32) -> bool {
    (day..=day.saturating_add(LONGEST_STEP)).contains(&next)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The day that is trusted after use at noon on each of `days`.
    fn trusted(days: impl IntoIterator<Item = i64>) -> i64 {
        let (mut calendar, mut now) = (Calendar::default(), Timestamp(0));
        for day in days {
            now = Timestamp(day * DAY_MS + DAY_MS / 2);
            calendar.record_use(now);
        }
        calendar.at_least(now).0 / DAY_MS
    }

    #[test]
    fn steady_use_is_trusted_at_once() {
        assert_eq!(trusted(100..130), 129);
        assert_eq!(trusted([100, 102, 104]), 104);
    }

    #[test]
    fn a_jump_ahead_is_trusted_on_its_seventh_day_however_often_it_is_seen() {
        assert_eq!(trusted([100].into_iter().chain([830; 50])), 100);
        assert_eq!(trusted((90..=100).chain(830..836)), 100);
        assert_eq!(trusted((90..=100).chain(830..837)), 836);
    }

    #[test]
    fn a_jump_that_is_taken_back_leaves_no_trace() {
        assert_eq!(trusted([100, 830, 101]), 101);
        assert_eq!(trusted([100, 0, 101, 0, 102]), 102);
        assert_eq!(trusted([100, 830, 110, 111, 112, 113, 114, 115, 116]), 116);
    }

    #[test]
    fn rare_use_only_lags_and_a_jump_within_it_is_not_trusted() {
        assert_eq!(trusted((0..10).map(|week| 100 + 7 * week).chain([5000])), 128);
    }
}
