//! Reads a service's response, whether it is streamed or complete.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Block, Fields, Reply, failure_in};
use crate::{Failure, FailureKind};

/// Assembles a reply from one protocol's events.
pub trait Reader {
    /// The protocol's name for a response, used in the error when something else arrives.
    const ANSWER: &str;

    /// Takes an event, or a complete response, and returns the text that it adds. An event with a
    /// top-level `error` is never passed in.
    fn read(&mut self, event: Value) -> Result<String, Failure>;

    /// The stream said `[DONE]`.
    fn done(&mut self) {}

    /// None if the reply is incomplete.
    fn finish(self) -> Option<Reply>;
}

/// `event` as the type that a [`Reader`] expects.
pub fn parse_event<T: DeserializeOwned>(event: Value) -> Result<T, Failure> {
    serde_json::from_value(event)
        .map_err(|error| Failure::other(format!("the model's answer is malformed: {error}")))
}

/// Adds the text in `delta`'s field `name` to what `kept` has under that name.
pub fn append_text(kept: &mut Fields, delta: &Fields, name: &str) {
    let Some(piece) = delta.get(name).and_then(Value::as_str) else { return };
    match kept.get_mut(name) {
        Some(Value::String(text)) => text.push_str(piece),
        _ if piece.is_empty() => {}
        _ => drop(kept.insert(name.to_owned(), piece.into())),
    }
}

pub(super) fn read_stream(
    mut reader: impl Reader,
    events: impl Iterator<Item = Result<String, Failure>>,
    mut on_text: impl FnMut(&str),
) -> Result<Reply, Failure> {
    let ended_early = || Failure::new(FailureKind::Unavailable, "the model's stream ended early");
    for event in events {
        match event?.trim() {
            "" => {}
            "[DONE]" => {
                reader.done();
                break;
            }
            data => {
                // A dropped connection leaves a partial event.
                let event = serde_json::from_str(data).map_err(|_| ended_early())?;
                on_text(&reader.read(unless_error(event)?)?);
            }
        }
    }
    reader.finish().ok_or_else(ended_early)
}

pub(super) fn read_whole<R: Reader>(
    mut reader: R,
    body: &str,
    on_text: impl FnMut(&str),
) -> Result<Reply, Failure> {
    let something_else = || {
        let message = format!("the server's answer is not {}; check `base_url`", R::ANSWER);
        Failure::new(FailureKind::Misconfigured, message + ", which usually ends in a version")
    };
    let answer = serde_json::from_str(body).map_err(|_| something_else())?;
    reader.read(unless_error(answer)?)?;
    let reply = reader.finish().ok_or_else(something_else)?;
    reply.blocks.iter().filter_map(Block::as_text).for_each(on_text);
    Ok(reply)
}

fn unless_error(event: Value) -> Result<Value, Failure> {
    match event.get("error") {
        Some(error) if !error.is_null() => Err(failure_in(error)),
        _ if event.get("type").is_some_and(|kind| kind == "error") => Err(failure_in(&event)),
        _ => Ok(event),
    }
}
