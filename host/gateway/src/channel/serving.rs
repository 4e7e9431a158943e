//! Keeping the remote channels running, as the config and the components change under them.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use triggerfish_gate::lock;
use triggerfish_sandbox::{AdapterError, FailureKind};

use super::{Board, Channel, ChannelState};
use crate::Gateway;
use crate::front::Front;
use crate::wiring::ChannelSetup;

const FIRST_RESTART: Duration = Duration::from_millis(250);
const SLOWEST_RESTART: Duration = Duration::from_secs(60);
/// After a failure that only the owner can mend. Platforms lock out those who keep trying.
const HOPELESS_RESTART: Duration = Duration::from_secs(600);
const FIRST_RESEND: Duration = Duration::from_secs(15);
/// Also the longest wait that a platform may ask for.
const SLOWEST_RESEND: Duration = Duration::from_secs(3600);
/// In case a node came and went between two looks at the cluster.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
const WHILE_STOPPING: Duration = Duration::from_millis(20);

/// A channel that no longer listens, with the turns that it has in flight.
struct Retired {
    channel: Arc<Channel>,
    /// Of the last wiring that had it.
    epoch: u64,
    _closing: DropGuard,
}

impl Gateway {
    /// The names of the channels that `serve` runs, once their secrets are known to be set.
    pub async fn remote_channels(&self) -> Result<Vec<String>> {
        let (wiring, mut names) = (self.installation.wiring(), Vec::new());
        for setup in wiring.remote_channels().collect::<Vec<_>>() {
            self.installation.adapter_grants(&setup.configured).await?;
            names.push(setup.id.to_string());
        }
        Ok(names)
    }

    /// Cancelled once `serve` has been told to stop.
    pub fn stopping(&self) -> CancellationToken {
        lock(&self.stopping).clone()
    }

    /// Runs the schedule and every channel but the terminal, until `stop`. The turns and jobs in hand then
    /// have `shutdown_seconds` to end, unless the future is dropped first.
    pub async fn serve(
        self: &Arc<Gateway>,
        stop: CancellationToken,
    ) -> Result<impl Future<Output = ()>> {
        let serving = self
            .serving
            .try_lock()
            .ok()
            .context("`triggerfish serve` is already running for this home")?;
        *lock(&self.stopping) = stop.clone();
        let mut front = Front::new(stop.clone());
        front.follow(self, &self.installation.wiring()).await?;
        Ok(async move {
            let schedule =
                AbortOnDropHandle::new(tokio::spawn(self.clone().keep_schedule(stop.clone())));
            let (_serving, mut changes) = (serving, self.installation.wiring.subscribe());
            let (mut listening, mut finishing, mut ids) =
                (JoinSet::new(), JoinSet::new(), HashSet::new());
            loop {
                let wiring = changes.borrow_and_update().clone();
                if let Err(error) = front.follow(self, &wiring).await {
                    tracing::error!("{error:#}");
                }
                for setup in wiring.remote_channels().filter(|setup| ids.insert(setup.id.clone())) {
                    let (id, run) = (
                        setup.id.clone(),
                        self.clone().run_channel(setup.clone(), wiring.epoch, stop.clone()),
                    );
                    listening.spawn(async { (id, run.await) });
                }
                drop(wiring);
                tokio::select! {
                    biased;
                    () = stop.cancelled() => break,
                    _ = changes.changed() => {}
                    Some(_) = finishing.join_next() => {}
                    Some(Ok((id, retired))) = listening.join_next() => {
                        if self.installation.wiring().channel(id.as_str()).is_none() {
                            tracing::warn!("channel `{id}` is stopped until it is configured and its component classified");
                        }
                        ids.remove(&id);
                        retired.map(|retired| finishing.spawn(retired.finish(stop.clone())));
                    }
                }
            }

            let drain = async {
                while let Some(ended) = listening.join_next().await {
                    ended
                        .ok()
                        .and_then(|(_, retired)| retired)
                        .map(|retired| finishing.spawn(retired.finish(stop.clone())));
                }
                while finishing.join_next().await.is_some() {}
                schedule.await.ok();
            };
            if tokio::time::timeout(self.installation.config().shutdown, drain).await.is_err() {
                tracing::warn!(
                    "some work had not ended within `shutdown_seconds`; messages are taken up at \
                     the next start"
                );
            }
            finishing.shutdown().await;
            front.close().await;
        })
    }

