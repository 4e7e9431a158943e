//! Turning a verdict into leave to go on, by asking a person where the verdict says so.

use std::sync::Arc;
use std::time::Duration;

use triggerfish_gate::{ApprovalOutcome, Cleared, Decision, HostWords, Parked, now};
use triggerfish_policy::{Priority, Timestamp, UserId};
use triggerfish_sandbox::Purpose;

use super::Turn;
use crate::approvals::{Answer, Question, StoredQuestion, choices, outcome_of, until};
use crate::channel::Halt;
use crate::sessions::owner;
use crate::standing::Coverage;
use crate::text::fenced;
use crate::wiring::ActiveTool;
use crate::{Draft, Gateway, visible};

/// More than this is read and approved at the terminal. Showing only the start would invite
/// hiding the harm at the end.
const INLINE_BYTES: usize = 6000;

/// What a person is shown of a parked action.
pub(super) enum Shown<'a> {
    /// A call's arguments, in the question itself.
    Call(Option<&'a ActiveTool>, serde_json::Value),
    /// Only on the command line, since putting it in the question would send it.
    Apart(String),
}

impl Turn<'_> {
    pub(super) async fn clear_reply(self, text: String) -> Result<Cleared<String>, Halt> {
        let decision = self.guard.output("a reply", None, &self.guard.readers(), text);
        self.settle(decision, |text| Shown::Apart(text.clone())).await
    }

    pub(super) async fn settle<'t, T>(
        self,
        decision: Decision<T>,
        show: impl FnOnce(&T) -> Shown<'t>,
    ) -> Result<Cleared<T>, Halt> {
        let cleared = match decision {
            Decision::Cleared(cleared) => cleared,
            Decision::Refused(refusal) => return Err(refusal.into()),
            Decision::Parked(parked) => {
                let shown = show(parked.get());
                self.seek_approval(parked, shown).await?
            }
        };
        // A stored question says that its call has not run, so it goes before the call does.
        self.outlet.store_question(None).await?;
        Ok(cleared)
    }

    async fn seek_approval<T>(
        self,
        parked: Parked<T>,
        shown: Shown<'_>,
    ) -> Result<Cleared<T>, Halt> {
        let (content, coverage) = match shown {
            Shown::Call(tool, arguments) => {
                let (taint, content) = (self.guard.live().taint(), arguments.to_string());
                let coverage = tool.map(|tool| Coverage {
                    arguments: (taint.outside_content || !tool.has_destination())
                        .then(|| self.gateway.gate.store().blind(&["arguments", &content])),
                    user: self.outlet.party.user.clone(),
                    tool: tool.profile.name.clone(),
                    digest: tool.profile.digest.clone(),
                    rule_id: parked.rule_id().to_owned(),
                    level: taint.level,
                    outside_content: taint.outside_content,
                    destinations: tool.destinations(&arguments),
                });
                (content, coverage)
            }
            Shown::Apart(content) => (content, None),
        };
        self.gateway.installation.catch_up().await.map_err(Halt::failed)?;
        if let Some(call) = &coverage
            && self.gateway.has_standing_approval(call).await.map_err(Halt::failed)?
        {
            return Ok(parked.settle(ApprovalOutcome::Standing)?);
        }

        let answer = self.ask(&parked, content, &coverage).await?;
        let cleared = parked.settle(outcome_of(answer))?;
        if let (Some(Answer::Always), Some(coverage)) = (answer, coverage) {
            let id = self.gateway.add_standing_approval(coverage).await.map_err(Halt::failed)?;
            let words =
                format!("Calls like it need no approval from now on. /revoke {id} ends that.");
            self.outlet
                .say(
                    Purpose::Notice,
                    words,
                    HostWords::Fixed("/rules lists what needs no approval."),
                )
                .await?;
        }
        Ok(cleared)
    }

    /// None if nobody answered in time.
    async fn ask<T>(
        self,
        parked: &Parked<T>,
        content: String,
        coverage: &Option<Coverage>,
    ) -> Result<Option<Answer>, Halt> {
        let (party, live) = (&self.outlet.party, self.guard.live());
        let covered = serde_json::json!([
            parked.subject(),
            parked.rule_id(),
            live.taint(),
            coverage,
            content
        ]);
        let binding = self.gateway.gate.store().blind(&[&covered.to_string()]);
        let earlier = self.outlet.stored_question().filter(|earlier| earlier.binding == binding);
        let wait = earlier
            .as_ref()
            .map_or(self.gateway.installation.config().approval_timeout, |earlier| {
                until(earlier.expires)
            });
        let expires = from_now(wait);
        if wait.is_zero() {
            return Ok(None);
        }

        let question = Question {
            session: party.slot.id.clone(),
            guard: self.guard.clone(),
            user: None,
            subject: parked.subject().to_owned(),
            grounds: parked.grounds(),
            is_too_long: coverage.is_some()
                && content.len() > INLINE_BYTES
                && !self.outlet.channel.is_terminal(),
            content,
            expires,
            coverage: coverage.clone(),
            reply_to: party.reply_to.clone(),
        };
        let asked = self.gateway.approvals.ask(question.clone(), earlier.map(|earlier| earlier.id));
        let (id, position) = (asked.id, live.with_entries(<[_]>::len));
        // Until it has been answered, nothing that it is about has happened.
        self.outlet.store_question(Some(StoredQuestion { id, expires, position, binding })).await?;

        let inline = in_full(&question, id, Some(wait))
            .and_then(|words| self.outlet.clear("a request for approval", words));
        // Only the owner has another place to read what the question leaves out.
        let is_theirs = party.user == owner() || (inline.is_some() && parked.is_for_its_user());
        if is_theirs {
            asked.open_to(&party.user);
        }
        let user = is_theirs.then(|| party.user.clone());
        let _posting =
            self.gateway.post_question(id, Question { user, ..question.clone() }).await?;
        let always = inline.as_ref().map(|_| Answer::Always.choice(id));
        let approvable = Some(id).filter(|_| !question.is_too_long);
        let words = inline.unwrap_or_else(|| parked.question(approvable, wait));

        let mut _notification = None;
        if is_theirs && self.outlet.channel.setup.access.approvals {
            let choices = approvable.map_or_else(|| vec![Answer::Deny.choice(id)], choices);
            self.outlet
                .send(Purpose::Approval, words, choices.into_iter().chain(always).collect())
                .await?;
            self.outlet.channel.send_done(party).await;
        } else {
            self.outlet.send(Purpose::Notice, words, Vec::new()).await?;
            _notification = self
                .pass_on(&question, id, if is_theirs { party.user.clone() } else { owner() })
                .await;
            let words = if is_theirs {
                "That cannot be answered on this channel."
            } else {
                "That waits for the owner."
            };
            self.outlet.host_words(Purpose::Notice, HostWords::Fixed(words)).await?;
        }
        Ok(asked.answer(expires).await)
    }

    /// The question is on the command line whether or not this reaches anyone.
    async fn pass_on(self, question: &Question, id: u32, user: UserId) -> Option<Withdrawal> {
        let brief = || {
            let approve =
                if question.is_too_long { String::new() } else { format!("/approve {id} or ") };
            format!(
                "Approval is needed for {}; `triggerfish approval list` shows it.\n{approve}/deny {id}.",
                question.subject
            )
        };
        let words = fenced(&in_full(question, id, None).unwrap_or_else(brief));
        let draft = Draft {
            user,
            from: None,
            message: format!(
                "A turn on channel `{}` waits for you.\n\n{words}",
                self.outlet.channel.setup.id
            ),
            priority: Priority::Normal,
            label: self.guard.live().taint(),
        };
        let queued = self.gateway.notify(draft).await;
        let id = queued
            .inspect_err(|error| {
                tracing::warn!("nobody was told of a request for approval: {error:#}")
            })
            .ok()?;
        Some(Withdrawal(self.gateway.clone(), id))
    }
}

/// Takes a notification back once its question has gone, however that came about.
struct Withdrawal(Arc<Gateway>, String);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        let (gateway, id) = (self.0.clone(), std::mem::take(&mut self.1));
        tokio::spawn(async move { gateway.withdraw_notification(&id).await });
    }
}

fn from_now(wait: Duration) -> Timestamp {
    Timestamp(now().0.saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX)))
}

/// The question with a call's real arguments, unless they are too long to read in a chat.
fn in_full(question: &Question, id: u32, wait: Option<Duration>) -> Option<String> {
    let Question { subject, grounds, content, coverage, .. } = question;
    let coverage = coverage.as_ref().filter(|_| !question.is_too_long)?;
    let within =
        wait.map(|wait| format!(", within {} seconds", wait.as_secs())).unwrap_or_default();
    Some(visible(&format!(
        "Approval is needed for {subject}, with {content}\n{grounds}\n\
         /approve {id} or /deny {id}{within}.\n/always {id} approves {coverage}."
    )))
}
