//! Counting turns. Labels contain only names from the config and fixed strings.

use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use triggerfish_agent::Halt;
use triggerfish_policy::{ChannelId, SessionId};

pub struct TurnMetrics {
    turns: Family<[(&'static str, String); 2], Counter>,
    seconds: Histogram,
    in_flight: Gauge,
}

/// Counts a turn when it is dropped.
pub(crate) struct TurnTimer<'a> {
    metrics: &'a TurnMetrics,
    channel: &'a ChannelId,
    session: &'a SessionId,
    began: Instant,
    outcome: &'static str,
}

impl TurnMetrics {
    pub(crate) fn new() -> TurnMetrics {
        let seconds = Histogram::new(exponential_buckets(0.002, 2.0, 18));
        TurnMetrics { turns: Family::default(), seconds, in_flight: Gauge::default() }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("turns", "Turns that have ended", self.turns.clone());
        let help = "How long a turn took, the model included";
        registry.register("turn_seconds", help, self.seconds.clone());
        registry.register("turns_in_flight", "Turns that are running", self.in_flight.clone());
    }

    pub(crate) fn begin<'a>(
        &'a self,
        channel: &'a ChannelId,
        session: &'a SessionId,
    ) -> TurnTimer<'a> {
        self.in_flight.inc();
        TurnTimer { metrics: self, channel, session, began: Instant::now(), outcome: "failed" }
    }
}

impl TurnTimer<'_> {
    pub(crate) fn end(mut self, ended: &Result<(), Halt>) {
        self.outcome = match ended {
            Ok(()) => "answered",
            Err(Halt::Refused(_)) => "refused",
            Err(Halt::Stopped { .. }) => "stopped",
            Err(Halt::Failed(_) | Halt::Storage(_) | Halt::Undelivered { .. }) => "failed",
        };
    }
}

impl Drop for TurnTimer<'_> {
    fn drop(&mut self) {
        let TurnTimer { metrics, channel, session, began, outcome } = *self;
        let (channel, session) = (channel.as_str(), session.as_str());
        let seconds = began.elapsed().as_secs_f64();
        let labels = [("channel", channel.to_owned()), ("outcome", outcome.to_owned())];
        metrics.in_flight.dec();
        metrics.seconds.observe(seconds);
        metrics.turns.get_or_create(&labels).inc();
        tracing::info!(channel, session, outcome, seconds, "a turn ended");
    }
}
