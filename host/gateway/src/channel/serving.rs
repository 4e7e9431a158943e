//! Keeping the remote channels running, as the config and the components change under them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::DropGuard;

use super::Channel;
use crate::Gateway;
use crate::wiring::ChannelSetup;

const FIRST_RESTART: Duration = Duration::from_millis(250);
const SLOWEST_RESTART: Duration = Duration::from_secs(60);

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

    /// Runs every channel but the terminal, until the future is dropped.
    pub fn serve(self: &Arc<Gateway>) -> Result<impl Future<Output = ()>> {
        let serving = self
            .serving
            .try_lock()
            .ok()
            .context("`triggerfish serve` is already running for this home")?;
        Ok(async {
            let (_serving, mut changes) = (serving, self.installation.wiring.subscribe());
            let (mut listening, mut finishing, mut ids) =
                (JoinSet::new(), JoinSet::new(), HashSet::new());
            loop {
                let wiring = changes.borrow_and_update().clone();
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
        let secrets = self.installation.adapter_secrets(&setup.configured).await;
        let listening = async {
            let channel = loop {
                match Channel::open(&self, setup.clone(), None).await {
                    Ok(channel) => break channel,
                    Err(error) => back_off.wait(&setup, &error).await,
                }
            };
            opened = Some((channel.clone(), channel.close_on_drop()));
            while let Err(error) = async {
                channel.resume().await?;
                channel.listen().await
            }
            .await
            {
                back_off.wait(&setup, &error).await;
            }
            std::future::pending().await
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
        let epoch = tokio::select! { epoch = replaced => epoch, never = listening => never };

        let (channel, closing) = opened?;
        if channel.withdrawn(epoch).now_or_never().is_none() {
            return Some(Retired { channel, epoch, _closing: closing });
        }
        // Its successor can take its messages up only once it has let go of them.
        drop(closing);
        channel.finish().await;
        None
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
    async fn wait(&mut self, channel: &ChannelSetup, error: &anyhow::Error) {
        let recent = self.0.filter(|(restarted, _)| restarted.elapsed() < SLOWEST_RESTART);
        let delay = recent.map_or(FIRST_RESTART, |(_, delay)| SLOWEST_RESTART.min(delay * 2));
        let error = crate::visible(&crate::text::shortened(&format!("{error:#}"), 400));
        tracing::warn!("channel `{}` failed, and restarts in {delay:?}: {error}", channel.id);
        tokio::time::sleep(delay).await;
        self.0 = Some((Instant::now(), delay));
    }
}
