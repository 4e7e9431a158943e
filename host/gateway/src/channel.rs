//! A running channel: its listener, kept alive, and the work that its messages start.

mod account;
mod board;
mod commands;
mod courier;
mod delivery;
mod inbox;
mod job;
mod notifying;
mod obeyed;
mod outlet;
mod reviews;
mod serving;
mod throttle;
mod turns;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use triggerfish_gate::{SessionKey, lock};
use triggerfish_policy::{Audience, Level, Role, SessionId, UserId};
use triggerfish_sandbox::{Fittings, Route, Terminal};

use crate::Gateway;

use crate::gateway::started;
use crate::sessions::{Slot, owner};
use crate::users::Identity;
use crate::wiring::{ActiveTool, ChannelSetup, Wiring};
pub(crate) use board::Board;
pub use board::{ChannelListing, ChannelState};
use courier::Courier;
pub(crate) use delivery::{Deliveries, Delivery};
pub(crate) use job::JOB_CHANNEL;
pub(crate) use outlet::{Halt, Outlet};
pub(crate) use throttle::Throttle;

pub(crate) struct Channel {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) setup: Arc<ChannelSetup>,
    fittings: Fittings,
    courier: Courier,
    is_live: bool,
    /// Above this level its people's word counts as outside content. Only a job can get there.
    pub(crate) authority: Level,
    tasks: TaskTracker,
    closing: CancellationToken,
    /// How many of each session's messages are being dealt with.
    busy: Mutex<HashMap<SessionId, usize>>,
    /// Whether anything was refused or failed.
    troubled: AtomicBool,
    /// Signals that a reply could not be sent, and may be later. A successor hears it too.
    owing: Arc<Notify>,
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
    pub(crate) reply_to: ReplyTo,
}

/// The id of the message that is being answered.
#[derive(Clone, Default)]
pub(crate) struct ReplyTo(Arc<Mutex<Option<String>>>);

impl ReplyTo {
    fn new(message_id: &str) -> ReplyTo {
        ReplyTo(Arc::new(Mutex::new((!message_id.is_empty()).then(|| message_id.to_owned()))))
    }

    fn get(&self) -> Option<String> {
        lock(&self.0).clone()
    }

    /// Leaves the message for `other`'s turn to answer.
    fn hand_to(&self, other: &ReplyTo) {
        let id = lock(&self.0).take();
        *lock(&other.0) = id;
    }
}

impl Party {
    pub(crate) fn owner(slot: Arc<Slot>) -> Party {
        Party {
            slot,
            user: owner(),
            role: Role::Owner,
            admin: true,
            thread: None,
            reply_to: ReplyTo::default(),
        }
    }

    /// Whether anyone but the owner or a user reads what they are told.
    pub(crate) fn is_among_outsiders(&self) -> bool {
        self.role == Role::Stranger || self.slot.key.audience == Audience::Group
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
        let declared = setup.configured.package.manifest.route.as_ref();
        let route = declared.map(|declared| Route::new(declared, grants.bearer.clone()));
        let fittings = Fittings { grants, terminal, route };
        let courier = Courier::start(gateway, setup.clone(), fittings.clone());
        Ok(Arc::new(Channel::new(gateway, setup, fittings, courier)))
    }

    fn new(
        gateway: &Arc<Gateway>,
        setup: Arc<ChannelSetup>,
        fittings: Fittings,
        courier: Courier,
    ) -> Channel {
        let (tasks, closing, busy, troubled) = Default::default();
        let owing = gateway.board.owing(&setup.id);
        let is_live = setup.configured.package.manifest.live;
        Channel {
            gateway: gateway.clone(),
            authority: Level::Restricted,
            setup,
            fittings,
            courier,
            is_live,
            tasks,
            closing,
            busy,
            troubled,
            owing,
        }
    }

    /// Runs a listener until it says that no more will come.
    pub(crate) async fn listen(self: &Arc<Channel>) -> Result<()> {
        let state: Option<String> = self.gateway.gate.store().get(&self.state_key()).await?;
        let sandbox = &self.gateway.installation.sandbox;
        let inbox = Arc::new(inbox::Receiver(self.clone()));
        let mut listener = sandbox
            .listener(&self.setup.configured, self.fittings.clone(), inbox, state.as_deref())
            .await?;
        loop {
            let (is_connected, _) = listener.status().await?;
            self.gateway.board.set(
                &self.setup.id,
                if is_connected { ChannelState::Connected } else { ChannelState::Connecting },
            );
            if !listener.listen().await? {
                return Ok(listener.disconnect().await?);
            }
            if let Some(remark) = listener.remarks().lines().last() {
                // It may quote a message, so it stays out of the log.
                self.gateway.board.note_error(&self.setup.id, remark);
            }
            // A listener that never waits must not keep others from running.
            tokio::task::yield_now().await;
        }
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
    fn party(&self, key: SessionKey, thread: Option<String>, reply_to: ReplyTo) -> Option<Party> {
        let (role, user, admin) =
            match self.gateway.installation.users.identify(&self.setup, &key.sender) {
                Identity::Owner => (Role::Owner, owner(), true),
                Identity::User(_, member) if member.disabled => return None,
                Identity::User(user, member) => (Role::Member(member.level), user, member.admin),
                Identity::Unknown => {
                    (self.setup.access.strangers.map(|_| Role::Stranger)?, stranger(&key), false)
                }
            };
        Some(Party {
            slot: self.gateway.sessions.slot(key, user.clone()),
            user,
            role,
            admin,
            thread,
            reply_to,
        })
    }

    fn party_of(&self, delivery: &Delivery) -> Option<Party> {
        self.party(
            delivery.session_key(&self.setup.id),
            delivery.thread.clone(),
            ReplyTo::new(&delivery.message_id),
        )
    }

    /// A sender who has no session, and is told only the host's own words.
    fn passer_by(&self, delivery: &Delivery) -> Party {
        let key = delivery.session_key(&self.setup.id);
        let (user, reply_to) = (stranger(&key), ReplyTo::new(&delivery.message_id));
        let slot = self.gateway.sessions.detached(key, user.clone());
        Party {
            slot,
            user,
            role: Role::Stranger,
            admin: false,
            thread: delivery.thread.clone(),
            reply_to,
        }
    }

    /// Does `work` for `party` in the background, and tells a live channel when that is done and
    /// when their session has nothing left to do.
    pub(crate) fn spawn(
        self: &Arc<Channel>,
        party: Party,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        *lock(&self.busy).entry(party.slot.id.clone()).or_default() += 1;
        let channel = self.clone();
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(async move {
            work.await;
            channel.send_done(&party).await;
            if channel.was_last(&party.slot.id) {
                channel.send_idle(&party).await;
            }
        }));
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.fittings.terminal.is_some()
    }

    pub(crate) fn is_busy(&self) -> bool {
        !lock(&self.busy).is_empty()
    }

    /// Whether all that it has in hand waits for someone's approval, which a restart asks for again.
    fn only_awaits_approval(&self) -> bool {
        lock(&self.busy)
            .keys()
            .all(|session| self.gateway.approvals.of_session(session, &owner()).is_some())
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

fn stranger(key: &SessionKey) -> UserId {
    UserId::new(format!("{}:{}", key.channel, key.sender))
}
