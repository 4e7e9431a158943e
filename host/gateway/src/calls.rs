//! The calls that each plugin has in flight, so that blocking or removing it ends them.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use triggerfish_gate::lock;
use triggerfish_sandbox::Name;

#[derive(Default)]
pub(crate) struct Calls(Mutex<HashMap<Name, Leash>>);

#[derive(Default, Clone)]
pub(crate) struct Leash {
    withdrawn: CancellationToken,
    running: TaskTracker,
}

impl Calls {
    /// Take it before checking that the plugin is active, or it could be withdrawn in between.
    pub(crate) fn leash(&self, plugin: &Name) -> Leash {
        lock(&self.0).entry(plugin.clone()).or_default().clone()
    }

    /// Returns once none of the plugin's code is running.
    pub(crate) async fn end(&self, plugin: &Name) {
        let Some(Leash { withdrawn, running }) = lock(&self.0).remove(plugin) else { return };
        withdrawn.cancel();
        running.close();
        running.wait().await;
    }
}

impl Leash {
    /// None if the plugin was withdrawn first. `call` keeps its token for as long as it has an instance.
    pub(crate) async fn run<F: Future>(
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
