//! One word from one node to something that waits on another. A letter is sealed to an address that
//! is never used again, so storage cannot replay it.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Cluster, MEMBERS, Records, commit_if};
use crate::{StoreError, Write, lock, random_id};

const PREFIX: &str = "cluster:mail:";

/// By key, each with its sealed letter once that has come.
pub(super) type Mailboxes = Mutex<HashMap<String, watch::Sender<Option<String>>>>;

/// Where a [`Mailbox`] is.
#[derive(Clone, Serialize, Deserialize)]
pub struct PostalAddress {
    /// The id of its node.
    pub node: String,
    number: String,
}

/// Takes letters until it is dropped.
pub struct Mailbox {
    cluster: Cluster,
    address: PostalAddress,
    letters: watch::Receiver<Option<String>>,
}

impl PostalAddress {
    fn key(&self) -> String {
        format!("{PREFIX}{}:{}", self.node, self.number)
    }
}

impl Cluster {
    /// A new one, on this node.
    pub fn mailbox(&self) -> Result<Mailbox, StoreError> {
        let address = PostalAddress { node: self.id().to_owned(), number: random_id::<12>()? };
        let (slot, letters) = watch::channel(None);
        lock(&self.0.mailboxes).insert(address.key(), slot);
        Ok(Mailbox { cluster: self.clone(), address, letters })
    }

    /// It arrives at that node's next look, if the mailbox is still there. False if another letter is
    /// on its way there already.
    pub async fn post(
        &self,
        to: &PostalAddress,
        letter: &impl Serialize,
    ) -> Result<bool, StoreError> {
        let expected = vec![self.0.membership.clone(), Write::absent(to.key())];
        commit_if(&self.0.store, expected, vec![self.0.store.put(to.key(), letter)?]).await
    }

    /// Delivers this node's letters, and drops those to nodes that have gone.
    pub(super) async fn collect_mail(&self, records: &Records) -> Result<(), StoreError> {
        let mut read = Vec::new();
        for (key, sealed) in records {
            let Some((node, _)) = key.strip_prefix(PREFIX).and_then(|rest| rest.split_once(':'))
            else {
                continue;
            };
            if let Some(slot) = lock(&self.0.mailboxes).get(key) {
                slot.send_replace(Some(sealed.clone()));
            }
            if node == self.id() || !records.contains_key(&format!("{MEMBERS}{node}")) {
                read.push(Write::delete(key.clone()));
            }
        }
        if read.is_empty() {
            Ok(())
        } else {
            self.0.lookout.backend().commit(Vec::new(), read).await
        }
    }
}

impl Mailbox {
    /// For others to post to.
    pub fn address(&self) -> PostalAddress {
        self.address.clone()
    }

    /// The first letter. None if it is damaged, or the mailbox is dropped first.
    pub fn letter<T: DeserializeOwned>(&self) -> impl Future<Output = Option<T>> + use<T> {
        let (mut letters, key, store) =
            (self.letters.clone(), self.address.key(), self.cluster.0.store.clone());
        async move { store.open(&key, letters.wait_for(Option::is_some).await.ok()?.as_ref()?).ok() }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        lock(&self.cluster.0.mailboxes).remove(&self.address.key());
    }
}
