//! Parses the few fields that are used from a client's request. Its history, system prompt and
//! tools are ignored: the turn uses the host's own, so a client cannot drop labels by editing them.

use serde::Deserialize;
use triggerfish_sdk::Attachment;
use triggerfish_sdk::channel::Incoming;

use crate::call::Call;
use crate::error::ApiError;

const DEFAULT_CONVERSATION: &str = "default";
const MAX_USER_BYTES: usize = 256;

#[derive(Deserialize)]
struct ChatRequest {
    messages: Vec<Message>,
    stream: Option<bool>,
    user: Option<String>,
    n: Option<u32>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Option<Content>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`content` must be a string or a list of parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

/// A part with no text is an image, audio or a file.
#[derive(Deserialize)]
struct Part {
    text: Option<String>,
}

pub fn read(request_id: &str, body: &[u8]) -> Result<(Call, Incoming), ApiError> {
    let request: ChatRequest = serde_json::from_slice(body).map_err(|error| {
        ApiError::new(400, "invalid_json", format!("The body is not a chat request: {error}."))
    })?;
    if request.n.is_some_and(|choices| choices != 1) {
        return Err(ApiError::invalid("n", "A turn has one answer. Leave `n` out."));
    }
    let conversation = conversation(request.user)?;
    let (content, attachments) = newest_words(request.messages)?;
    let call = Call::new(request_id, request.stream.unwrap_or_default());
    let message = Incoming {
        id: call.message_id(),
        attachments,
        ..Incoming::direct(conversation, "owner".to_owned(), content)
    };
    Ok((call, message))
}

fn conversation(user: Option<String>) -> Result<String, ApiError> {
    let user = user.filter(|user| !user.is_empty());
    match user {
        Some(user) if user.len() > MAX_USER_BYTES || user.contains(char::is_control) => {
            let advice =
                format!("`user` names a session, in one line of at most {MAX_USER_BYTES} bytes.");
            Err(ApiError::invalid("user", &advice))
        }
        _ => Ok(user.unwrap_or_else(|| DEFAULT_CONVERSATION.to_owned())),
    }
}

fn newest_words(messages: Vec<Message>) -> Result<(String, Vec<Attachment>), ApiError> {
    // A user message that is followed by a reply has already been handled.
    let newest = messages
        .into_iter()
        .rfind(|message| !matches!(message.role.as_str(), "system" | "developer"))
        .filter(|message| message.role == "user")
        .ok_or_else(|| {
            ApiError::invalid("messages", "`messages` must end with one whose role is `user`.")
        })?;
    let parts = match newest.content {
        Some(Content::Text(text)) => vec![Part { text: Some(text) }],
        Some(Content::Parts(parts)) => parts,
        None => Vec::new(),
    };
    let texts: Vec<_> = parts.iter().filter_map(|part| part.text.as_deref()).collect();
    let unread =
        Attachment { name: None, media_type: "application/octet-stream".to_owned(), data: None };
    let (text, attachments) = (texts.join("\n"), vec![unread; parts.len() - texts.len()]);
    if text.trim().is_empty() && attachments.is_empty() {
        return Err(ApiError::invalid("messages", "The user's message is empty."));
    }
    Ok((text, attachments))
}
