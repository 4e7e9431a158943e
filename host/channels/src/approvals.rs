//! Requests for approval that wait on one node of a cluster, and are answered on another.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use triggerfish_gate::{Approvals, Gate, Question, Space, until};
use triggerfish_policy::{Answer, Approver, Unanswerable};
use triggerfish_store::{MailboxAddress, Store, StoreError, Table, Write};

pub struct ApprovalRelay {
    pub here: Arc<Approvals>,
    store: Store,
    published: Table<Published>,
}

#[derive(Serialize, Deserialize)]
struct Published {
    #[serde(flatten)]
    question: Question,
    address: MailboxAddress,
}

/// The node that asked checks this as it would a local answer.
#[derive(Serialize, Deserialize)]
struct Reply {
    answer: Answer,
    who: Approver,
}

/// Withdraws the question when it is dropped.
struct Publication {
    store: Store,
    withdrawal: Write,
    _listening: AbortOnDropHandle<()>,
}

impl Drop for Publication {
    fn drop(&mut self) {
        self.store.stage(self.withdrawal.clone());
    }
}

impl Published {
    fn id(&self) -> String {
        format!("{}:{}", self.address.node, self.question.id)
    }
}

impl ApprovalRelay {
    pub(crate) fn new(gate: &Gate, here: Arc<Approvals>) -> ApprovalRelay {
        ApprovalRelay { here, store: gate.store().clone(), published: gate.table(Space::Questions) }
    }

    /// Lets other nodes answer `question` until the result is dropped.
    pub async fn publish(&self, question: &Question) -> Result<Box<dyn Send>, StoreError> {
        let Some(cluster) = self.store.cluster() else { return Ok(Box::new(())) };
        let (mailbox, here, id) = (cluster.mailbox()?, self.here.clone(), question.id);
        let published = Published { question: question.clone(), address: mailbox.address() };
        let listening = tokio::spawn(async move {
            if let Some(Reply { answer, who }) = mailbox.receive().await {
                here.answer(id, answer, &who, |_| ()).ok();
            }
        });
        let (store, withdrawal) = (self.store.clone(), self.published.delete(&published.id()));
        let publication =
            Publication { store, withdrawal, _listening: AbortOnDropHandle::new(listening) };
        self.published.set(&published.id(), Some(&published)).await?;
        Ok(Box::new(publication))
    }

    /// The questions that are open on other nodes.
    pub async fn elsewhere(&self) -> Result<Vec<Question>, StoreError> {
        Ok(self.open_elsewhere().await?.into_iter().map(|one| one.question).collect())
    }

    /// Sends `answer` to the node that has the question that is meant.
    pub async fn answer_elsewhere(
        &self,
        is_meant: impl Fn(&Question) -> bool,
        answer: Answer,
        who: &Approver,
    ) -> Result<Result<(), Unanswerable>, StoreError> {
        let mut open = self.open_elsewhere().await?.into_iter();
        let found = open.find(|one| is_meant(&one.question) && who.may_answer(&one.question.terms));
        let Some((found, cluster)) = found.zip(self.store.cluster()) else {
            return Ok(Err(Unanswerable::Absent));
        };
        if let Err(why) = who.check(answer, &found.question.terms) {
            return Ok(Err(why));
        }
        let is_first = cluster.send(&found.address, &Reply { answer, who: who.clone() }).await?;
        self.published.set(&found.id(), None).await?;
        Ok(is_first.then_some(()).ok_or(Unanswerable::Absent))
    }

    async fn open_elsewhere(&self) -> Result<Vec<Published>, StoreError> {
        let Some(cluster) = self.store.cluster() else { return Ok(Vec::new()) };
        let mut open = Vec::new();
        for one in self.published.rows("").await?.into_iter().filter_map(|row| row.value.ok()) {
            let has_expired = until(one.question.expires).is_zero();
            if has_expired || !cluster.has_member(&one.address.node).await? {
                self.store.stage(self.published.delete(&one.id()));
            } else if one.address.node != cluster.id() {
                open.push(one);
            }
        }
        Ok(open)
    }
}
