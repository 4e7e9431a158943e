//! The terminal channel. Replies go to standard output, and all else to standard error.

mod listener;
mod sender;

struct Cli;

triggerfish_sdk::export_channel!(Cli);
