//! Several gateways on one store.
//!
//! A node is a member while its record is there, and every commit of its depends on that record.
//! So evicting a node fences it off from all that it held, in one transaction. A node is evicted
//! when its beat has stood still for a lease's worth of another's looks: no clocks are compared.

mod lease;
mod mail;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::ledger::Ledger;
use crate::{Backend, Store, StoreError, Write, random_id};
pub use lease::Lease;
pub use mail::{Mailbox, PostalAddress};

/// All that a node looks at, so that one scan finds it.
const PREFIX: &str = "cluster:";
pub(crate) const MEMBERS: &str = "cluster:node:";
const BEATS: &str = "cluster:beat:";
const STAMPS: &str = "cluster:stamp:";

const LOOK_EVERY: Duration = Duration::from_millis(250);
const BEATS_A_LEASE: u32 = 5;

/// Sealed values, by key.
type Records = BTreeMap<String, String>;

/// What a gateway needs to join a cluster.
pub struct Joining {
    /// How it describes itself.
    pub member: Member,
    /// A second way to the same storage, so that no amount of work holds up a beat.
    pub lookout: Arc<dyn Backend>,
}

/// A node, as the others see it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    /// For people.
    pub name: String,
    /// How long it may be silent.
    pub lease_seconds: u32,
}

/// This process's place in a cluster.
#[derive(Clone)]
pub struct Cluster(Arc<Node>);

struct Node {
    id: String,
    membership: Write,
    store: Arc<Store>,
    lookout: Store,
    ledger: Ledger,
    /// As of the last look.
    view: watch::Sender<Records>,
    mailboxes: mail::Mailboxes,
    evicted: CancellationToken,
    left: CancellationToken,
}

impl Cluster {
    /// `start_ledger` is given the record that its commits must depend on.
    pub(crate) async fn join(
        store: Arc<Store>,
        Joining { member, lookout }: Joining,
        start_ledger: impl FnOnce(Write) -> Ledger,
    ) -> Result<Cluster, StoreError> {
        let (id, lookout) = (random_id::<6>()?, store.on(lookout));
        let membership = store.put(format!("{MEMBERS}{id}"), &member)?;
        lookout
            .backend()
            .commit(vec![Write::absent(membership.key.clone())], vec![membership.clone()])
            .await?;

        let (view, ledger) =
            (watch::Sender::new(look(&lookout).await?), start_ledger(membership.clone()));
        let (mailboxes, evicted, left) = Default::default();
        let cluster = Cluster(Arc::new(Node {
            id,
            membership,
            store,
            lookout,
            ledger,
            view,
            mailboxes,
            evicted,
            left,
        }));
        let watching = cluster.clone().keep_watch(looks_in(&member) / BEATS_A_LEASE);
        tokio::spawn(cluster.0.left.clone().run_until_cancelled_owned(watching));
        Ok(cluster)
    }

