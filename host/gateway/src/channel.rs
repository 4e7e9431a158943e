//! A running channel: its listener, kept alive, and the work that its messages start.

mod commands;
mod courier;
mod inbox;
mod outlet;
mod reviews;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use triggerfish_gate::lock;
use triggerfish_policy::{Role, SessionId, UserId};
use triggerfish_sandbox::{Grant, Terminal};

use crate::Gateway;
use crate::config::TERMINAL;
use crate::gateway::started;
use crate::sessions::{Slot, owner};
use crate::wiring::{ActiveTool, ChannelSetup, Wiring};
use courier::Courier;
pub(crate) use inbox::{Deliveries, Delivery};
pub(crate) use outlet::{Halt, Outlet};

const FIRST_RESTART: Duration = Duration::from_millis(250);
const SLOWEST_RESTART: Duration = Duration::from_secs(60);

pub(crate) struct Channel {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) setup: Arc<ChannelSetup>,
    grants: Vec<Grant>,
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

    /// Returns when the owner blocks, replaces or reclassifies this channel's component.
    pub(crate) async fn withdrawn(&self) {
        let setup = &self.setup;
        let is_withdrawn = |wiring: &Arc<Wiring>| {
            wiring.channel(setup.id.as_str()).is_none_or(|now| {
                now.levels != setup.levels
                    || now.configured.package.digest != setup.configured.package.digest
            })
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
    pub(crate) fn close_on_drop(&self) -> impl Drop + use<> {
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

impl Gateway {
    /// The names of the channels that `serve` runs, once their secrets are known to be set.
    pub async fn remote_channels(&self) -> Result<Vec<String>> {
        let wiring = self.installation.wiring();
        let mut names = Vec::new();
        for setup in wiring.channels.iter().filter(|setup| setup.id.as_str() != TERMINAL) {
            self.installation.adapter_grants(&setup.configured).await?;
            names.push(setup.id.to_string());
        }
        Ok(names)
    }

    /// Runs every channel but the terminal, until the future is dropped.
    pub fn serve(self: &Arc<Gateway>) -> Result<impl Future<Output = ()>> {
        let serving = self
            .serving
            .try_lock()
            .ok()
            .context("`triggerfish serve` is already running for this home")?;
        Ok(async {
            let _serving = serving;
            let names =
                self.installation.config.channels.iter().map(|channel| channel.name.as_str());
            let channels =
                names.filter(|name| *name != TERMINAL).map(|name| self.keep_running(name));
            futures::future::join_all(channels).await;
            std::future::pending().await
        })
    }

    async fn keep_running(self: &Arc<Gateway>, name: &str) {
        let mut back_off = BackOff::default();
        loop {
            let Some(setup) = self.installation.wiring().channel(name).cloned() else {
                tracing::warn!(
                    "channel `{name}` is stopped until its component is classified again"
                );
                self.installation
                    .wiring
                    .subscribe()
                    .wait_for(|wiring| wiring.channel(name).is_some())
                    .await
                    .ok();
                continue;
            };
            let channel = match Channel::open(self, setup, None).await {
                Ok(channel) => channel,
                Err(error) => {
                    back_off.wait(name, &error).await;
                    continue;
                }
            };
            let _closing = channel.close_on_drop();
            let listening = async {
                while let Err(error) = async {
                    channel.resume().await?;
                    channel.listen().await
                }
                .await
                {
                    back_off.wait(name, &error).await;
                }
                channel.finish().await;
            };
            tokio::select! {
                () = listening => return,
                () = channel.withdrawn() => {}
            }
        }
    }
}

/// Doubles with each failure that follows hard on the last.
#[derive(Default)]
struct BackOff(Option<(Instant, Duration)>);

impl BackOff {
    async fn wait(&mut self, channel: &str, error: &anyhow::Error) {
        let recent = self.0.filter(|(restarted, _)| restarted.elapsed() < SLOWEST_RESTART);
        let delay = recent.map_or(FIRST_RESTART, |(_, delay)| SLOWEST_RESTART.min(delay * 2));
        let error = crate::visible(&crate::text::shortened(&format!("{error:#}"), 400));
        tracing::warn!("channel `{channel}` failed, and restarts in {delay:?}: {error}");
        tokio::time::sleep(delay).await;
        self.0 = Some((Instant::now(), delay));
    }
}
