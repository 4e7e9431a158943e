//! Reading a stored conversation: how far a turn got, and what a model is shown of it.

use triggerfish_gate::{Entry, Message, Part, Speaker, ToolCall, ToolResult};

use crate::channel::Delivery;

const INTERRUPTED: &str = "The call was interrupted, and may or may not have taken effect. Do not \
                           repeat it unless the user asks.";

/// How far the turn for a delivery has got.
pub(super) enum Progress {
    New,
    AwaitingModel,
    InToolCall,
    /// The first of these calls was waiting for approval, and none of them has run.
    Parked(Vec<ToolCall>),
    /// The reply is stored, and may not have gone out.
    Answered {
        position: usize,
        reply: String,
    },
    /// The platform delivered an earlier message again.
    Repeated,
    /// The conversation has moved on without it.
    Superseded,
}

impl Progress {
    pub(super) fn of(delivery: &Delivery, entries: &[Entry]) -> Progress {
        let mut origins =
            entries.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.origin.as_ref()?)));
        let is_same = |id: &String| !id.is_empty() && *id == delivery.message_id;
        let found = origins
            .find(|(_, origin)| origin.delivery == delivery.id || is_same(&origin.message_id));
        let Some((start, origin)) = found else { return Progress::New };
        if origin.delivery != delivery.id {
            return Progress::Repeated;
        }

        let later = entries.iter().skip(start + 1).map(|entry| &entry.message);
        let turn: Vec<_> = later.take_while(|message| message.speaker != Speaker::User).collect();
        let calls: usize = turn.iter().map(|message| message.tool_calls().count()).sum();
        let results = turn.iter().filter(|message| message.speaker == Speaker::Tool).count();
        let position = start + turn.len();
        let is_parked = position + 1 == entries.len()
            && delivery
                .question
                .as_ref()
                .is_some_and(|question| question.position == entries.len());
        match turn.last() {
            _ if calls > results && is_parked => Progress::Parked(
                turn.iter()
                    .flat_map(|message| message.tool_calls())
                    .skip(results)
                    .cloned()
                    .collect(),
            ),
            _ if calls > results => Progress::InToolCall,
            Some(last) if last.speaker == Speaker::Assistant => {
                Progress::Answered { position, reply: last.text() }
            }
            _ if position + 1 < entries.len() => Progress::Superseded,
            _ => Progress::AwaitingModel,
        }
    }
}

pub(super) fn result_of(call: &ToolCall, content: String, is_error: bool) -> Message {
    let result =
        ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error };
    Message::new(Speaker::Tool, Part::ToolResult(result))
}

/// The conversation with a result for every call, which model services insist on.
pub(super) fn for_model(entries: &[Entry]) -> Vec<Message> {
    let mut messages = Vec::with_capacity(entries.len());
    // A summary may end between a call and its result.
    let mut entries = entries
        .iter()
        .map(|entry| &entry.message)
        .skip_while(|message| message.speaker == Speaker::Tool)
        .peekable();
    while let Some(message) = entries.next() {
        messages.push(message.clone());
        for call in message.tool_calls() {
            let stored = entries.next_if(|next| next.speaker == Speaker::Tool).cloned();
            messages.push(stored.unwrap_or_else(|| result_of(call, INTERRUPTED.to_owned(), true)));
        }
    }
    messages
}