    /// Listens until `stop`, or until `setup` is no longer the channel's.
    async fn run_channel(
        self: Arc<Gateway>,
        setup: Arc<ChannelSetup>,
        epoch: u64,
        stop: CancellationToken,
    ) -> Option<Retired> {
        let (mut back_off, mut opened) = (BackOff::default(), None);
        let posted = Posted::new(&self.board, &setup);
        let secrets = self.installation.adapter_secrets(&setup.configured).await;
        let listening = async {
            let channel = loop {
                match Channel::open(&self, setup.clone(), None).await {
                    Ok(channel) => break channel,
                    Err(error) => back_off.wait(&self.board, &setup, &error).await,
                }
            };
            opened = Some((channel.clone(), channel.close_on_drop()));
            self.board.routes.send_modify(|open| {
                open.extend(channel.fittings.route.clone().map(|route| (setup.id.clone(), route)))
            });
            tokio::select! {
                never = channel.keep_its_duties(back_off) => never,
                never = channel.keep_sweeping() => never,
                never = channel.keep_resending() => never,
            }
        };
        let replaced = async {
            let (mut changes, mut epoch) = (self.installation.wiring.subscribe(), epoch);
            loop {
                let wiring = changes.borrow_and_update().clone();
                if !wiring.channel(setup.id.as_str()).is_some_and(|now| now.is_like(&setup)) {
                    return epoch;
                }
                epoch = wiring.epoch;
                drop(wiring);
                if secrets != self.installation.adapter_secrets(&setup.configured).await
                    || stop
                        .run_until_cancelled(changes.changed())
                        .await
                        .is_none_or(|changed| changed.is_err())
                {
                    return epoch;
                }
            }
        };
        let epoch =
            tokio::select! { epoch = replaced => epoch, never = listening => match never {} };
        drop(posted);
        let (channel, closing) = opened?;
        if let Some(route) = &channel.fittings.route {
            route.close().await;
        }
        if channel.withdrawn(epoch).now_or_never().is_none() {
            return Some(Retired { channel, epoch, _closing: closing });
        }
        // Its successor can take its messages up only once it has let go of them.
        drop(closing);
        channel.finish().await;
        None
    }
}

impl Channel {
    /// In a cluster every node listens on a route. Only one polls a platform, or sends notifications.
    async fn keep_its_duties(self: &Arc<Channel>, back_off: BackOff) -> Infallible {
        let (name, board) = (format!("channel:{}", self.setup.id), &self.gateway.board);
        let is_polled = self.fittings.route.is_none() && self.gateway.gate.cluster().is_some();
        let has_duty = CancellationToken::new();
        let notifying = async {
            let _lease = self.gateway.take_duty(&name).await;
            has_duty.cancel();
            self.keep_notifying().await
        };
        let listening = async {
            if is_polled {
                board.set(&self.setup.id, ChannelState::Standby);
                has_duty.cancelled().await;
            }
            self.keep_listening(back_off).await
        };
        tokio::select! { never = notifying => never, never = listening => never }
    }

    /// Takes up the messages of nodes that have gone.
    async fn keep_sweeping(self: &Arc<Channel>) -> Infallible {
        let Some(cluster) = self.gateway.gate.cluster() else {
            return std::future::pending().await;
        };
        let mut departure = cluster.departure();
        loop {
            let has_lost_one = tokio::time::timeout(SWEEP_EVERY, departure).await.is_ok();
            departure = cluster.departure();
            // A reply that could not be sent has a back-off of its own, on the node that tried.
            if self
                .resume_if(if has_lost_one { |_| true } else { |delivery| delivery.node.is_some() })
                .await
                .is_err()
            {
                self.owing.notify_one();
            }
        }
    }

