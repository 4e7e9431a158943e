//! Remembers which rate limits are used up. Discord bans an address that keeps running into them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

thread_local! {
    static HELD_UNTIL: RefCell<BTreeMap<Scope, Instant>> = const { RefCell::new(BTreeMap::new()) };
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Global,
    Route(String),
}

pub fn hold(scope: Scope, wait: Duration) {
    let now = Instant::now();
    HELD_UNTIL.with_borrow_mut(|held| {
        held.retain(|_, until| *until > now);
        held.extend(now.checked_add(wait).map(|until| (scope, until)));
    });
}

/// How long a request on `route` has to wait.
pub fn wait_for(route: &str) -> Duration {
    let until = HELD_UNTIL.with_borrow(|held| {
        held.get(&Scope::Global).max(held.get(&Scope::Route(route.to_owned()))).copied()
    });
    until.map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
}
