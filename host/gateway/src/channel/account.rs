//! The commands by which someone sees to their own affairs: who they are, their connections, their
//! notifications and their standing approvals. The model can neither give one nor see its answer.

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::oneshot;
use triggerfish_gate::HostWords;
use triggerfish_policy::{Audience, Role};
use triggerfish_sandbox::Purpose;

use super::{Channel, Delivery, Halt, Outlet};
use crate::notes::Note;
use crate::pairing::Attempt;
use crate::sign_ins::SIGN_IN_LASTS;
use crate::{Connection, visible};

#[derive(Debug, PartialEq)]
pub(super) enum AccountCommand {
    /// With no text, lists them.
    Remember(Option<String>),
    Forget(usize),
    Share(usize),
    Rules,
    Revoke(u32),
    Notifications,
    Connect(Option<String>),
    /// `/connect` with more than a service's name.
    PastedToken,
    Disconnect(String),
}

const UNSHOWN: HostWords<'static> = HostWords::Fixed("That may not be shown here.");

impl Channel {
    /// What to tell the sender of `/pair`, unless no code is open.
    pub(super) async fn pair(
        &self,
        delivery: &Delivery,
        attempt: Attempt,
    ) -> Option<(Purpose, &'static str)> {
        let id = &self.setup.id;
        let user = match attempt {
            Attempt::Right(user) => user,
            Attempt::Wrong => {
                return Some((
                    Purpose::Error,
                    "That did not pair. Send the code as it was shown, in a direct chat.",
                ));
            }
            Attempt::Spent => {
                return Some((
                    Purpose::Error,
                    "That code is spent. Make another, and send it within five minutes in a \
                     direct chat.",
                ));
            }
            Attempt::Unexpected => return None,
        };
        Some(match self.gateway.link_user(user.as_str(), id.as_str(), &delivery.sender).await {
            Ok(()) => (Purpose::Answer, "Paired. /help lists the commands."),
            Err(error) => {
                tracing::warn!("could not pair on channel `{id}`: {error:#}");
                (
                    Purpose::Error,
                    "The code was right, but this account may be paired already. The gateway's \
                     log has the cause.",
                )
            }
        })
    }
}

impl Outlet {
    pub(super) async fn account(&self, command: AccountCommand) -> Result<(), Halt> {
        let refusal = match command {
            AccountCommand::PastedToken => {
                "Never send a token in a chat: it was not used or kept, but revoke it. Send \
                 /connect and the service's name alone."
            }
            _ if self.party.role == Role::Stranger => {
                "That is only for the owner and for people the owner has added."
            }
            AccountCommand::Remember(None) => {
                return self.answer_with(self.list_notes().await).await;
            }
            AccountCommand::Remember(Some(text)) => {
                return self.answer_with(self.remember(&text).await).await;
            }
            AccountCommand::Share(number) => {
                let readers = self.guard.scope().recipient();
                let shared = self.channel.gateway.share(&self.party, number, readers).await;
                return self.answer_with(shared.map(|()| "Shared.".to_owned())).await;
            }
            AccountCommand::Forget(number) => {
                let dropped = self
                    .channel
                    .gateway
                    .forget(&self.party, number, self.guard.scope().recipient())
                    .await;
                return self.answer_with(dropped.map(|()| "Forgotten.".to_owned())).await;
            }
            _ if self.party.slot.key.audience == Audience::Group => "Send that in a direct chat.",
            AccountCommand::Notifications => return self.show_notifications().await,
            AccountCommand::Rules => return self.answer_with(self.list_rules().await).await,
            AccountCommand::Revoke(id) => {
                let revoked = self.channel.gateway.revoke_as(&self.party.user, id).await;
                return self.answer_with(revoked.map(|()| "Revoked.".to_owned())).await;
            }
            AccountCommand::Connect(None) => "Say which service, as in /connect github.",
            AccountCommand::Connect(Some(service)) => {
                return self.answer_with(self.connect(&service).await).await;
            }
            AccountCommand::Disconnect(service) => {
                return self.answer_with(self.disconnect(&service).await).await;
            }
        };
        self.host_words(Purpose::Error, HostWords::Fixed(refusal)).await
    }

    pub(super) async fn answer_with(&self, answer: Result<String>) -> Result<(), Halt> {
        self.say(Purpose::Answer, visible(&answer.map_err(Halt::failed)?), UNSHOWN).await
    }

