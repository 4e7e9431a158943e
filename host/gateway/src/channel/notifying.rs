//! Sending a channel's people the notifications that are due there.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use triggerfish_gate::{HostWords, SessionKey};
use triggerfish_policy::{Audience, Label, Priority, Role, Scope, UserId};
use triggerfish_sandbox::{Envelope, Purpose};

use super::courier::Undelivered;
use super::{Channel, ChannelState, Halt, Outlet, Party, ReplyTo};
use crate::notifications::{Address, Book, Notification, Offer};
use crate::users::Identity;
use crate::wiring::{ChannelSetup, Wiring};

/// For the end of quiet hours, the digest, and another try after a failure.
const LOOK_EVERY: Duration = Duration::from_secs(30);

impl Channel {
    /// Each person is served apart, so that a platform's wait for one holds up no other.
    pub(super) async fn keep_notifying(self: &Arc<Channel>) -> Infallible {
        let (mut news, mut served, mut serving) =
            (self.gateway.notifications.news.subscribe(), HashSet::new(), FuturesUnordered::new());
        loop {
            let users = self.gateway.installation.users.ids().into_iter();
            serving.extend(
                users
                    .filter(|user| served.insert(user.clone()))
                    .map(|user| self.keep_notifying_one(user)),
            );
            tokio::select! {
                _ = news.changed() => {}
                Some(never) = serving.next() => return never,
            }
        }
    }

    async fn keep_notifying_one(&self, user: UserId) -> Infallible {
        let mut news = self.gateway.notifications.news.subscribe();
        let mut rewirings = self.gateway.installation.wiring.subscribe();
        loop {
            if let Err(Halt::Storage(error)) = self.send_due(&user).await {
                tracing::warn!("notifications on channel `{}` are held up: {error}", self.setup.id);
            }
            tokio::select! {
                _ = news.changed() => {}
                _ = rewirings.changed() => {}
                () = tokio::time::sleep(LOOK_EVERY) => {}
            }
        }
    }

    async fn send_due(&self, user: &UserId) -> Result<(), Halt> {
        self.gateway.forget_seen().await?;
        let Some((party, due)) = self.due_for(user, &*self.gateway.book().await?) else {
            return Ok(());
        };
        let (low, mut urgent): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|one| one.draft.priority == Priority::Low);
        urgent.sort_by_key(|one| one.draft.priority != Priority::Critical);
        let (fit, unfit) = low
            .into_iter()
            .partition(|one| one.draft.label.level.flows_to(self.scope(&party).recipient()));
        for batch in urgent.into_iter().map(|one| vec![one]).chain([fit, unfit]) {
            match self.offer(&party, Purpose::Notification, &batch).await {
                Err(Halt::Undelivered(Undelivered { may_pass: false })) => {
                    self.gateway.note_offered(&batch, &self.setup.id, Offer::Refused).await?
                }
                offered => offered?,
            }
        }
        Ok(())
    }

    fn due_for(&self, user: &UserId, book: &Book) -> Option<(Party, Vec<Notification>)> {
        let (wiring, now) = (self.gateway.installation.wiring(), Timestamp::now());

        let due = book.matching(|one| {
            let priority = one.draft.priority;
            let is_owed = || match priority {
                Priority::Critical => !one.is_acknowledged,
                _ => one.seen.is_none() && self.is_preferred(&wiring, book, one),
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

    /// Of the working channels that they have written on: the one that the config names, or else the
    /// first that may carry it, or else the first.
    fn is_preferred(&self, wiring: &Wiring, book: &Book, one: &Notification) -> bool {
        let (user, level) = (&one.draft.user, one.draft.label.level);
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
        let works = |setup: &&Arc<ChannelSetup>| {
            !one.refused_on.contains(&setup.id)
                && self.gateway.board.state(&setup.id) != ChannelState::Failed
        };
        let reachable = wiring
            .remote_channels()
            .filter(works)
            .filter_map(|setup| Some((&setup.id, limit_on(setup)?)));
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
        let offer = if cleared.is_ok() { Offer::InFull } else { Offer::OnlyANotice };
        let words = cleared
            .unwrap_or_else(|_| guard.host_words(HostWords::Withheld(batch.len(), label.level)))
            .commit()
            .await?;

        let mut envelope = Envelope { session: None, ..self.envelope(party, None) };
        if purpose == Purpose::Notification {
            envelope.idempotency_key = format!("{}-{}", first.id, first.created.as_millisecond());
            self.gateway.note_sending(batch, &self.setup.id, &envelope.idempotency_key).await?;
        }
        self.courier.carry(purpose, envelope, Some(words)).await.map_err(Halt::Undelivered)?;
        Ok(self.gateway.note_offered(batch, &self.setup.id, offer).await?)
    }
}

impl Outlet {
    /// `/notifications`.
    pub(super) async fn show_notifications(&self) -> Result<(), Halt> {
        let Outlet { channel, party, .. } = self;
        let waiting = channel.gateway.book().await?.unseen_by(&party.user);
        if waiting.is_empty() {
            return self
                .host_words(Purpose::Answer, HostWords::Fixed("No notifications are waiting."))
                .await;
        }
        let (fit, unfit): (Vec<_>, _) = waiting
            .into_iter()
            .partition(|one| one.draft.label.level.flows_to(self.guard.scope().recipient()));
        for batch in fit.chunks(1).chain([unfit.as_slice()]) {
            channel.offer(party, Purpose::Reply, batch).await?;
        }
        Ok(())
    }
}
