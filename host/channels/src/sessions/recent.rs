//! The sessions that have just had a turn. An idle one holds no memory for long.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use triggerfish_store::lock;

use super::Slot;

const LINGERS: Duration = Duration::from_secs(20);
const SESSIONS: usize = 256;
const BYTES: usize = 8 << 20;

/// Oldest first.
#[derive(Default)]
pub(super) struct Recent(VecDeque<Lingering>);

struct Lingering {
    slot: Arc<Slot>,
    since: Instant,
    bytes: usize,
}

impl Recent {
    pub(super) fn keep(&mut self, slot: Arc<Slot>, bytes: usize) {
        self.0.retain(|other| !Arc::ptr_eq(&other.slot, &slot));
        self.0.extend((bytes <= BYTES).then(|| Lingering { slot, since: Instant::now(), bytes }));
        let mut total: usize = self.0.iter().map(|one| one.bytes).sum();
        while total > BYTES || self.0.len() > SESSIONS {
            total -= self.0.pop_front().map_or(total, |oldest| oldest.bytes);
        }
    }

    pub(super) async fn keep_sweeping(recent: Weak<Mutex<Recent>>) {
        loop {
            tokio::time::sleep(LINGERS / 2).await;
            let Some(recent) = recent.upgrade() else { return };
            lock(&recent).0.retain(|one| one.since.elapsed() < LINGERS);
        }
    }
}
