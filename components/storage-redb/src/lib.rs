//! Storage in a redb file, behind a journal. WASI has no file locks; the host's lock on the home
//! stands in.

mod file;
mod journal;
mod store;

triggerfish_sdk::export_backend!(store::Store);
