//! Sending a channel's people the notifications that are due there.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use triggerfish_gate::{HostWords, SessionKey};
use triggerfish_policy::{Audience, Label, Level, Priority, Role, Scope, UserId};
use triggerfish_sandbox::{Envelope, Purpose};

use super::courier::Undelivered;
use super::{Channel, Halt, Outlet, Party, ReplyTo};
use crate::notifications::{Address, Book, Notification};
use crate::users::Identity;
use crate::wiring::{ChannelSetup, Wiring};

/// For the end of quiet hours, the digest, and another try after a failure.
const LOOK_EVERY: Duration = Duration::from_secs(30);

impl Channel {
    pub(super) async fn keep_notifying(self: &Arc<Channel>) -> Infallible {
        let mut news = self.gateway.notifications.news.subscribe();
        let mut rewirings = self.gateway.installation.wiring.subscribe();
        loop {
            if let Err(Halt::Storage(error)) = self.send_due().await {
                tracing::warn!("notifications on channel `{}` are held up: {error}", self.setup.id);
            }
            tokio::select! {
                _ = news.changed() => {}
                _ = rewirings.changed() => {}
                () = tokio::time::sleep(LOOK_EVERY) => {}
            }
        }
    }

    async fn send_due(self: &Arc<Channel>) -> Result<(), Halt> {
        for user in self.gateway.installation.users.ids() {
            let Some((party, due)) = self.due_for(&user, &mut *self.gateway.book().await?) else {
                continue;
            };
            let (low, urgent): (Vec<_>, Vec<_>) =
                due.into_iter().partition(|one| one.draft.priority == Priority::Low);
            let (fit, unfit) = low
                .into_iter()
                .partition(|one| one.draft.label.level.flows_to(self.scope(&party).recipient()));
            for batch in urgent.into_iter().map(|one| vec![one]).chain([fit, unfit]) {
                match self.offer(&party, Purpose::Notification, &batch).await {
                    Err(Halt::Undelivered(Undelivered { may_pass: true })) => break,
                    // It stays in the queue, for /notifications and the command line.
                    Err(Halt::Undelivered(_)) => {
                        self.gateway.note_offered(&batch, &self.setup.id, false).await?
                    }
                    offered => offered?,
                }
            }
        }
        Ok(())
    }

    fn due_for(&self, user: &UserId, book: &mut Book) -> Option<(Party, Vec<Notification>)> {
        let (wiring, now) = (self.gateway.installation.wiring(), Timestamp::now());
        self.gateway.forget_seen(book, now);
        let due = book.matching(|one| {
            let (priority, level) = (one.draft.priority, one.draft.label.level);
            let is_owed = || match priority {
                Priority::Critical => !one.is_acknowledged,
                _ => one.seen.is_none() && self.is_preferred(&wiring, book, user, level),
            };
            one.draft.user == *user
                && !one.offered_on.contains(&self.setup.id)
                && wiring.config.notifications.is_due(user, priority, one.created, now)
                && is_owed()
        });
        let Address { channel, conversation, sender, .. } =
            book.address(user, &self.setup.id).filter(|_| !due.is_empty())?.clone();
        let key = SessionKey { channel, conversation, sender, audience: Audience::Direct };
        Some((self.party(key, None, ReplyTo::default()).filter(|party| party.user == *user)?, due))
    }

    /// The one that the config names if they have written there, or else the first that may carry
    /// `level`, or else the first.
    fn is_preferred(&self, wiring: &Wiring, book: &Book, user: &UserId, level: Level) -> bool {
        let limit_on = |setup: &ChannelSetup| {
            let role = match self
                .gateway
                .installation
                .users
                .identify(setup, &book.address(user, &setup.id)?.sender)
            {
                Identity::Owner => Role::Owner,
                Identity::User(_, member) => Role::Member(member.level),
                Identity::Unknown => return None,
            };
            Some(Scope::new(role, Audience::Direct, setup.levels, None).recipient())
        };
        let chosen = wiring.config.notifications.channel_of(user);
        let reachable =
            wiring.remote_channels().filter_map(|setup| Some((&setup.id, limit_on(setup)?)));
        let best = reachable
            .min_by_key(|(id, limit)| (Some(id.as_str()) != chosen, !level.flows_to(*limit)));
        best.is_some_and(|(id, _)| *id == self.setup.id)
    }

    /// Sends `batch` as one message if PRE_OUTPUT allows, and otherwise word that it waits. That is
    /// judged in a session of its own, so no conversation is raised by it or can read it.
    async fn offer(
        &self,
        party: &Party,
        purpose: Purpose,
        batch: &[Notification],
    ) -> Result<(), Halt> {
        let Some(first) = batch.first() else { return Ok(()) };
        let label = batch.iter().fold(Label::CLEAN, |label, one| label.join(one.draft.label));
        let mut text = batch.iter().map(Notification::text).collect::<Vec<_>>().join("\n\n---\n\n");
        if purpose == Purpose::Notification && first.draft.priority == Priority::Low {
            text.insert_str(0, "**Your digest**\n\n");
        }

        let live = self.gateway.gate.one_off_session(party.slot.key.clone(), party.user.clone())?;
        let guard = live.guard(self.scope(party));
        guard.read("a notification", label).await?;
        let cleared =
            guard.output("a notification", None, &guard.readers(), text).without_waiting();
        let in_full = cleared.is_ok();
        let words = cleared
            .unwrap_or_else(|_| guard.host_words(HostWords::Withheld(batch.len(), label.level)))
            .commit()
            .await?;

        let mut envelope = Envelope { session: None, ..self.envelope(party, None) };
        if purpose == Purpose::Notification {
            envelope.idempotency_key = format!("{}-{}", first.id, first.created.as_millisecond());
        }
        self.courier.carry(purpose, envelope, Some(words)).await.map_err(Halt::Undelivered)?;
        Ok(self.gateway.note_offered(batch, &self.setup.id, in_full).await?)
    }
}

impl Outlet {
    /// `/notifications`.
    pub(super) async fn show_notifications(&self) -> Result<(), Halt> {
        let Outlet { channel, party, .. } = self;
        let waiting = channel
            .gateway
            .book()
            .await?
            .matching(|one| one.draft.user == party.user && one.seen.is_none());
        if waiting.is_empty() {
            return self
                .host_words(Purpose::Answer, HostWords::Fixed("No notifications are waiting."))
                .await;
        }
        let (fit, unfit): (Vec<_>, _) = waiting
            .into_iter()
            .partition(|one| one.draft.label.level.flows_to(self.guard.scope().recipient()));
        for batch in fit.chunks(1).chain([unfit.as_slice()]) {
            channel.offer(party, Purpose::Answer, batch).await?;
        }
        Ok(())
    }
}
