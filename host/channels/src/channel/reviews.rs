//! Reviewing plugins in a chat. The host reads these commands from a person's own message and
//! answers past the conversation, so the model can neither give one nor see its answer.

use anyhow::{Result, ensure};
use triggerfish_agent::{Conversation, Halt};
use triggerfish_gate::{HostWords, Space};
use triggerfish_registry::{Component, Current};
use triggerfish_sandbox::Purpose;

use super::chat::Chat;
use crate::command::ReviewCommand;

impl Chat {
    /// Tells a reviewer, once, of each component that has come to await review.
    pub(super) async fn announce_reviews(&self) -> Result<(), Halt> {
        if !self.party.person.is_admin() {
            return Ok(());
        }
        let (gate, user) = (&self.channel.shared.gate, self.party.person.user().as_str());
        let (announced, current) =
            (gate.table(Space::ReviewNotices), self.channel.shared.installation.current().await?);
        for component in self.awaiting_review(current).await {
            let (id, name) =
                (gate.store().blind(&[user, &component.package.digest]), component.name());
            if announced.get(&id).await?.is_none() {
                let how = match self.may_review(&component) {
                    true => format!("/review {name}"),
                    false => format!("`triggerfish component inspect {name}`"),
                };
                let notice = format!(
                    "`{name}` is UNTRUSTED and awaits review; {how} shows what it asks for."
                );
                self.say(Purpose::Notice, notice, HostWords::Fixed("A component awaits review."))
                    .await?;
                announced.set(&id, Some(&true)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn review(&self, command: ReviewCommand) -> Result<(), Halt> {
        if !self.party.person.may_review_on(&self.channel.setup) {
            let words =
                "Only the owner or an admin can review, on a channel with `reviews = true`.";
            return self.tell(Purpose::Error, HostWords::Fixed(words)).await;
        }
        self.answer_with(self.answer_review(command).await).await
    }

    async fn answer_review(&self, command: ReviewCommand) -> Result<String> {
        let (current, scope) =
            (self.channel.shared.installation.current().await?, self.guard.scope());
        let waiting =
            self.awaiting_review(current).await.into_iter().filter(|one| self.may_review(one));
        let names: Vec<_> = waiting.map(|component| component.name().to_string()).collect();
        let (name, trust) = match command {
            ReviewCommand::List if names.is_empty() => {
                return Ok("No plugin awaits review here.".to_owned());
            }
            ReviewCommand::List => {
                return Ok(format!(
                    "Awaiting review: {}. /review NAME shows one.",
                    names.join(", ")
                ));
            }
            ReviewCommand::Inspect(name) => (name, None),
            ReviewCommand::Mark(name, trust) => (name, Some(trust)),
        };
        ensure!(
            names.contains(&name),
            "no plugin of that name awaits review here; /review lists them"
        );
        let Some(trust) = trust else {
            let review = current.review_for(&name, scope).await?.for_a_chat();
            return Ok(format!("{review}\n/classify {name} LEVEL or /block {name}"));
        };

        let may = |component: &Component| {
            ensure!(
                component.awaits_review() && self.may_review(component),
                "it has changed; /review it again"
            );
            Ok(trust.check_from_chat(scope, component.record.as_ref())?)
        };
        let in_chat = (self.party.person.user(), &self.channel.setup.id);
        current.set_trust_if(&name, trust, Some(in_chat), may).await?;
        Ok(format!("`{name}` is now {trust}."))
    }

    fn may_review(&self, component: &Component) -> bool {
        self.party.person.may_review_on(&self.channel.setup) && component.is_plugin()
    }

    /// Those that this chat may be told of.
    async fn awaiting_review(&self, current: Current<'_>) -> Vec<Component> {
        let scope = self.guard.scope();
        let is_listed = |one: &&Component| {
            scope.is_direct() && one.awaits_review() && scope.may_show(one.label())
        };
        current.components().await.all.iter().filter(is_listed).cloned().collect()
    }
}
