//! `/healthz` and `/metrics`. No label holds anything but the config's names and the host's words.

use std::time::{Duration, Instant};

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use triggerfish_policy::{ChannelId, SessionId};
use triggerfish_sandbox::plain_answer;

use crate::channel::{ChannelState, Halt};
use crate::secrets::as_secret;
use crate::{Gateway, Tally};

const PROBE_DEADLINE: Duration = Duration::from_secs(3);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;

pub(crate) struct Metrics {
    turns: Labelled<Counter>,
    turn_seconds: Histogram,
    turns_in_flight: Gauge,
    tokens: Labelled<Counter>,
}

/// Counts a turn when it is dropped.
pub(crate) struct TurnTimer<'a> {
    metrics: &'a Metrics,
    channel: &'a ChannelId,
    session: &'a SessionId,
    began: Instant,
    outcome: &'static str,
}

impl Metrics {
    pub(crate) fn new() -> Metrics {
        let (turns, turns_in_flight, tokens) = Default::default();
        Metrics {
            turns,
            turn_seconds: Histogram::new(exponential_buckets(0.002, 2.0, 18)),
            turns_in_flight,
            tokens,
        }
    }

    pub(crate) fn begin_turn<'a>(
        &'a self,
        channel: &'a ChannelId,
        session: &'a SessionId,
    ) -> TurnTimer<'a> {
        self.turns_in_flight.inc();
        TurnTimer { metrics: self, channel, session, began: Instant::now(), outcome: "failed" }
    }

    pub(crate) fn count_tokens(&self, provider: &str, tally: Tally) {
        for (direction, tokens) in [("input", tally.input_tokens), ("output", tally.output_tokens)]
        {
            self.tokens
                .get_or_create(&labels([("provider", provider), ("direction", direction)]))
                .inc_by(tokens);
        }
    }
}

impl TurnTimer<'_> {
    pub(crate) fn end(mut self, ended: &Result<(), Halt>) {
        self.outcome = match ended {
            Ok(()) => "answered",
            Err(Halt::Refused(_)) => "refused",
            Err(Halt::Stopped) => "stopped",
            Err(Halt::Failed(_) | Halt::Storage(_) | Halt::Undelivered(_)) => "failed",
        };
    }
}

impl Drop for TurnTimer<'_> {
    fn drop(&mut self) {
        let TurnTimer { metrics, channel, session, began, outcome } = *self;
        let (channel, session, seconds) =
            (channel.as_str(), session.as_str(), began.elapsed().as_secs_f64());
        metrics.turns_in_flight.dec();
        metrics.turn_seconds.observe(seconds);
        metrics.turns.get_or_create(&labels([("channel", channel), ("outcome", outcome)])).inc();
        tracing::info!(channel, session, outcome, seconds, "a turn ended");
    }
}

impl Gateway {
    pub(crate) async fn health(&self, is_stopping: bool) -> Response {
        let (code, status) = if is_stopping {
            (StatusCode::SERVICE_UNAVAILABLE, "stopping")
        } else if self.gate.cluster().is_some_and(|cluster| cluster.evicted().is_cancelled()) {
            (StatusCode::SERVICE_UNAVAILABLE, "evicted")
        } else if let Ok(Ok(())) = tokio::time::timeout(PROBE_DEADLINE, self.gate.probe()).await {
            (StatusCode::OK, "ok")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "storage")
        };
        (code, [(header::CACHE_CONTROL, "no-store")], Json(serde_json::json!({ "status": status })))
            .into_response()
    }

    /// The counts show when sessions of any level are at work, so they are not for everyone.
    pub(crate) async fn answer_with_metrics(&self, headers: HeaderMap) -> Response {
        let config = self.installation.config();
        let is_proxied =
            ["forwarded", "x-forwarded-for"].iter().any(|name| headers.contains_key(*name));
        match &config.metrics_token {
            Some(reference) => {
                let token =
                    self.installation.resolve(reference).await.and_then(|text| as_secret(&text));
                if !token.is_ok_and(|token| token.is_borne_in(&headers)) {
                    return plain_answer(
                        StatusCode::UNAUTHORIZED,
                        "Send `metrics_token` as `Authorization: Bearer TOKEN`.",
                    );
                }
            }
            None if config.listen.ip().is_loopback() && !is_proxied => {}
            None => {
                return plain_answer(
                    StatusCode::FORBIDDEN,
                    "To read the metrics from another machine, set `metrics_token`.",
                );
            }
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry_of_metrics()).ok();
        ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response()
    }

    fn registry_of_metrics(&self) -> Registry {
        let (counts, Metrics { turns, turn_seconds, turns_in_flight, tokens }) =
            (self.gate.counts(), &self.metrics);
        let (verdicts, commits, connected): (
            Labelled<Counter>,
            Labelled<Counter>,
            Labelled<Gauge>,
        ) = Default::default();
        for ((hook, action), count) in counts.verdicts {
            verdicts.get_or_create(&labels([("hook", hook), ("action", action)])).inc_by(count);
        }
        for (outcome, count) in [
            ("durable", counts.durable),
            ("failed", counts.failed),
            ("contended", counts.contended),
        ] {
            commits.get_or_create(&labels([("outcome", outcome)])).inc_by(count);
        }
        for setup in self.installation.wiring().remote_channels() {
            let is_connected = self.board.state(&setup.id) == ChannelState::Connected;
            connected
                .get_or_create(&labels([("channel", setup.id.as_str())]))
                .set(is_connected.into());
        }
        let nodes = self.gate.cluster().map_or(1, |cluster| cluster.size());

        let mut registry = Registry::with_prefix("triggerfish");
        registry.register("turns", "Turns that have ended", turns.clone());
        registry.register(
            "turn_seconds",
            "How long a turn took, the model included",
            turn_seconds.clone(),
        );
        registry.register("turns_in_flight", "Turns that are running", turns_in_flight.clone());
        registry.register("verdicts", "What the hooks decided", verdicts);
        registry.register("tokens", "What requests to models took", tokens.clone());
        registry.register("commits", "Attempts to write to storage", commits);
        registry.register(
            "channel_connected",
            "Whether this node is listening on a channel",
            connected,
        );
        registry.register(
            "cluster_nodes",
            "Gateways that share this storage",
            ConstGauge::new(nodes as i64),
        );
        registry
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Vec<(&'static str, String)> {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}
