//! One-time codes, by which someone shows that an id on a channel is theirs.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use triggerfish_gate::{Gate, StoreError, Stored, random_id};
use triggerfish_policy::{Audience, ChannelId, UserId};

use crate::Gateway;
use crate::owner_audit::audit_owner;

pub const PAIRING_LASTS: Duration = Duration::from_secs(300);
/// By everyone together, since ids cost nothing.
const ATTEMPTS: u8 = 5;

const KEY: &str = "meta:pairings";

/// At most one for each channel. They are stored only in a cluster, where another node may be the one
/// that listens, since storage could bring a spent one back.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pairings(HashMap<ChannelId, Pairing>);

impl Stored for Pairings {
    const TOPIC: &str = "pairings";

    async fn load(gate: &Gate) -> Result<Pairings, StoreError> {
        let stored = if gate.cluster().is_some() { gate.store().get(KEY).await? } else { None };
        Ok(stored.unwrap_or_default())
    }
}

#[derive(Serialize, Deserialize)]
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
    /// There has been no code of late, so there is nothing to tell whoever tried.
    Unexpected,
}

impl Pairings {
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
        let open = &mut self.0;
        // For as long and as often again, whoever is late is told so.
        let is_recent = |pairing: &Pairing| {
            now < pairing.ends + PAIRING_LASTS && pairing.attempts < 2 * ATTEMPTS
        };
        let Some(mut pairing) = open.remove(channel).filter(is_recent) else {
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
        open.insert(channel.clone(), pairing);
        attempt
    }
}

impl Gateway {
    /// A code that makes whoever sends it on `channel` this user, or the owner.
    pub async fn pair(&self, channel: &str, user: &str) -> Result<String> {
        let (setup, user) = (self.linkable_channel(channel)?, self.installation.users.id_of(user)?);
        ensure!(
            self.serving.try_lock().is_err() || self.gate.cluster().is_some(),
            "nothing is listening for the code; start `triggerfish serve` first"
        );
        let code = format!("{}-{}", random_id::<2>()?, random_id::<2>()?).to_uppercase();
        audit_owner(
            &self.gate,
            &format!("made a pairing code on `{channel}` for"),
            format!("user `{user}`"),
        )
        .await?;
        self.change_pairings(|pairings| {
            pairings.open(setup.id.clone(), user, code.clone(), Timestamp::now())
        })
        .await?;
        Ok(code)
    }

    pub(crate) async fn attempt_pairing(
        &self,
        channel: &ChannelId,
        typed: &str,
        audience: Audience,
    ) -> Result<Attempt, StoreError> {
        if !self.pairings.read(&self.gate).await?.0.contains_key(channel) {
            return Ok(Attempt::Unexpected);
        }
        self.change_pairings(|pairings| {
            pairings.attempt(channel, typed, audience, Timestamp::now())
        })
        .await
    }

    async fn change_pairings<T>(
        &self,
        change: impl FnOnce(&mut Pairings) -> T,
    ) -> Result<T, StoreError> {
        let mut pairings = self.pairings.change(&self.gate).await?;
        let outcome = change(&mut pairings);
        if self.gate.cluster().is_some() {
            let write = self.gate.store().put(KEY.to_owned(), &*pairings)?;
            pairings.commit(vec![write]).await?;
        }
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_lasts_five_minutes() {
        let (mut pairings, channel, start) =
            (Pairings::default(), ChannelId::new("chat"), Timestamp::now());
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
