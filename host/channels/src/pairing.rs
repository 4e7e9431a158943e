//! One-time codes, by which someone shows that an id on a channel is theirs.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triggerfish_gate::{Gate, Space};
use triggerfish_policy::{Audience, ChannelId, UserId};
use triggerfish_store::{Cached, StoreError, random_id};

pub const PAIRING_LASTS: Duration = Duration::from_secs(300);
/// Shared by all senders, since anyone can make new ids.
const ATTEMPTS: u8 = 5;

/// They are stored only in a cluster, where another node may be the one that listens, since storage
/// could be rolled back to revive a spent one.
pub(crate) struct Pairings(Cached<Codes>);

/// At most one for each channel.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Codes(HashMap<ChannelId, Pairing>);

#[derive(Clone, Serialize, Deserialize)]
struct Pairing {
    code: String,
    user: UserId,
    ends: Timestamp,
    attempts: u8,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Attempt {
    Right(UserId),
    Wrong,
    /// The code has expired, been guessed at too often, or been seen by a group.
    Spent,
    /// No code was issued recently, so the sender gets no hint.
    Unexpected,
}

impl Codes {
    fn open(&mut self, channel: ChannelId, user: UserId, code: String, now: Timestamp) {
        self.0.insert(channel, Pairing { code, user, ends: now + PAIRING_LASTS, attempts: 0 });
    }

    fn attempt(
        &mut self,
        channel: &ChannelId,
        typed: &str,
        audience: Audience,
        now: Timestamp,
    ) -> Attempt {
        // A late attempt is told that the code is spent, for one more period and set of attempts.
        let is_recent = |it: &Pairing| now < it.ends + PAIRING_LASTS && it.attempts < 2 * ATTEMPTS;
        let Some(mut pairing) = self.0.remove(channel).filter(is_recent) else {
            return Attempt::Unexpected;
        };
        let plain = |code: &str| code.to_uppercase().replace(|c: char| !c.is_alphanumeric(), "");
        let attempt = match (plain(typed) == plain(&pairing.code), audience) {
            _ if now >= pairing.ends || pairing.attempts >= ATTEMPTS => Attempt::Spent,
            (true, Audience::Direct) => return Attempt::Right(pairing.user),
            (true, Audience::Group) => {
                pairing.ends = now;
                Attempt::Spent
            }
            (false, _) => Attempt::Wrong,
        };
        pairing.attempts += 1;
        self.0.insert(channel.clone(), pairing);
        attempt
    }
}

impl Pairings {
    pub(crate) fn new(gate: &Gate) -> Pairings {
        Pairings(Cached::new(gate.table(Space::Pairings), "pairings").stored_only_if_shared())
    }

    pub(crate) async fn open(&self, on: ChannelId, user: UserId) -> Result<String, StoreError> {
        let code = format!("{}-{}", random_id::<2>()?, random_id::<2>()?).to_uppercase();
        self.change(|codes| codes.open(on, user, code.clone(), Timestamp::now())).await?;
        Ok(code)
    }

    pub(crate) async fn attempt(
        &self,
        channel: &ChannelId,
        typed: &str,
        audience: Audience,
    ) -> Result<Attempt, StoreError> {
        if !self.0.read().await?.get("")?.is_some_and(|codes| codes.0.contains_key(channel)) {
            return Ok(Attempt::Unexpected);
        }
        self.change(|codes| codes.attempt(channel, typed, audience, Timestamp::now())).await
    }

    async fn change<T>(&self, change: impl FnOnce(&mut Codes) -> T) -> Result<T, StoreError> {
        let edit = self.0.edit().await?;
        let mut codes = edit.get("")?.cloned().unwrap_or_default();
        let outcome = change(&mut codes);
        edit.commit(vec![(String::new(), Some(codes))], Vec::new()).await.map(|()| outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_lasts_five_minutes() {
        let (mut pairings, channel, start) =
            (Codes::default(), ChannelId::new("chat"), Timestamp::now());
        for (seconds, expected) in [
            (299, Attempt::Right(UserId::new("ada"))),
            (300, Attempt::Spent),
            (600, Attempt::Unexpected),
        ] {
            pairings.open(channel.clone(), UserId::new("ada"), "12AB-34CD".to_owned(), start);
            let later = start + Duration::from_secs(seconds);
            assert_eq!(pairings.attempt(&channel, "12ab 34cd", Audience::Direct, later), expected);
        }
    }
}
