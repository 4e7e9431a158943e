//! A chat page for visitors.
//!
//! The page posts each message with a secret of its own making, and reads the answer from the
//! response, as lines of JSON. There is no request that names a conversation to read.

mod absent;
mod exchange;
mod listener;
mod page;
mod sender;

/// The page's box takes no more either.
const MAX_MESSAGE_CHARACTERS: usize = 8000;

struct Webchat;

triggerfish_sdk::export_channel!(Webchat);
