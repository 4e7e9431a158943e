//! Which threads do what. Storage has one of its own, turns share some, and plugins share others.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

static PLUGINS: LazyLock<Option<Runtime>> = LazyLock::new(|| threads("plugins").ok());

/// A runtime that leaves one core to the rest. With a thread for every core, a turn spends a third of
/// its time waking threads that then find nothing to do.
pub fn threads(name: &str) -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads(cores.max(2) - 1)
        .thread_name(name)
        .enable_all()
        .build()
}

/// Runs `call` where it holds up only other plugins, however long it computes. Dropping the future stops
/// it. None if it could not be run.
pub(crate) async fn among_plugins<T: Send + 'static>(
    call: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    AbortOnDropHandle::new(PLUGINS.as_ref()?.spawn(call)).await.ok()
}
