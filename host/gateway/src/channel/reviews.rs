//! Reviewing plugins in a chat. The host reads these commands from a person's own message and
//! answers past the conversation, so the model can neither give one nor see its answer.

use anyhow::{Result, ensure};
use triggerfish_gate::HostWords;
use triggerfish_policy::Audience;
use triggerfish_sandbox::{Kind, Purpose};

use super::{Halt, Outlet};
use crate::Standing;
use crate::registry::Component;

#[derive(Debug, PartialEq)]
pub(super) enum ReviewCommand {
    List,
    Inspect(String),
    Mark(String, Standing),
}

impl Outlet {
    /// Tells a reviewer, once, of each component that has come to await review.
    pub(crate) async fn announce_reviews(&self) -> Result<(), Halt> {
        let gate = &self.channel.gateway.gate;
        for component in self.awaiting_review().await {
            let key = format!(
                "notifications:review:{}",
                gate.store().blind(&[self.party.user.as_str(), &component.package.digest])
            );
            if gate.store().get::<bool>(&key).await?.is_none() {
                let name = component.name();
                let how = if self.may_review(&component) {
                    format!("/review {name}")
                } else {
                    format!("`triggerfish component inspect {name}`")
                };
                let notice = format!(
                    "`{name}` is UNTRUSTED and awaits review; {how} shows what it asks for."
                );
                self.say(Purpose::Notice, notice, HostWords::Fixed("A component awaits review."))
                    .await?;
                gate.commit(None, vec![gate.store().put(key, &true)?]).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn review(&self, command: ReviewCommand) -> Result<(), Halt> {
        if !self.party.admin || !self.channel.setup.access.reviews {
            let words =
                "Only the owner or an admin can review, on a channel with `reviews = true`.";
            return self.host_words(Purpose::Error, HostWords::Fixed(words)).await;
        }
        self.answer_with(self.answer_review(command).await).await
    }

    async fn answer_review(&self, command: ReviewCommand) -> Result<String> {
        let gateway = &self.channel.gateway;
        let waiting =
            self.awaiting_review().await.into_iter().filter(|component| self.may_review(component));
        let names: Vec<_> = waiting.map(|component| component.name().to_string()).collect();
        let (name, standing) = match command {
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
            ReviewCommand::Mark(name, standing) => (name, Some(standing)),
        };
        ensure!(
            names.contains(&name),
            "no plugin of that name awaits review here; /review lists them"
        );
        let Some(standing) = standing else {
            let level = self.guard.scope().recipient();
            let review = gateway.installation.review_for(&name, level).await?.for_a_chat();
            return Ok(format!("{review}\n/classify {name} LEVEL or /block {name}"));
        };

        let by = format!(", as `{}` on channel `{}`,", self.party.user, self.channel.setup.id);
        let may = |component: &Component| self.may_mark(component, standing);
        gateway
            .installation
            .set_standing_if(Some(&gateway.gate), &name, standing, &by, may)
            .await?;
        Ok(format!("`{name}` is now {standing}."))
    }

    /// An adapter could lie about who is speaking, so nothing here lowers or passes a level.
    fn may_mark(&self, component: &Component, standing: Standing) -> Result<()> {
        ensure!(
            component.awaits_review() && self.may_review(component),
            "it has changed; /review it again"
        );
        let (Standing::Classified(level), limit) = (standing, self.guard.scope().recipient())
        else {
            return Ok(());
        };
        ensure!(level <= limit, "this chat can classify only up to {limit}; use the command line");
        if let Some(Standing::Classified(before)) =
            component.trust.as_ref().map(|trust| trust.standing)
        {
            ensure!(
                level >= before,
                "its last version was {before}; lower it from the command line"
            );
        }
        Ok(())
    }

    fn may_review(&self, component: &Component) -> bool {
        self.channel.setup.access.reviews && component.package.manifest.kind == Kind::Plugin
    }

    /// Those that this reviewer may be told of.
    async fn awaiting_review(&self) -> Vec<Component> {
        if !self.party.admin || self.party.slot.key.audience == Audience::Group {
            return Vec::new();
        }
        let registry = self.channel.gateway.installation.registry.lock().await;
        let is_visible = |component: &&Component| {
            component.label().level.flows_to(self.guard.scope().recipient())
        };
        registry
            .components
            .iter()
            .filter(|component| component.awaits_review())
            .filter(is_visible)
            .cloned()
            .collect()
    }
}
