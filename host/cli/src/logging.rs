//! The log, on standard error.

use std::io::{Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

const BAD_LEVEL: &str = "set TRIGGERFISH_LOG to off, error, warn, info, debug or trace";

static IS_ALL_JSON: AtomicBool = AtomicBool::new(false);

/// Only this program's own crates log, since a library's log could quote a request. In a server's
/// JSON log, notes for the user are log records too.
pub fn start(is_server: bool) -> Result<()> {
    let variable = |name| std::env::var(name).unwrap_or_default().trim().to_lowercase();
    let is_json = match variable("TRIGGERFISH_LOG_FORMAT").as_str() {
        "json" => true,
        "" | "text" => false,
        _ => bail!("set TRIGGERFISH_LOG_FORMAT to text or json"),
    };
    let level = match variable("TRIGGERFISH_LOG").as_str() {
        "" if is_json && is_server => LevelFilter::INFO,
        "" | "warning" => LevelFilter::WARN,
        level => level.parse().ok().context(BAD_LEVEL)?,
    };
    IS_ALL_JSON.store(is_json && is_server, Ordering::Relaxed);
    let format = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    let format = if is_json { format.json().flatten_event(true).boxed() } else { format.boxed() };
    let filter = Targets::new().with_target("triggerfish", level);
    tracing_subscriber::registry().with(format).with(filter).init();
    Ok(())
}

/// Writes what is not a command's result.
pub fn diagnostic(text: &str) -> std::io::Result<()> {
    if !IS_ALL_JSON.load(Ordering::Relaxed) {
        return stderr().write_all(text.as_bytes());
    }
    match text.trim_end().split_once(": ") {
        Some(("error", text)) => tracing::error!("{text}"),
        Some(("warning", text)) => tracing::warn!("{text}"),
        _ => tracing::info!("{}", text.trim_end()),
    }
    Ok(())
}
