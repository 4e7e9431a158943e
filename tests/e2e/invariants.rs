//! One module for each invariant in `docs/architecture.md`.
//! `tests/mutations.py` removes the checks one by one, to show that these tests notice.

mod bounded;
mod durable;
mod fail_closed;
mod host_labels;
mod laundering;
mod network;
mod one_gate;
mod recipients;
mod secrets;
mod two_labels;
mod untrusted_storage;
