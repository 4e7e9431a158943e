//! The tokens that each request to a model took, and the budgets that they count against.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};
use tokio::sync::OnceCell;
use triggerfish_gate::{StoreError, lock, now};
use triggerfish_policy::{SessionId, Timestamp, UserId};

use crate::Gateway;
use crate::config::count;

pub(crate) const PREFIX: &str = "usage:";
const DAY_MS: i64 = 86_400_000;
/// How stale the other nodes' spending may be.
const READ_EVERY: Duration = Duration::from_secs(1);
/// Longer than a charge takes to be stored, and than two nodes' clocks differ.
const SETTLES_IN_MS: i64 = 10_000;

/// In tokens, input and output together.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Budget {
    #[serde(deserialize_with = "limit")]
    per_turn: u64,
    #[serde(deserialize_with = "limit")]
    per_user_per_day: u64,
    #[serde(deserialize_with = "limit")]
    per_day: u64,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget { per_turn: 1_000_000, per_user_per_day: u64::MAX, per_day: u64::MAX }
    }
}

fn limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    match count(&Deserialize::deserialize(deserializer)?) {
        Ok(tokens @ 1..) => Ok(tokens),
        _ => Err(serde::de::Error::custom("write a number of tokens above zero, or leave it out")),
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub requests: u64,
    /// Those of them for which the service gave no count, and the host made its own.
    pub estimated_requests: u64,
    /// Cached input included.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

impl Tally {
    pub(crate) fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    fn add(&mut self, other: Tally) {
        self.requests += other.requests;
        self.estimated_requests += other.estimated_requests;
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_input_tokens =
            self.cached_input_tokens.saturating_add(other.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// One request, as it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct Charge {
    pub(crate) session: SessionId,
    pub(crate) user: UserId,
    pub(crate) provider: String,
    pub(crate) tally: Tally,
}

#[derive(Default, Serialize)]
pub struct UsageReport {
    pub total: Tally,
    pub by_day: BTreeMap<String, Tally>,
    pub by_provider: BTreeMap<String, Tally>,
    pub by_user: BTreeMap<String, Tally>,
    pub by_session: BTreeMap<String, Tally>,
}

/// Today's totals. Those of earlier runs are read only if a daily budget needs them.
#[derive(Default)]
pub(crate) struct Spending {
    /// Sorts after the id of every charge of an earlier run.
    first_id: String,
    today: Mutex<Day>,
    earlier_runs: OnceCell<Day>,
    all_nodes: tokio::sync::Mutex<AllNodes>,
}

/// Today's totals in a cluster, as they were last read.
#[derive(Default)]
struct AllNodes {
    read: Option<Instant>,
    day: Day,
    /// Up to this key no more charges can arrive, so their sum is kept.
    settled: (String, Day),
}

#[derive(Default, Clone)]
struct Day {
    prefix: String,
    total: Tally,
    by_user: HashMap<UserId, Tally>,
}

impl Spending {
    pub(crate) fn since(first_id: String) -> Spending {
        Spending { first_id, ..Spending::default() }
    }
}

impl Day {
    fn add(&mut self, prefix: &str, charge: &Charge) {
        if self.prefix != prefix {
            *self = Day { prefix: prefix.to_owned(), ..Day::default() };
        }
        self.total.add(charge.tally);
        self.by_user.entry(charge.user.clone()).or_default().add(charge.tally);
    }

    /// By everyone, and by `user`.
    fn spent(&self, prefix: &str, user: &UserId) -> [u64; 2] {
        let tallies = [self.total, self.by_user.get(user).copied().unwrap_or_default()];
        tallies.map(|tally| if self.prefix == prefix { tally.tokens() } else { 0 })
    }
}

/// The start of the keys of the local day that `time` is in.
pub(crate) fn day_prefix(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or_default();
    format!("{PREFIX}{}:", time.to_zoned_datetime(jiff::tz::TimeZone::system()).date())
}

impl Gateway {
    /// It is stored with the next commit.
    pub(crate) fn charge(&self, charge: &Charge) {
        let prefix = day_prefix(now());
        lock(&self.spending.today).add(&prefix, charge);
        self.metrics.count_tokens(&charge.provider, charge.tally);
        match self.gate.store().put(prefix + &self.deliveries.next_id(), charge) {
            Ok(write) => self.gate.stage(write),
            Err(error) => tracing::warn!("could not record a request's tokens: {error}"),
        }
    }

    /// Fails once a budget is spent. `turn` is what the turn has taken so far.
    pub(crate) async fn check_budget(&self, user: &UserId, turn: u64) -> Result<()> {
        let Budget { per_turn, per_user_per_day, per_day } = self.installation.config().budget;
        ensure!(
            turn < per_turn,
            "this turn has spent its budget of {per_turn} tokens (`budget.per_turn`); ask it to \
             go on, or for less"
        );
        if per_day.min(per_user_per_day) == u64::MAX {
            return Ok(());
        }
        let prefix = day_prefix(now());
        let [all, own] = self.spent_today(&prefix, user).await?;
        ensure!(
            own < per_user_per_day,
            "you have spent today's budget of {per_user_per_day} tokens \
             (`budget.per_user_per_day`); it starts again at midnight"
        );
        ensure!(
            all < per_day,
            "today's budget of {per_day} tokens is spent (`budget.per_day`); it starts again at \
             midnight"
        );
        Ok(())
    }

    /// By everyone, and by `user`.
    async fn spent_today(&self, prefix: &str, user: &UserId) -> Result<[u64; 2], StoreError> {
        if self.gate.cluster().is_some() {
            let mut all_nodes = self.spending.all_nodes.lock().await;
            if all_nodes.read.is_none_or(|read| read.elapsed() >= READ_EVERY) {
                *all_nodes = self.read_all_nodes(prefix, all_nodes.settled.clone()).await?;
            }
            return Ok(all_nodes.day.spent(prefix, user));
        }
        let earlier =
            self.spending.earlier_runs.get_or_try_init(|| self.read_earlier_runs(prefix)).await?;
        let ([all, own], [all_since, own_since]) =
            (earlier.spent(prefix, user), lock(&self.spending.today).spent(prefix, user));
        Ok([all.saturating_add(all_since), own.saturating_add(own_since)])
    }

    async fn read_all_nodes(
        &self,
        prefix: &str,
        mut settled: (String, Day),
    ) -> Result<AllNodes, StoreError> {
        let (store, horizon) =
            (self.gate.store(), format!("{prefix}{:020}", (now().0 - SETTLES_IN_MS) * 1000));
        let (mut day, mut scan) = (settled.1.clone(), store.scan(prefix, Some(settled.0.clone())));
        while let Some((key, sealed)) = scan.next().await? {
            let charge = store.open(&key, &sealed)?;
            day.add(prefix, &charge);
            if key < horizon {
                settled.1.add(prefix, &charge);
                settled.0 = key;
            }
        }
        Ok(AllNodes { read: Some(Instant::now()), day, settled })
    }

    async fn read_earlier_runs(&self, prefix: &str) -> Result<Day, StoreError> {
        let (store, end) = (self.gate.store(), format!("{prefix}{}", self.spending.first_id));
        let (mut day, mut scan) = (Day::default(), store.scan(prefix, None));
        while let Some((key, sealed)) = scan.next().await?.filter(|(key, _)| *key < end) {
            day.add(prefix, &store.open(&key, &sealed)?);
        }
        Ok(day)
    }

    /// For the last `days` days, today included.
    pub async fn usage(&self, days: u16) -> Result<UsageReport> {
        self.gate.settle().await?;
        let first = day_prefix(Timestamp(now().0 - i64::from(days.saturating_sub(1)) * DAY_MS));
        let (store, mut report) = (self.gate.store(), UsageReport::default());
        let mut scan = store.scan(PREFIX, Some(first));
        while let Some((key, sealed)) = scan.next().await? {
            let Charge { session, user, provider, tally } = store.open(&key, &sealed)?;
            report.total.add(tally);
            for (group, name) in [
                (&mut report.by_day, key.split(':').nth(1).unwrap_or_default().to_owned()),
                (&mut report.by_provider, provider),
                (&mut report.by_user, user.to_string()),
                (&mut report.by_session, session.to_string()),
            ] {
                group.entry(name).or_default().add(tally);
            }
        }
        Ok(report)
    }
}
