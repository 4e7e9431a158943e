//! Picks out what people say to the bot: direct messages, mentions and clicks on its buttons.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use triggerfish_sdk::Attachment;
use triggerfish_sdk::channel::text::quote;
use triggerfish_sdk::channel::{Audience, Incoming};

use crate::mrkdwn;

pub fn incoming(payload: &Value, bot_user: &str) -> Option<Incoming> {
    match Payload::deserialize(payload).ok()? {
        Payload::EventCallback { event } => event.incoming(bot_user),
        Payload::BlockActions(click) => click.incoming(),
    }
}

/// A message from the history of `channel`, as it now stands.
pub fn missed(mut message: Value, channel: &str, bot_user: &str) -> Option<Incoming> {
    message.as_object_mut()?.insert("channel".to_owned(), channel.into());
    Message { edited: None, ..Message::deserialize(message).ok()? }.incoming(bot_user)
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Payload {
    EventCallback { event: Message },
    BlockActions(Click),
}

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    subtype: Option<String>,
    channel: String,
    user: String,
    ts: String,
    thread_ts: Option<String>,
    bot_id: Option<String>,
    edited: Option<IgnoredAny>,
    #[serde(default)]
    text: String,
    #[serde(default)]
    files: Vec<File>,
    #[serde(default)]
    attachments: Vec<Card>,
}

#[derive(Deserialize)]
struct File {
    name: Option<String>,
    mimetype: Option<String>,
}

/// A link's preview, or a message that was forwarded or linked to.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Card {
    is_share: bool,
    is_msg_unfurl: bool,
    text: String,
    files: Vec<File>,
}

impl Message {
    fn incoming(self, bot_user: &str) -> Option<Incoming> {
        let audience = audience(&self.channel);
        // A mention can arrive as both kinds of event, so only one kind is accepted for each
        // audience.
        let (kind, thread) = match audience {
            Audience::Direct => ("message", self.thread_ts),
            Audience::Group => ("app_mention", self.thread_ts.or_else(|| Some(self.ts.clone()))),
        };
        let is_speech = matches!(
            self.subtype.as_deref(),
            None | Some("file_share" | "thread_broadcast" | "me_message")
        );
        let is_from_bot = self.bot_id.is_some() || self.user == bot_user;
        if self.kind != kind || !is_speech || is_from_bot || self.edited.is_some() {
            return None;
        }

        let (mut content, mut files) = (mrkdwn::read(&self.text, bot_user), self.files);
        let mut quotes_others = false;
        for card in self.attachments.into_iter().filter(|card| card.is_share || card.is_msg_unfurl)
        {
            // The quote marks also keep a forwarded command from being executed.
            content = format!("{content}\n\n{}", quote(&mrkdwn::read(&card.text, bot_user)));
            files.extend(card.files);
            quotes_others = true;
        }
        let sent_at = self.ts.split('.').next().and_then(|seconds| seconds.parse().ok());
        let message = Incoming {
            id: self.ts,
            thread,
            audience,
            attachments: files.into_iter().map(File::attachment).collect(),
            quotes_others,
            ..Incoming::direct(self.channel, self.user, content.trim().to_owned())
        };
        Some(message.sent_at(sent_at))
    }
}

impl File {
    fn attachment(self) -> Attachment {
        let media_type = self.mimetype.unwrap_or_else(|| "application/octet-stream".to_owned());
        Attachment { name: self.name, media_type, data: None }
    }
}

#[derive(Deserialize)]
struct Click {
    user: Identified,
    channel: Identified,
    message: Clicked,
    actions: Vec<Action>,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

#[derive(Deserialize)]
struct Clicked {
    thread_ts: Option<String>,
}

#[derive(Deserialize)]
struct Action {
    action_ts: String,
    value: String,
}

impl Click {
    fn incoming(self) -> Option<Incoming> {
        let action = self.actions.into_iter().next()?;
        Some(Incoming {
            id: action.action_ts,
            thread: self.message.thread_ts,
            audience: audience(&self.channel.id),
            ..Incoming::direct(self.channel.id, self.user.id, action.value)
        })
    }
}

/// Clicks and mentions do not name their channel's type, but only a one-to-one chat's id has a D.
fn audience(channel: &str) -> Audience {
    if channel.starts_with('D') { Audience::Direct } else { Audience::Group }
}
