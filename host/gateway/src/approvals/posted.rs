//! Questions that wait on one node of a cluster, and are answered on another.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use triggerfish_gate::{PostalAddress, StoreError, Write};
use triggerfish_policy::{Label, SessionId, Timestamp, UserId};

use super::{Answer, Answerer, PendingApproval, Question, Unanswerable, until};
use crate::Gateway;
use crate::sessions::owner;

const PREFIX: &str = "question:";

/// A question as the other nodes see it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Posted {
    pub(crate) id: u32,
    pub(crate) session: SessionId,
    /// Who may answer besides the owner.
    user: Option<UserId>,
    label: Label,
    subject: String,
    grounds: String,
    content: String,
    #[serde(default)]
    is_too_long: bool,
    expires: Timestamp,
    always: Option<String>,
    address: PostalAddress,
}

/// The node that asked judges this as it would an answer of its own people's.
#[derive(Serialize, Deserialize)]
struct Reply {
    answer: Answer,
    who: Answerer,
}

/// Takes the question down when it is dropped.
pub(crate) struct Posting {
    gateway: Arc<Gateway>,
    key: String,
    _listening: AbortOnDropHandle<()>,
}

impl Posted {
    fn key(&self) -> String {
        format!("{PREFIX}{}:{}", self.address.node, self.id)
    }
}

impl Gateway {
    /// None where there are no other nodes.
    pub(crate) async fn post_question(
        self: &Arc<Gateway>,
        id: u32,
        question: Question,
    ) -> Result<Option<Posting>, StoreError> {
        let Some(cluster) = self.gate.cluster() else { return Ok(None) };
        let Question {
            session,
            guard,
            user,
            subject,
            grounds,
            content,
            is_too_long,
            expires,
            coverage,
            ..
        } = question;
        let (mailbox, label, always) =
            (cluster.mailbox()?, guard.live().taint(), coverage.map(|covered| covered.to_string()));
        let posted = Posted {
            id,
            session,
            user,
            label,
            subject,
            grounds,
            content,
            is_too_long,
            expires,
            always,
            address: mailbox.address(),
        };

        let gateway = self.clone();
        let listening = tokio::spawn(async move {
            if let Some(Reply { answer, who }) = mailbox.letter().await {
                gateway.approvals.answer(id, answer, &who, |_| ()).ok();
            }
        });
        let posting = Posting {
            gateway: self.clone(),
            key: posted.key(),
            _listening: AbortOnDropHandle::new(listening),
        };
        self.gate.commit(None, vec![self.gate.store().put(posted.key(), &posted)?]).await?;
        Ok(Some(posting))
    }

    pub(super) async fn posted_elsewhere(&self) -> Result<Vec<Posted>, StoreError> {
        let (Some(cluster), mut open) = (self.gate.cluster(), Vec::new()) else {
            return Ok(Vec::new());
        };
        for posted in self.gate.store().all::<Posted>(PREFIX).await? {
            if until(posted.expires).is_zero() || !cluster.has_member(&posted.address.node).await? {
                self.gate.stage(Write::delete(posted.key()));
            } else if posted.address.node != cluster.id() {
                open.push(posted);
            }
        }
        Ok(open)
    }

    pub(crate) async fn answer_elsewhere(
        &self,
        is_meant: impl Fn(&Posted) -> bool,
        answer: Answer,
        who @ Answerer { user, level, .. }: &Answerer,
    ) -> Result<Result<(), Unanswerable>, StoreError> {
        let is_theirs = |posted: &Posted| {
            (*user == owner() || posted.user.as_ref() == Some(user))
                && posted.label.level.flows_to(*level)
        };
        let found = self
            .posted_elsewhere()
            .await?
            .into_iter()
            .find(|posted| is_meant(posted) && is_theirs(posted));
        match found.zip(self.gate.cluster()) {
            None => Ok(Err(Unanswerable::Absent)),
            Some((posted, cluster)) => {
                if let Err(why) = who.check(answer, posted.always.is_some(), posted.is_too_long) {
                    return Ok(Err(why));
                }
                let is_first =
                    cluster.post(&posted.address, &Reply { answer, who: who.clone() }).await?;
                self.gate.commit(None, vec![Write::delete(posted.key())]).await?;
                Ok(is_first.then_some(()).ok_or(Unanswerable::Absent))
            }
        }
    }

    pub(super) async fn show_posted(
        &self,
        Posted { id, session, label, subject, grounds, content, expires, always, .. }: Posted,
    ) -> Result<PendingApproval> {
        let shown = self.for_the_terminal("a request for approval", label, content.clone()).await?;
        let (always, expires) = (
            always.filter(|_| shown == Some(content)),
            jiff::Timestamp::from_millisecond(expires.0)?,
        );
        Ok(PendingApproval { id, session, subject, grounds, content: shown, expires, always })
    }
}

impl Drop for Posting {
    fn drop(&mut self) {
        self.gateway.gate.stage(Write::delete(std::mem::take(&mut self.key)));
    }
}