    async fn keep_listening(self: &Arc<Channel>, mut back_off: BackOff) -> Infallible {
        let listen = async || {
            self.resume().await?;
            self.listen().await
        };
        while let Err(error) = listen().await {
            back_off.wait(&self.gateway.board, &self.setup, &error).await;
        }
        self.gateway.board.set(&self.setup.id, ChannelState::Stopped);
        std::future::pending().await
    }

    /// Takes up the messages whose replies could not be sent, ever more seldom while that goes on.
    async fn keep_resending(self: &Arc<Channel>) -> Infallible {
        let mut delay = FIRST_RESEND;
        loop {
            let quiet_since = Instant::now();
            self.owing.notified().await;
            delay = if quiet_since.elapsed() > SLOWEST_RESTART { FIRST_RESEND } else { delay };
            tokio::time::sleep(delay).await;
            delay = SLOWEST_RESEND.min(delay * 2);
            if self.resume().await.is_err() {
                self.owing.notify_one();
            }
        }
    }
}

/// A channel's place on the board, until it is dropped.
struct Posted<'a>(&'a Board, &'a ChannelSetup);

impl<'a> Posted<'a> {
    fn new(board: &'a Board, setup: &'a ChannelSetup) -> Posted<'a> {
        board.set(&setup.id, ChannelState::Connecting);
        Posted(board, setup)
    }
}

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let Posted(board, setup) = self;
        board.set(&setup.id, ChannelState::Stopped);
        board.routes.send_modify(|open| _ = open.remove(&setup.id));
    }
}

impl Retired {
    async fn finish(self, stop: CancellationToken) {
        let parked = async {
            stop.cancelled().await;
            while !self.channel.only_awaits_approval() {
                tokio::time::sleep(WHILE_STOPPING).await;
            }
            // Time for the questions themselves, and for a live channel's last word.
            tokio::time::sleep(WHILE_STOPPING * 10).await;
        };
        tokio::select! {
            () = parked => {}
            _ = self.channel.finish() => {}
            () = self.channel.withdrawn(self.epoch) => {}
        }
    }
}

/// Doubles with each failure that follows hard on the last.
#[derive(Default)]
struct BackOff(Option<(Instant, Duration)>);

impl BackOff {
    async fn wait(&mut self, board: &Board, channel: &ChannelSetup, error: &anyhow::Error) {
        let recent = self.0.filter(|(restarted, _)| restarted.elapsed() < SLOWEST_RESTART);
        let delay = recent.map_or(FIRST_RESTART, |(_, delay)| SLOWEST_RESTART.min(delay * 2));
        let least = match error.downcast_ref() {
            Some(AdapterError::Failed(failure)) => match (failure.retry_after_ms, failure.kind) {
                (Some(asked), _) => SLOWEST_RESEND.min(Duration::from_millis(asked)),
                (None, FailureKind::Unauthorized | FailureKind::Misconfigured)
                    if !failure.retryable =>
                {
                    HOPELESS_RESTART
                }
                (None, _) => Duration::ZERO,
            },
            _ => Duration::ZERO,
        };
        let (wait, words) =
            (delay.max(least), board.note_error(&channel.id, &format!("{error:#}")));
        // Other failures may quote a message.
        let cause = match error.downcast_ref() {
            Some(AdapterError::Failed(failure))
                if !matches!(
                    failure.kind,
                    FailureKind::Unauthorized | FailureKind::Misconfigured
                ) =>
            {
                format!("{}; `triggerfish channel list` says more", failure.kind)
            }
            _ => words,
        };
        board.set(&channel.id, ChannelState::Failed);
        tracing::warn!("channel `{}` failed, and restarts in {wait:?}: {cause}", channel.id);
        tokio::time::sleep(wait).await;
        board.set(&channel.id, ChannelState::Connecting);
        self.0 = Some((Instant::now(), delay));
    }
}
