//! Reads Telegram's updates as messages for the host.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use triggerfish_sdk::Attachment;
use triggerfish_sdk::channel::text::quote;
use triggerfish_sdk::channel::{Audience, Incoming};

/// The fields that hold something other than text, and its media type if the field gives none.
/// Some come with a second, plainer field, so the first that matches counts.
const MEDIA: [(&str, &str); 15] = [
    ("animation", "video/mp4"),
    ("audio", "audio/mpeg"),
    ("contact", "text/vcard"),
    ("document", UNKNOWN_TYPE),
    ("live_photo", "image/jpeg"),
    ("location", "application/geo+json"),
    ("photo", "image/jpeg"),
    ("sticker", "image/webp"),
    ("video", "video/mp4"),
    ("video_note", "video/mp4"),
    ("voice", "audio/ogg"),
    ("checklist", UNKNOWN_TYPE),
    ("poll", UNKNOWN_TYPE),
    ("rich_message", UNKNOWN_TYPE),
    ("story", UNKNOWN_TYPE),
];
const UNKNOWN_TYPE: &str = "application/octet-stream";

#[derive(Deserialize)]
pub struct Bot {
    id: i64,
    username: String,
}

#[derive(Deserialize)]
pub struct Update {
    pub update_id: i64,
    #[serde(default, deserialize_with = "if_readable")]
    message: Option<Message>,
    #[serde(default, deserialize_with = "if_readable")]
    pub callback_query: Option<Press>,
}

#[derive(Deserialize)]
pub struct Press {
    pub id: String,
    from: User,
    /// The message that has the button.
    pub message: Option<Message>,
    data: Option<String>,
}

#[derive(Deserialize)]
pub struct Message {
    #[serde(default)]
    pub message_id: i64,
    pub chat: Chat,
    from: Option<User>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    reply_to_message: Option<Box<Message>>,
    quote: Option<Quote>,
    #[serde(flatten)]
    other_fields: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub struct Chat {
    pub id: i64,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct User {
    id: i64,
    #[serde(default)]
    is_bot: bool,
}

/// It is measured in UTF-16 units.
#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
}

#[derive(Deserialize)]
struct Quote {
    text: String,
}

/// An unparsable update must not fail the whole poll, or it would be redelivered and block all
/// later ones.
fn if_readable<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(field)?).ok())
}

impl Update {
    /// None if it is not a person addressing the bot.
    pub fn read(&self, bot: &Bot) -> Option<Incoming> {
        let Some(press) = &self.callback_query else { return self.message.as_ref()?.read(bot) };
        let id = format!("press-{}", press.id);
        Some(press.message.as_ref()?.in_same_place(id, &press.from, press.data.clone()?))
    }
}

impl Chat {
    pub fn is_private(&self) -> bool {
        self.kind == "private"
    }
}

impl Message {
    fn read(&self, bot: &Bot) -> Option<Incoming> {
        // All who write in a chat's name, such as anonymous admins, share one made-up sender.
        let sender = self.from.as_ref().filter(|from| !from.is_bot && !self.has("sender_chat"))?;
        let is_borrowed = self.is_borrowed();
        let names_bot = !is_borrowed && self.names(bot);
        let answers_bot = self.replied_to().is_some_and(|message| message.is_from(bot.id));
        if !(self.chat.is_private() || names_bot || answers_bot) {
            return None;
        }

        let mut content = if is_borrowed { self.text.clone() } else { self.own_words(bot) };
        let quoted = self.quoted(bot).filter(|_| !content.starts_with('/'));
        if let Some(quoted) = quoted {
            content = format!("{}\n\n{content}", quote(quoted));
        }
        let attachments = Vec::from_iter(self.attachment());
        let answers_self = self.replied_to().is_some_and(|message| message.is_all_by(sender.id));
        (!content.is_empty() || !attachments.is_empty()).then(|| Incoming {
            attachments,
            quotes_others: !self.is_all_by(sender.id) || (quoted.is_some() && !answers_self),
            ..self.in_same_place(self.message_id.to_string(), sender, content)
        })
    }

    fn in_same_place(&self, id: String, sender: &User, content: String) -> Incoming {
        let topic = self.message_thread_id.filter(|_| self.is_topic_message);
        Incoming {
            id,
            thread: topic.map(|topic| topic.to_string()),
            audience: if self.chat.is_private() { Audience::Direct } else { Audience::Group },
            ..Incoming::direct(self.chat.id.to_string(), sender.id.to_string(), content)
        }
    }

    fn has(&self, field: &str) -> bool {
        self.other_fields.contains_key(field)
    }

    fn is_from(&self, id: i64) -> bool {
        self.from.as_ref().is_some_and(|from| from.id == id)
    }

    fn is_borrowed(&self) -> bool {
        self.has("forward_origin") || self.has("via_bot")
    }

    /// Whether that person sent the message, and nothing in it is marked as written by someone
    /// else.
    fn is_all_by(&self, id: i64) -> bool {
        let has_blockquote = self.entities.iter().any(|entity| entity.kind.ends_with("blockquote"));
        self.is_from(id) && !self.is_borrowed() && !has_blockquote
    }

    /// In a topic, a message that answers nothing is given as a reply to the topic's creation.
    fn replied_to(&self) -> Option<&Message> {
        self.reply_to_message.as_deref().filter(|message| !message.has("forum_topic_created"))
    }

    /// The passage that the sender picked, or else the message that they answered, unless the
    /// agent wrote that.
    fn quoted(&self, bot: &Bot) -> Option<&str> {
        let picked = self.quote.as_ref().map(|quote| quote.text.as_str());
        let answered = self.replied_to().filter(|message| !message.is_from(bot.id));
        picked.or(answered.map(|message| message.text.as_str())).filter(|text| !text.is_empty())
    }

    /// Whether it holds `@bot` or `/command@bot`.
    fn names(&self, bot: &Bot) -> bool {
        let units: Vec<u16> = self.text.encode_utf16().collect();
        (self.entities.iter())
            .filter(|entity| matches!(entity.kind.as_str(), "mention" | "bot_command"))
            .filter_map(|entity| units.get(entity.offset..)?.get(..entity.length))
            .any(|word| bot.strip_name(&String::from_utf16_lossy(word)).is_some())
    }

    /// The text without the bot's name at its start, so that the host can see a command.
    fn own_words(&self, bot: &Bot) -> String {
        let word_end = self.text.find(char::is_whitespace).unwrap_or(self.text.len());
        let (first_word, rest) = self.text.split_at(word_end);
        let words = match bot.strip_name(first_word) {
            Some("") if !rest.is_empty() => rest.trim_start().to_owned(),
            Some(command) if command.starts_with('/') => format!("{command}{rest}"),
            _ => self.text.clone(),
        };
        // The app sends this when someone first opens the chat.
        if words == "/start" { "/help".to_owned() } else { words }
    }

    fn attachment(&self) -> Option<Attachment> {
        MEDIA.iter().find_map(|(field, usual_type)| {
            let media = self.other_fields.get(*field)?;
            let text = |name: &str| media.get(name).and_then(Value::as_str);
            Some(Attachment {
                name: text("file_name").map(str::to_owned),
                media_type: text("mime_type").unwrap_or(usual_type).to_owned(),
                data: None,
            })
        })
    }
}

impl Bot {
    /// What comes before `@` and this bot's name, if `word` ends with those.
    fn strip_name<'a>(&self, word: &'a str) -> Option<&'a str> {
        let (before, name) = word.rsplit_once('@')?;
        name.eq_ignore_ascii_case(&self.username).then_some(before)
    }
}
