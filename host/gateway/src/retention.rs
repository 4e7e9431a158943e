//! How long each kind of record is kept, and dropping those that are older.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Span;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use triggerfish_gate::{Ending, StoreError};
use triggerfish_policy::Timestamp;

use crate::config::count;
use crate::{Gateway, usage};

const LAST_RUN: &str = "meta:pruned";
const LOOK_EVERY: Duration = Duration::from_secs(3600);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Retention {
    audit: Period,
    /// From a session's last message.
    sessions: Period,
    usage: Period,
}

impl Default for Retention {
    fn default() -> Retention {
        let days = |days: i64| Period(Some(Span::new().days(days)));
        Retention { audit: days(365), sessions: days(180), usage: days(400) }
    }
}

/// None is for ever.
#[derive(Debug)]
struct Period(Option<Span>);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Period, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = match count(&value) {
            Ok(days) => format!("{days} days"),
            Err(_) => value.as_str().unwrap_or_default().trim().to_lowercase(),
        };
        // Zero means "keep nothing" to some people and "no limit" to others.
        match text.parse::<Span>() {
            _ if text.replace(' ', "") == "forever" => Ok(Period(None)),
            // "6m" is months to some people and minutes to others.
            Ok(span) if span.is_positive() && (span.get_minutes() == 0 || text.contains("min")) => {
                Ok(Period(Some(span)))
            }
            _ => Err(serde::de::Error::custom(
                "write how long to keep it, such as \"90 days\", \"6 months\" or \"2 years\", or \
                 \"forever\"",
            )),
        }
    }
}

impl Period {
    /// What is from before this has expired.
    fn cutoff(&self, now: jiff::Timestamp) -> Option<Timestamp> {
        let cutoff = now.to_zoned_datetime(jiff::tz::TimeZone::UTC).checked_sub(self.0?).ok()?;
        Some(Timestamp(cutoff.timestamp().as_millisecond()))
    }
}

/// How many of each were dropped.
#[derive(Default, Serialize)]
pub struct Pruned {
    pub sessions: u64,
    pub usage: u64,
    pub audit: u64,
    /// The time that ages were counted to, if the clock was not believed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<jiff::Timestamp>,
}

impl Gateway {
    /// Drops all that has expired. Unless it `trusts_clock`, a recent jump ahead does not count.
    pub async fn prune(self: &Arc<Gateway>, trusts_clock: bool) -> Result<Pruned> {
        let (config, clock) = (self.installation.config(), triggerfish_gate::now());
        let believed = if trusts_clock { clock } else { self.gate.calendar().at_least(clock) };
        let now = jiff::Timestamp::from_millisecond(believed.0)?;
        let mut pruned = Pruned { as_of: (believed != clock).then_some(now), ..Pruned::default() };
        if let Some(cutoff) = config.retention.sessions.cutoff(now) {
            pruned.sessions = self.expire_sessions(cutoff).await?;
        }
        if let Some(cutoff) = config.retention.usage.cutoff(now) {
            pruned.usage =
                self.gate.delete_before(usage::PREFIX, &usage::day_prefix(cutoff)).await?;
        }
        if let Some(cutoff) = config.retention.audit.cutoff(now) {
            pruned.audit = self.gate.expire_audit(cutoff).await?;
        }
        Ok(pruned)
    }

    async fn expire_sessions(self: &Arc<Gateway>, cutoff: Timestamp) -> Result<u64, StoreError> {
        let mut expired = 0;
        // A damaged one stays, for its owner to find.
        let records = self.gate.sessions().await?.into_iter().flatten();
        for record in records.filter(|record| record.session.created() < cutoff) {
            let slot = self.sessions.slot(record.key, record.session.user().clone());
            if slot.queued() > 0 {
                continue;
            }
            // With the session's turn in hand, no message can come between looking and ending.
            let mut ticket = slot.enqueue();
            ticket.take_session().await?;
            match self.gate.is_idle_since(&record.session, cutoff).await {
                Ok(true) => {
                    self.forget_waiting(&slot, "").await?;
                    expired += ticket.end_session(self, Ending::Expired).await.map(|()| 1)?
                }
                Ok(false) | Err(StoreError::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(expired)
    }

    /// Prunes once a day, and when the periods change, until the future is dropped.
    pub async fn keep_pruning(self: Arc<Gateway>) {
        let _lease = self.take_duty("pruning").await;
        loop {
            let run = format!(
                "{} {:?}",
                usage::day_prefix(triggerfish_gate::now()),
                self.installation.config().retention
            );
            let prune = async {
                // A config that has gone missing may have said to keep things for longer.
                if !self.installation.config().text.is_empty()
                    && self.gate.store().get(LAST_RUN).await.ok().flatten().as_ref() != Some(&run)
                {
                    self.prune(false).await?;
                    self.gate.stage(self.gate.store().put(LAST_RUN.to_owned(), &run)?);
                }
                anyhow::Ok(())
            };
            if let Err(error) = prune.await {
                tracing::warn!("could not drop what has expired, and will try again: {error:#}");
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
