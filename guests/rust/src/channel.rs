//! Channel adapters.
//!
//! Implement [`Listener`] and [`Sender`], and use [`export_channel!`](crate::export_channel).
//! The two run in separate instances, and share no memory.

mod bookmarks;
mod parts;
pub mod route;
#[cfg(feature = "markdown")]
pub mod text;
#[cfg(feature = "websocket")]
pub mod websocket;

pub use crate::channel_world::exports::triggerfish::api::channel_listener::{
    ChannelStatus, Guest as Listener,
};
pub use crate::channel_world::exports::triggerfish::api::channel_sender::{
    Choice, Guest as Sender, Outgoing, Purpose,
};
pub use crate::channel_world::triggerfish::api::inbox::{
    Audience, Incoming, deliver, report_undelivered,
};
pub use crate::channel_world::triggerfish::api::terminal;
pub use bookmarks::Bookmarks;
pub use parts::{Place, send_parts};

impl Incoming {
    /// A plain message in a direct chat, with no id.
    pub fn direct(conversation: String, sender: String, content: String) -> Incoming {
        Incoming {
            id: String::new(),
            conversation,
            thread: None,
            sender,
            audience: Audience::Direct,
            content,
            attachments: Vec::new(),
            quotes_others: false,
            extras: Vec::new(),
        }
    }

    /// Records when the platform received the message, so that it is not acted on again after a
    /// restore.
    pub fn sent_at(mut self, seconds_since_1970: Option<i64>) -> Incoming {
        self.extras.extend(seconds_since_1970.map(|time| ("sent-at".to_owned(), time.to_string())));
        self
    }
}

/// Exports a type that implements [`Listener`] and [`Sender`] as this component's adapter.
#[macro_export]
macro_rules! export_channel {
    ($adapter:ident) => {
        $crate::channel_world::export_channel_world!($adapter with_types_in $crate::channel_world);
    };
}
