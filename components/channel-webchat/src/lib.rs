//! A chat page for visitors.
//!
//! The page posts each message with a secret that it generated, and reads the reply from the
//! response, as lines of JSON. No request can read a conversation by name.

mod absent;
mod exchange;
mod listener;
mod page;
mod sender;

/// The page's text box has the same limit.
const MAX_MESSAGE_CHARACTERS: usize = 8000;

struct Webchat;

triggerfish_sdk::export_channel!(Webchat);
