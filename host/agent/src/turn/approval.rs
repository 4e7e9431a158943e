//! Settling a verdict, by asking a person if it requires approval.

use std::ops::ControlFlow;
use std::sync::Arc;

use triggerfish_abilities::notifications::{Draft, Notifications};
use triggerfish_gate::{ApprovalRequest, Asking, Cleared, Decision, HostWords, Parked, Question};
use triggerfish_policy::{Answer, Priority, UserId, fenced};
use triggerfish_sandbox::Purpose;

use super::Turn;
use crate::{Halt, choices};

impl Turn<'_> {
    pub(super) async fn clear_reply(&self, text: String) -> Result<Cleared<String>, Halt> {
        self.settle(self.guard.to_readers("a reply", text), request_text).await
    }

    /// `request` says what an approver is shown, if the decision is to ask one.
    pub(super) async fn settle<T>(
        &self,
        decision: Decision<T>,
        request: impl FnOnce(Parked<T>) -> ApprovalRequest<T>,
    ) -> Result<Cleared<T>, Halt> {
        let cleared = match decision {
            Decision::Cleared(cleared) => cleared,
            Decision::Refused(refusal) => return Err(refusal.into()),
            // Boxed, so that it takes no room in the turns that ask nothing.
            Decision::Parked(parked) => Box::pin(self.seek_approval(request(parked))).await?,
        };
        // A stored question says that its call has not run, so it goes before the call does.
        self.conversation.store_question(None).await?;
        Ok(cleared)
    }

    async fn seek_approval<T>(&self, mut request: ApprovalRequest<T>) -> Result<Cleared<T>, Halt> {
        let (installation, coverage) = (&self.agent.installation, request.coverage().cloned());
        if coverage.is_some() {
            let standing = installation.current().await?.standing_approvals().await?;
            let standing = Vec::from_iter(standing.into_iter().map(|one| one.covers));
            request = match request.settle_by(&standing) {
                ControlFlow::Break(settled) => return Ok(settled?),
                ControlFlow::Continue(request) => request,
            };
        }

        let (cleared, answer) = self.ask(request).await?;
        if let (Answer::Always, Some(coverage)) = (answer, coverage) {
            let id = installation.current().await?.add_standing_approval(coverage).await?;
            let words =
                format!("Calls like it need no approval from now on. /revoke {id} ends that.");
            let otherwise = HostWords::Fixed("/rules lists what needs no approval.");
            self.conversation.say(Purpose::Notice, words, otherwise).await?;
        }
        Ok(cleared)
    }

    async fn ask<T>(&self, request: ApprovalRequest<T>) -> Result<(Cleared<T>, Answer), Halt> {
        let (conversation, agent) = (self.conversation, self.agent);
        let timeout = agent.installation.config().approval_timeout;
        let mut open = request.open(&agent.approvals, conversation.stored_question(), timeout)?;
        // Until it has been answered, nothing that it is about has happened.
        conversation.store_question(Some(open.stored.clone())).await?;
        let Asking { text, answers } = open.ask();
        let (question, mut _notification) = (open.question.clone(), None);
        let _published = conversation.publish(&question).await?;

        let user = question.terms.user.clone();
        if user.is_some() && conversation.takes_approvals() {
            conversation.send(Purpose::Approval, text, choices(question.id, &answers)).await?;
            conversation.awaiting_answer().await;
        } else {
            conversation.send(Purpose::Notice, text, Vec::new()).await?;
            let words = match user {
                Some(_) => "That cannot be answered on this channel.",
                None => "That waits for the owner.",
            };
            _notification = self.forward(&question, user.unwrap_or_else(UserId::owner)).await;
            conversation.notice(words).await?;
        }
        Ok(open.settle().await?)
    }

    /// The question is on the command line whether or not this reaches anyone.
    async fn forward(&self, question: &Question, user: UserId) -> Option<Withdrawal> {
        let Question { id, subject, terms, .. } = question;
        let brief = || {
            let approve =
                if terms.is_too_long { String::new() } else { format!("/approve {id} or ") };
            format!(
                "Approval is needed for {subject}; `triggerfish approval list` shows it.\n{approve}/deny {id}."
            )
        };
        let words = fenced(&question.in_full(None).unwrap_or_else(brief));
        let message = format!("A turn on {} waits for you.\n\n{words}", self.guard.readers());
        let draft =
            Draft { user, from: None, message, priority: Priority::Normal, label: terms.label };
        let notifications = self.agent.abilities.notifications.clone();
        let queued = notifications.deliver(draft).await;
        let queued = queued.inspect_err(|error| {
            tracing::warn!("nobody was notified of a request for approval: {error:#}")
        });
        Some(Withdrawal(notifications, queued.ok()?))
    }
}

pub(super) fn request_text(parked: Parked<String>) -> ApprovalRequest<String> {
    let text = parked.get().clone();
    parked.request(text)
}

/// Takes a notification back once its question has gone, however that came about.
struct Withdrawal(Arc<Notifications>, String);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        let (notifications, id) = (self.0.clone(), std::mem::take(&mut self.1));
        tokio::spawn(async move { notifications.withdraw(&id).await });
    }
}
