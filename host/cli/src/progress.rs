//! Saying how far a copy of a store has got.

use std::time::Duration;

use tokio::sync::watch;
use triggerfish_store::Pass;

const EVERY: Duration = Duration::from_secs(1);

/// Runs `work`, and tells of each phase at once, and then of the count while it lasts.
pub async fn shown<T, Told: Future<Output = ()>>(
    mut passes: watch::Receiver<Pass>,
    tell: impl Fn(String) -> Told,
    work: impl Future<Output = T>,
) -> T {
    let showing = async {
        let mut shown_last = None;
        while passes.changed().await.is_ok() {
            let Pass { is_verifying, records, .. } = *passes.borrow_and_update();
            let phase = if is_verifying { "Verifying" } else { "Copying" };
            let count = if shown_last.replace(phase) == Some(phase) {
                format!(" {records} records")
            } else {
                String::new()
            };
            tell(format!("{phase}...{count}")).await;
            let next_phase = async {
                passes.clone().wait_for(|pass| pass.is_verifying != is_verifying).await.map(drop)
            };
            tokio::time::timeout(EVERY, next_phase).await.ok();
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = showing => never,
        ended = work => ended,
    }
}
