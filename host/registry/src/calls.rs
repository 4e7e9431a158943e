//! The calls that each plugin has in flight, so that blocking or removing it ends them.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use triggerfish_policy::Name;
use triggerfish_store::lock;

#[derive(Default)]
pub struct RunningCalls(Mutex<HashMap<Name, CallPermission>>);

#[derive(Default, Clone)]
pub struct CallPermission {
    withdrawn: CancellationToken,
    running: TaskTracker,
}

impl RunningCalls {
    /// Take it before checking that the plugin is active, or it could be withdrawn in between.
    pub fn permission(&self, plugin: &Name) -> CallPermission {
        lock(&self.0).entry(plugin.clone()).or_default().clone()
    }

    /// Returns once none of the plugin's code is running.
    pub(crate) async fn end(&self, plugin: &Name) {
        let Some(permission) = lock(&self.0).remove(plugin) else { return };
        permission.withdrawn.cancel();
        permission.running.close();
        permission.running.wait().await;
    }
}

impl CallPermission {
    /// None if the plugin was withdrawn first. `call` keeps its token for as long as it has an
    /// instance.
    pub async fn run<F: Future>(
        &self,
        call: impl FnOnce(TaskTrackerToken) -> F,
    ) -> Option<F::Output> {
        let call = call(self.running.token());
        tokio::select! {
            biased;
            () = self.withdrawn.cancelled() => None,
            ended = call => Some(ended),
        }
    }
}
