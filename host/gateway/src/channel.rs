//! A running channel: its listener, kept alive, and the work that its messages start.

mod commands;
mod courier;
mod inbox;
mod outlet;
mod reviews;
mod serving;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use triggerfish_gate::lock;
use triggerfish_policy::{Role, SessionId, UserId};
use triggerfish_sandbox::{Grants, Terminal};

use crate::Gateway;

use crate::gateway::started;
use crate::sessions::{Slot, owner};
use crate::wiring::{ActiveTool, ChannelSetup, Wiring};
use courier::Courier;
pub(crate) use inbox::{Deliveries, Delivery};
pub(crate) use outlet::{Halt, Outlet};

pub(crate) struct Channel {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) setup: Arc<ChannelSetup>,
    grants: Grants,
    terminal: Option<Arc<dyn Terminal>>,
    courier: Courier,
    tasks: TaskTracker,
    closing: CancellationToken,
    /// How many of each session's messages are being dealt with.
    busy: Mutex<HashMap<SessionId, usize>>,
    /// Whether anything was refused or failed.
    troubled: AtomicBool,
}

/// Who sent a message, as the host sees it, and where the answer goes.
#[derive(Clone)]
pub(crate) struct Party {
    pub(crate) slot: Arc<Slot>,
    pub(crate) user: UserId,
    pub(crate) role: Role,
    /// Whether they may review plugins. The owner may.
    pub(crate) admin: bool,
    pub(crate) thread: Option<String>,
    pub(crate) in_reply_to: Option<String>,
}

impl Party {
    pub(crate) fn owner(slot: Arc<Slot>) -> Party {
        Party {
            slot,
            user: owner(),
            role: Role::Owner,
            admin: true,
            thread: None,
            in_reply_to: None,
        }
    }

    pub(crate) fn may_use(&self, tool: &ActiveTool) -> bool {
        tool.is_for(&self.user, self.slot.key.audience)
    }
}

impl Channel {
    /// Audits the channel's grants. Nothing listens until [`Channel::listen`].
    pub(crate) async fn open(
        gateway: &Arc<Gateway>,
        setup: Arc<ChannelSetup>,
        terminal: Option<Arc<dyn Terminal>>,
    ) -> Result<Arc<Channel>> {
        let installation = &gateway.installation;
        let grants = installation.adapter_grants(&setup.configured).await?;
        gateway.gate.commit(Some(started(&setup.configured)), Vec::new()).await?;
        Ok(Arc::new(Channel {
            courier: Courier::start(
                installation.sandbox.clone(),
                setup.clone(),
                grants.clone(),
                terminal.clone(),
            ),
            gateway: gateway.clone(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            busy: Mutex::default(),
            troubled: AtomicBool::new(false),
            setup,
            grants,
            terminal,
        }))
    }

    /// Runs a listener until it says that no more will come.
    pub(crate) async fn listen(self: &Arc<Channel>) -> Result<()> {
        let state: Option<String> = self.gateway.gate.store().get(&self.state_key()).await?;
        let sandbox = &self.gateway.installation.sandbox;
        let (inbox, terminal) = (Arc::new(inbox::Receiver(self.clone())), self.terminal.clone());
        let listener = sandbox.listener(
            &self.setup.configured,
            self.grants.clone(),
            inbox,
            terminal,
            state.as_deref(),
        );
        let mut listener = listener.await?;
        while listener.listen().await? {
            // A listener that never waits must not keep others from running.
            tokio::task::yield_now().await;
        }
        Ok(listener.disconnect().await?)
    }

    /// Returns when its turns may no longer finish: the owner has withdrawn trust in its code, or
    /// lowered what it may carry. `epoch` is that of a wiring that had this channel as it is.
    pub(crate) async fn withdrawn(&self, mut epoch: u64) {
        let is_withdrawn = |wiring: &Arc<Wiring>| {
            let now = wiring.channel(self.setup.id.as_str());
            if now.is_some_and(|now| {
                now.configured.package.digest == self.setup.configured.package.digest
            }) {
                epoch = wiring.epoch;
            }
            epoch != wiring.epoch || now.is_some_and(|now| now.restricts(&self.setup))
        };
        self.gateway.installation.wiring.subscribe().wait_for(is_withdrawn).await.ok();
    }

    /// Waits for the turns in flight, and says whether anything was refused or failed.
    pub(crate) async fn finish(&self) -> bool {
        self.tasks.close();
        self.tasks.wait().await;
        self.troubled.load(Ordering::Relaxed)
    }

    /// Abandons the turns in flight once the value is dropped. Their messages stay stored,
    /// and are taken up at the next start.
    pub(crate) fn close_on_drop(&self) -> DropGuard {
        self.closing.clone().drop_guard()
    }

    fn state_key(&self) -> String {
        let names = [self.setup.id.as_str(), self.setup.configured.package.manifest.name.as_str()];
        format!("adapter:{}", self.gateway.gate.store().blind(&names))
    }

    /// None for a disabled user, and for a stranger where strangers are not answered.
    fn party(&self, delivery: &Delivery) -> Option<Party> {
        let ChannelSetup { id, access, .. } = &*self.setup;
        let sender = &delivery.sender;
        let (role, user, admin) = match self.gateway.installation.users.linked_to(id, sender) {
            _ if self.terminal.is_some() || access.owners.contains(sender) => {
                (Role::Owner, owner(), true)
            }
            Some((_, member)) if member.disabled => return None,
            Some((user, member)) => (Role::Member(member.level), user, member.admin),
            None => (
                access.strangers.map(|_| Role::Stranger)?,
                UserId::new(format!("{id}:{sender}")),
                false,
            ),
        };
        Some(Party {
            slot: self.gateway.sessions.slot(delivery.session_key(id), user.clone()),
            thread: delivery.thread.clone(),
            in_reply_to: Some(delivery.message_id.clone()).filter(|id| !id.is_empty()),
            user,
            role,
            admin,
        })
    }

    /// Does `work` for `party` in the background, and tells a live channel when their
    /// session has nothing left to do.
    pub(crate) fn spawn(
        self: &Arc<Channel>,
        party: Party,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        *lock(&self.busy).entry(party.slot.id.clone()).or_default() += 1;
        let channel = self.clone();
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(async move {
            work.await;
            if channel.was_last(&party.slot.id) {
                channel.send_idle(&party).await;
            }
        }));
    }

    pub(crate) fn is_busy(&self) -> bool {
        !lock(&self.busy).is_empty()
    }

    fn was_last(&self, session: &SessionId) -> bool {
        let mut busy = lock(&self.busy);
        let remaining = busy.remove(session).unwrap_or_default().saturating_sub(1);
        if remaining > 0 {
            busy.insert(session.clone(), remaining);
        }
        remaining == 0
    }
}
