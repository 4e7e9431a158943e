//! Which threads do what. Storage has one of its own, turns share some, and plugins share others.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::{AdapterError, LoadError};

static PLUGINS: LazyLock<Option<Runtime>> = LazyLock::new(|| threads("plugins").ok());

/// A runtime that leaves one core to the rest. With a thread for every core, a turn spends a third of
/// its time waking threads that then find nothing to do.
pub fn threads(name: &str) -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = cores.max(2) - 1;
    Builder::new_multi_thread().worker_threads(workers).thread_name(name).enable_all().build()
}

/// Runs `call` where it holds up only other plugins, however long it computes. Dropping the future stops
/// it at its next yield.
pub(crate) async fn on_plugin_threads<T: Send + 'static>(
    call: impl Future<Output = Result<T, AdapterError>> + Send + 'static,
) -> Result<T, AdapterError> {
    let no_thread = || LoadError::Engine("it has no thread for plugins".to_owned());
    let task = AbortOnDropHandle::new(PLUGINS.as_ref().ok_or_else(no_thread)?.spawn(call));
    // Nothing else cancels the task, so it can only have panicked.
    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