    /// For a gateway that is no member: fails if any node is alive, and evicts those that are not.
    pub(crate) async fn ensure_none(store: &Store) -> Result<(), StoreError> {
        let mut silences = Silences::default();
        loop {
            let records = look(store).await?;
            if members_in(&records).next().is_none() {
                return Ok(());
            }
            if silences
                .0
                .iter()
                .any(|(id, (beat, _))| beat.as_ref() != records.get(&format!("{BEATS}{id}")))
            {
                return Err(StoreError::Clustered);
            }
            silences.evict_the_silent(store, &records, None).await?;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Random, and new at each start.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// How many nodes the last look found.
    pub fn size(&self) -> usize {
        members_in(&self.0.view.borrow()).count()
    }

    /// The nodes, by id.
    pub async fn members(&self) -> Result<Vec<(String, Member)>, StoreError> {
        let (store, records) = (&self.0.store, look(&self.0.store).await?);
        members_in(&records)
            .map(|(id, key, sealed)| Ok((id.to_owned(), store.open(key, sealed)?)))
            .collect()
    }

    /// Asks storage, since a look could have missed a node that has just joined.
    pub async fn has_member(&self, id: &str) -> Result<bool, StoreError> {
        let key = format!("{MEMBERS}{id}");
        let was_seen = self.0.view.borrow().contains_key(&key);
        Ok(was_seen || self.0.store.backend().get(&key).await?.is_some())
    }

    /// Returns when a node that is a member now has gone.
    pub fn departure(&self) -> impl Future<Output = ()> + use<> {
        let mut view = self.0.view.subscribe();
        let mut known: Vec<String> =
            members_in(&view.borrow()).map(|(_, key, _)| key.to_owned()).collect();
        async move {
            let has_lost_one = |records: &Records| {
                let earlier = std::mem::replace(
                    &mut known,
                    members_in(records).map(|(_, key, _)| key.to_owned()).collect(),
                );
                earlier.iter().any(|key| !records.contains_key(key))
            };
            view.wait_for(has_lost_one).await.ok();
        }
    }

    /// What `topic` was last stamped with. Equal stamps mean that it has not changed.
    pub async fn stamp(&self, topic: &str) -> Result<Option<String>, StoreError> {
        self.0.store.backend().get(&format!("{STAMPS}{topic}")).await
    }

    /// The write that tells every node that `topic` has changed. No two seals are alike.
    pub fn new_stamp(&self, topic: &str) -> Result<Write, StoreError> {
        self.0.store.put(format!("{STAMPS}{topic}"), &())
    }

    /// Returns when a look finds that `topic` has been stamped since this was called.
    pub fn restamped(&self, topic: &str) -> impl Future<Output = ()> + use<> {
        let (mut view, key) = (self.0.view.subscribe(), format!("{STAMPS}{topic}"));
        let stamp = view.borrow().get(&key).cloned();
        async move {
            view.wait_for(|records| records.get(&key) != stamp.as_ref()).await.ok();
        }
    }

    /// Cancelled once the others have gone on without this node. It can commit nothing after that.
    pub fn evicted(&self) -> &CancellationToken {
        &self.0.evicted
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// Hands all that this node holds to the others.
    pub(crate) async fn leave(&self) -> Result<(), StoreError> {
        self.0.left.cancel();
        remove(&self.0.lookout, self.id(), Vec::new()).await?;
        self.0.lookout.backend().close().await
    }

    async fn keep_watch(self, looks_a_beat: u32) {
        let mut silences = Silences::default();
        for number in (0..looks_a_beat.max(1)).cycle() {
            match self.take_a_look(number == 0, &mut silences).await {
                Ok(()) => {}
                Err(StoreError::Evicted) => return self.0.evicted.cancel(),
                Err(error) => {
                    // The others could not beat either.
                    silences = Silences::default();
                    tracing::debug!(%error, "could not look at the cluster");
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn take_a_look(&self, beats: bool, silences: &mut Silences) -> Result<(), StoreError> {
        let Node { id, membership, lookout, view, .. } = &*self.0;
        if beats {
            let beat = lookout.put(format!("{BEATS}{id}"), &())?;
            commit_if(lookout, vec![membership.clone()], vec![beat]).await?;
        }
        let records = look(lookout).await?;
        if records.get(&membership.key) != membership.value.as_ref() {
            return Err(StoreError::Evicted);
        }
        view.send_replace(records.clone());
        self.collect_mail(&records).await?;
        silences.evict_the_silent(lookout, &records, Some(membership)).await
    }
}

/// Each other node's last beat, and for how many looks it has stood.
#[derive(Default)]
struct Silences(BTreeMap<String, (Option<String>, u32)>);

impl Silences {
    async fn evict_the_silent(
        &mut self,
        store: &Store,
        records: &Records,
        own: Option<&Write>,
    ) -> Result<(), StoreError> {
        let earlier = std::mem::take(&mut self.0);
        for (id, key, sealed) in
            members_in(records).filter(|(_, key, _)| own.is_none_or(|own| own.key != *key))
        {
            let beat_key = format!("{BEATS}{id}");
            let beat = records.get(&beat_key).cloned();
            let looks =
                earlier.get(id).filter(|(last, _)| *last == beat).map_or(0, |(_, looks)| looks + 1);
            let member = store.open::<Member>(key, sealed);
            if looks < member.as_ref().map_or(0, looks_in) {
                self.0.insert(id.to_owned(), (beat, looks));
                continue;
            }
            tracing::warn!("node {id} has been silent for its whole lease, and is evicted");
            remove(
                store,
                id,
                own.cloned().into_iter().chain([Write { key: beat_key, value: beat }]).collect(),
            )
            .await?;
        }
        Ok(())
    }
}

async fn remove(store: &Store, id: &str, expected: Vec<Write>) -> Result<(), StoreError> {
    let records = [MEMBERS, BEATS].map(|prefix| Write::delete(format!("{prefix}{id}")));
    if commit_if(store, expected, records.into()).await? {
        lease::clear(store, id).await?;
    }
    Ok(())
}

/// False if something was not as expected.
async fn commit_if(
    store: &Store,
    expected: Vec<Write>,
    writes: Vec<Write>,
) -> Result<bool, StoreError> {
    match store.backend().commit(expected, writes).await {
        Err(StoreError::Contended) => Ok(false),
        committed => committed.map(|()| true),
    }
}

fn looks_in(member: &Member) -> u32 {
    Duration::from_secs(member.lease_seconds.into()).div_duration_f32(LOOK_EVERY) as u32
}

async fn look(store: &Store) -> Result<Records, StoreError> {
    let (mut scan, mut records) = (store.scan(PREFIX, None), Records::new());
    while let Some((key, sealed)) = scan.next().await? {
        records.insert(key, sealed);
    }
    Ok(records)
}

/// The id, key and sealed record of each.
fn members_in(records: &Records) -> impl Iterator<Item = (&str, &str, &str)> {
    records.iter().filter_map(|(key, sealed)| {
        Some((key.strip_prefix(MEMBERS)?, key.as_str(), sealed.as_str()))
    })
}
