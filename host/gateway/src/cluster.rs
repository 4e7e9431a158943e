//! What a gateway does as one node of a cluster.

mod mirror;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};
use triggerfish_gate::{Cluster, Joining, Lease, Member, Stored};
use triggerfish_sandbox::Configured;

use crate::config::count;
use crate::notifications::Book;
use crate::schedules::Jobs;
use crate::{Gateway, Installation};
pub(crate) use mirror::Mirror;

const DEFAULT_LEASE_SECONDS: u32 = 15;
const RETRY: Duration = Duration::from_secs(1);

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterConfig {
    name: Option<String>,
    #[serde(default, deserialize_with = "lease")]
    lease_seconds: Option<u32>,
}

fn lease<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    match count(&Deserialize::deserialize(deserializer)?) {
        Ok(seconds @ 2..=3600) => Ok(seconds.try_into().ok()),
        _ => Err(serde::de::Error::custom("write a number of seconds from 2 to 3600")),
    }
}

#[derive(Serialize)]
pub struct NodeListing {
    pub id: String,
    pub name: String,
    pub is_this: bool,
    /// What it alone does.
    pub leases: Vec<String>,
}

impl Installation {
    /// None unless the config has a `[cluster]`.
    pub(crate) async fn joining(&self, storage: &Arc<Configured>) -> Result<Option<Joining>> {
        let config = self.config();
        let Some(ClusterConfig { name, lease_seconds }) = &config.cluster else { return Ok(None) };
        let manifest = &storage.package.manifest;
        ensure!(
            manifest.clusters,
            "`{}` cannot be shared by several gateways; name a storage that can, or remove \
             [cluster]",
            manifest.name
        );
        ensure!(
            self.vault.get().is_some_and(|vault| !vault.is_in_keychain()),
            "every node of a cluster needs the same key, outside the keychain; give it in \
             TRIGGERFISH_KEY or TRIGGERFISH_KEY_FILE (`openssl rand -hex 32` makes one)"
        );
        let host = || {
            std::fs::read_to_string("/proc/sys/kernel/hostname")
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let member = Member {
            name: name.clone().unwrap_or_else(host),
            lease_seconds: lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS),
        };
        Ok(Some(Joining { member, lookout: self.start_storage(storage).await?.backend }))
    }

    /// For what needs the store to stand still.
    pub(crate) fn ensure_no_cluster(&self) -> Result<()> {
        ensure!(
            self.config().cluster.is_none(),
            "other nodes could write meanwhile; use the database's own backup, or stop every node \
             and remove [cluster] first"
        );
        Ok(())
    }
}

impl Gateway {
    pub async fn nodes(&self) -> Result<Vec<NodeListing>> {
        let cluster = self
            .gate
            .cluster()
            .context("this gateway is in no cluster; the config has no [cluster]")?;
        let mut leases = cluster.leases().await?;
        leases.retain(|(name, _)| {
            name.starts_with("channel:") || ["schedule", "pruning"].contains(&name.as_str())
        });
        let listing = |(id, member): (String, Member)| NodeListing {
            leases: leases
                .iter()
                .filter(|(_, node)| *node == id)
                .map(|(name, _)| name.clone())
                .collect(),
            is_this: id == cluster.id(),
            name: member.name,
            id,
        };
        Ok(cluster.members().await?.into_iter().map(listing).collect())
    }

    /// Waits until this node is the one to do `name`, for as long as the result is kept.
    pub(crate) async fn take_duty(&self, name: &str) -> Option<Lease> {
        let (cluster, mut wait) = (self.gate.cluster()?, RETRY / 50);
        loop {
            let departure = cluster.departure();
            if let Ok(Some(lease)) = cluster.lease_if_free(name).await {
                return Some(lease);
            }
            // A duty changes hands seldom but when its node goes.
            wait = tokio::time::timeout(wait, departure)
                .await
                .map_or((RETRY * 2).min(wait * 2), |()| RETRY / 50);
        }
    }

    /// Acts on what other nodes change, until the future is dropped.
    pub async fn keep_up_with_the_cluster(self: Arc<Gateway>) {
        let Some(cluster) = self.gate.cluster() else { return };
        let home = async || {
            while let Err(error) = self.installation.catch_up().await {
                tracing::warn!("could not take over what another node has changed: {error:#}");
                tokio::time::sleep(RETRY * 5).await;
            }
        };
        tokio::join!(
            follow(cluster, mirror::TOPIC, home),
            follow(cluster, Jobs::TOPIC, async || self.schedules.changed.notify_one()),
            follow(cluster, Book::TOPIC, async || self.notifications.news.send_replace(())),
        );
    }
}

async fn follow<F: Future<Output = ()>>(cluster: &Cluster, topic: &str, act: impl Fn() -> F) {
    loop {
        let restamped = cluster.restamped(topic);
        act().await;
        restamped.await;
    }
}
