//! The policy core, through its public API.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

mod conditions;
mod likeness;
mod redaction;
mod reference;
mod rules;
mod spelling;
mod support;
mod verdicts;
mod vouching;
