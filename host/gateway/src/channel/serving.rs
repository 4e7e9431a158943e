//! Keeping the remote channels running, as the config and the components change under them.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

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

    /// Runs the schedule and every channel but the terminal, until the future is dropped.
    pub async fn serve(self: &Arc<Gateway>) -> Result<impl Future<Output = ()>> {
        let serving = self
            .serving
            .try_lock()
            .ok()
            .context("`triggerfish serve` is already running for this home")?;
        let mut front = Front::default();
        front.follow(self, &self.installation.wiring()).await?;
        Ok(async move {
            let gateway = self.clone();
            let _schedule =
                AbortOnDropHandle::new(tokio::spawn(async move { gateway.keep_schedule().await }));
            let (_serving, mut changes) = (serving, self.installation.wiring.subscribe());
            let (mut listening, mut finishing, mut ids) =
                (JoinSet::new(), JoinSet::new(), HashSet::new());
            loop {
                let wiring = changes.borrow_and_update().clone();
                if let Err(error) = front.follow(self, &wiring).await {
                    tracing::error!("{error:#}");
                }
                for setup in wiring.remote_channels().filter(|setup| ids.insert(setup.id.clone())) {
                    let (id, run) =
                        (setup.id.clone(), self.clone().run_channel(setup.clone(), wiring.epoch));
                    listening.spawn(async { (id, run.await) });
                }
                drop(wiring);
                tokio::select! {
                    _ = changes.changed() => {}
                    Some(_) = finishing.join_next() => {}
                    Some(Ok((id, retired))) = listening.join_next() => {
                        if self.installation.wiring().channel(id.as_str()).is_none() {
                            tracing::warn!("channel `{id}` is stopped until it is configured and its component classified");
                        }
                        ids.remove(&id);
                        retired.map(|retired| finishing.spawn(retired.finish()));
                    }
                }
            }
        })
    }

    /// Listens until `setup` is no longer the channel's.
    async fn run_channel(
        self: Arc<Gateway>,
        setup: Arc<ChannelSetup>,
        epoch: u64,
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
                never = channel.keep_listening(back_off) => never,
                never = channel.keep_notifying() => never,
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
                    || changes.changed().await.is_err()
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
    async fn finish(self) {
        tokio::select! {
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
        let (wait, error) =
            (delay.max(least), board.note_error(&channel.id, &format!("{error:#}")));
        board.set(&channel.id, ChannelState::Failed);
        tracing::warn!("channel `{}` failed, and restarts in {wait:?}: {error}", channel.id);
        tokio::time::sleep(wait).await;
        board.set(&channel.id, ChannelState::Connecting);
        self.0 = Some((Instant::now(), delay));
    }
}
