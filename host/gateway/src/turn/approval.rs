//! Turning a verdict into leave to go on, by asking the owner where the verdict says so.

use triggerfish_gate::{Cleared, Decision, Parked};
use triggerfish_sandbox::Purpose;

use super::Turn;
use crate::approvals::{Question, choices};
use crate::channel::Halt;
use crate::visible;

/// More than this is read in `triggerfish approval list`. Showing only the start would invite
/// hiding the harm at the end.
const INLINE_BYTES: usize = 1500;

/// What the owner is shown of a parked action.
pub(super) enum Shown {
    /// In the question itself.
    Inline(String),
    /// Only on the command line, since putting it in the question would send it.
    Apart(String),
}

impl Turn<'_> {
    pub(super) async fn clear_reply(self, text: String) -> Result<Cleared<String>, Halt> {
        let decision = self.guard.output("a reply", None, &self.guard.readers(), text);
        self.settle(decision, |text| Shown::Apart(text.clone())).await
    }

    pub(super) async fn settle<T>(
        self,
        decision: Decision<T>,
        show: impl FnOnce(&T) -> Shown,
    ) -> Result<Cleared<T>, Halt> {
        match decision {
            Decision::Cleared(cleared) => Ok(cleared),
            Decision::Refused(refusal) => Err(refusal.into()),
            Decision::Parked(parked) => {
                let shown = show(parked.get());
                self.ask_owner(parked, shown).await
            }
        }
    }

    async fn ask_owner<T>(self, parked: Parked<T>, shown: Shown) -> Result<Cleared<T>, Halt> {
        let wait = self.gateway.installation.config().approval_timeout;
        let (subject, grounds) = (parked.subject().to_owned(), parked.grounds());
        let (Shown::Inline(content) | Shown::Apart(content)) = &shown;
        let asked = self.gateway.approvals.ask(Question {
            session: self.outlet.party.slot.id.clone(),
            guard: self.guard.clone(),
            user: parked.is_for_its_user().then(|| self.outlet.party.user.clone()),
            subject: subject.clone(),
            grounds: grounds.clone(),
            content: content.clone(),
        });

        let (id, seconds) = (asked.id, wait.as_secs());
        let inline = match shown {
            Shown::Inline(content) if content.len() <= INLINE_BYTES => self.outlet.clear(
                "a request for approval",
                format!(
                    "Approval is needed for {subject}, with {}\n{grounds}\n/approve {id} or /deny {id}, within {seconds} seconds.",
                    visible(&content)
                ),
            ),
            _ => None,
        };
        let question = inline.unwrap_or_else(|| parked.question(id, wait));
        if self.outlet.channel.open_question(&self.outlet.party).is_some() {
            self.outlet.send(Purpose::Approval, question, choices(id)).await?;
        } else {
            self.outlet.send(Purpose::Notice, question, Vec::new()).await?;
        }
        Ok(parked.settle(asked.outcome(wait).await)?)
    }
}
