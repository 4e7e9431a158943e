//! Picks out what people say to the bot: direct messages, mentions and clicks on its buttons.
//!
//! Discord's threads are channels, and so conversations. In a server, `thread` instead names the
//! message that the answer should be shown as a reply to.

use serde::Deserialize;
use triggerfish_sdk::Attachment;
use triggerfish_sdk::channel::text::quote;
use triggerfish_sdk::channel::{Audience, Incoming};

const DEFAULT_MESSAGE: u32 = 0;
const REPLY: u32 = 19;

#[derive(Deserialize)]
pub struct User {
    pub id: String,
    #[serde(default)]
    username: String,
    #[serde(default)]
    bot: bool,
}

#[derive(Deserialize)]
pub struct Message {
    id: String,
    #[serde(rename = "type")]
    kind: u32,
    channel_id: String,
    guild_id: Option<String>,
    webhook_id: Option<String>,
    author: User,
    /// A reply lists the author that it answers, unless its ping was turned off.
    #[serde(default)]
    mentions: Vec<User>,
    #[serde(flatten)]
    body: Body,
    referenced_message: Option<Answered>,
    #[serde(default)]
    message_snapshots: Vec<Forwarded>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    content: String,
    attachments: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    filename: Option<String>,
    content_type: Option<String>,
}

#[derive(Deserialize)]
struct Answered {
    author: User,
    #[serde(default)]
    content: String,
}

#[derive(Deserialize)]
struct Forwarded {
    message: Body,
}

impl Message {
    pub fn incoming(self, bot_user: &str) -> Option<Incoming> {
        let is_group = self.guild_id.is_some();
        let is_addressed = !is_group || self.mentions.iter().any(|user| user.id == bot_user);
        let is_from_person = !self.author.bot && self.webhook_id.is_none();
        if !is_addressed || !is_from_person || !matches!(self.kind, DEFAULT_MESSAGE | REPLY) {
            return None;
        }

        let Body { content, mut attachments } = self.body;
        let mut content = with_names(content, &self.mentions, bot_user);
        let mut quoted: Vec<String> = (self.referenced_message.into_iter())
            .filter(|answered| ![bot_user, &self.author.id].contains(&answered.author.id.as_str()))
            .map(|answered| answered.content)
            .filter(|content| !content.is_empty())
            .collect();
        for Forwarded { message } in self.message_snapshots {
            quoted.push(message.content);
            attachments.extend(message.attachments);
        }
        // The quote marks also keep a forwarded command from being executed.
        content.extend(quoted.iter().map(|text| format!("\n\n{}", quote(text))));

        let sent_at = time_of(&self.id);
        let message = Incoming {
            thread: is_group.then(|| self.id.clone()),
            id: self.id,
            audience: if is_group { Audience::Group } else { Audience::Direct },
            attachments: attachments.into_iter().map(File::attachment).collect(),
            quotes_others: !quoted.is_empty(),
            ..Incoming::direct(self.channel_id, self.author.id, content.trim().to_owned())
        };
        Some(message.sent_at(sent_at))
    }
}

/// An id begins with the milliseconds since 2015.
fn time_of(id: &str) -> Option<i64> {
    id.parse::<i64>().ok().map(|id| (id >> 22) / 1000 + 1_420_070_400)
}

/// Takes out mentions of the bot, and writes the others as the person saw them.
fn with_names(content: String, mentions: &[User], bot_user: &str) -> String {
    mentions.iter().fold(content, |content, User { id, username, .. }| {
        let name = if id == bot_user { String::new() } else { format!("@{username}") };
        content.replace(&format!("<@{id}>"), &name).replace(&format!("<@!{id}>"), &name)
    })
}

impl File {
    fn attachment(self) -> Attachment {
        let media_type = self.content_type.unwrap_or_else(|| "application/octet-stream".to_owned());
        Attachment { name: self.filename, media_type, data: None }
    }
}

#[derive(Deserialize)]
pub struct Click {
    pub id: String,
    pub token: String,
    guild_id: Option<String>,
    /// In a direct chat.
    user: Option<User>,
    /// In a server.
    member: Option<Member>,
    message: Clicked,
    data: Button,
}

#[derive(Deserialize)]
struct Member {
    user: User,
}

#[derive(Deserialize)]
struct Clicked {
    id: String,
    channel_id: String,
}

#[derive(Deserialize)]
struct Button {
    custom_id: String,
}

impl Click {
    pub fn incoming(&self) -> Option<Incoming> {
        let user = self.member.as_ref().map(|member| &member.user).or(self.user.as_ref())?;
        let is_group = self.guild_id.is_some();
        let (conversation, command) = (&self.message.channel_id, &self.data.custom_id);
        Some(Incoming {
            id: self.id.clone(),
            thread: is_group.then(|| self.message.id.clone()),
            audience: if is_group { Audience::Group } else { Audience::Direct },
            ..Incoming::direct(conversation.clone(), user.id.clone(), command.clone())
        })
    }
}