    async fn remember(&self, text: &str) -> Result<String> {
        let (gateway, readers) = (&self.channel.gateway, self.guard.scope().recipient());
        gateway.remember(&self.party, text, self.channel.setup.access.incoming, readers).await?;
        let notes = gateway.notes_of(&self.party, readers).await?;
        let is_direct = self.party.slot.key.audience == Audience::Direct;
        Ok(if is_direct && notes.last().is_some_and(Note::is_held_back) {
            format!(
                "Remembered. Only chats that may carry {readers} have it; /share {} lets your \
                 others and your jobs have it too.",
                notes.len()
            )
        } else {
            "Remembered.".to_owned()
        })
    }

    async fn list_notes(&self) -> Result<String> {
        let readers = self.guard.scope().recipient();
        let notes = self.channel.gateway.notes_of(&self.party, readers).await?;
        let lines = notes.iter().zip(1..).map(|(note, number)| match note.is_held_back() {
            true => format!("{number}. {} (not in lower chats; /share {number})\n", note.text),
            false => format!("{number}. {}\n", note.text),
        });
        Ok(lines
            .chain(["/remember TEXT adds one, and /forget NUMBER drops one.".to_owned()])
            .collect())
    }

    async fn list_rules(&self) -> Result<String> {
        let all = self
            .channel
            .gateway
            .standing_approvals_of(&self.party.user, self.guard.scope().recipient())
            .await?;
        if all.is_empty() {
            return Ok("Nothing is approved for good.".to_owned());
        }
        let lines = all.iter().map(|standing| {
            format!("{}: for {}, {}\n", standing.id, standing.covers.user, standing.covers)
        });
        Ok(lines.chain(["/revoke NUMBER ends one.".to_owned()]).collect())
    }

    /// An adapter could lie about who is speaking, and connect an account of its own. So a chat may
    /// connect only a service that is sent no more than the chat itself is.
    async fn connection(&self, service: &str) -> Result<Connection> {
        ensure!(
            self.channel.setup.access.approvals,
            "connections are made only on a channel that takes approvals"
        );
        let (installation, limit) =
            (&self.channel.gateway.installation, self.guard.scope().recipient());
        let unknown = || format!("no classified plugin has a service `{service:.40}`");
        // The cause could name what the agent wrote for someone else.
        let (connection, _) = installation
            .connection(service, None, Some(self.party.user.as_str()))
            .await
            .ok()
            .with_context(unknown)?;
        let level = connection.level().with_context(unknown)?;
        ensure!(
            level <= limit,
            "`{service}` is trusted with {level}, and this chat only with {limit}; use \
             `triggerfish connect`"
        );
        Ok(connection)
    }

    async fn disconnect(&self, service: &str) -> Result<String> {
        self.connection(service).await?.disconnect(&self.channel.gateway.gate).await?;
        Ok(format!(
            "Disconnected `{service}`. The token is forgotten here; revoke it at the service too."
        ))
    }

    /// Starts a sign-in that goes on in the background, and returns what the person is to do.
    async fn connect(&self, service: &str) -> Result<String> {
        let (connection, channel, party) =
            (self.connection(service).await?, self.channel.clone(), self.party.clone());
        let (instruct, instructions) = oneshot::channel();
        let (report, failure) = oneshot::channel();
        let sign_in = async move {
            let gateway = &channel.gateway;
            let signing_in =
                gateway.sign_in_remotely(&connection, |words| _ = instruct.send(words));
            let signed_in = match tokio::time::timeout(SIGN_IN_LASTS, signing_in).await {
                Ok(signed_in) => signed_in,
                Err(_) => return,
            };
            // Whoever asked takes the outcome only if it came before any instructions.
            if let Err(signed_in) = report.send(signed_in)
                && let Some(outlet) = channel.outlet_apart(party).await
            {
                let words = signed_in.map(|()| format!("Connected `{}`.", connection.service.name));
                outlet.conclude(outlet.answer_with(words).await).await;
            }
        };
        tokio::spawn(self.channel.closing.clone().run_until_cancelled_owned(sign_in));
        match instructions.await {
            Ok(words) => Ok(words),
            Err(_) => {
                failure.await.context("the sign-in did not start")??;
                bail!("the sign-in did not start")
            }
        }
    }
}
