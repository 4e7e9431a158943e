//! Reading a stored conversation: how far a turn got, and what a model is shown of it.

use std::collections::HashSet;

use triggerfish_gate::{Entry, Message, Part, Speaker, ToolCall, ToolResult};

use crate::channel::Delivery;

const INTERRUPTED: &str = "The call was interrupted, and may or may not have taken effect. Do not repeat it unless the user asks.";

/// How far the turn for a delivery has got.
pub(super) enum Progress {
    New,
    AwaitingModel,
    InToolCall,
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
        match turn.last() {
            _ if calls > results => Progress::InToolCall,
            Some(last) if last.speaker == Speaker::Assistant => {
                Progress::Answered { position, reply: last.text() }
            }
            _ if position + 1 < entries.len() => Progress::Superseded,
            _ => Progress::AwaitingModel,
        }
    }
}

/// Gives each call an id of its own, where the provider did not.
pub(super) fn name_calls(message: &mut Message, position: usize) {
    let mut seen = HashSet::new();
    for (index, part) in message.parts.iter_mut().enumerate() {
        if let Part::ToolCall(call) = part
            && (call.id.is_empty() || !seen.insert(call.id.clone()))
        {
            call.id = format!("call_{position}_{index}");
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
    let mut entries = entries.iter().map(|entry| &entry.message).peekable();
    while let Some(message) = entries.next() {
        messages.push(message.clone());
        for call in message.tool_calls() {
            let stored = entries.next_if(|next| next.speaker == Speaker::Tool).cloned();
            messages.push(stored.unwrap_or_else(|| result_of(call, INTERRUPTED.to_owned(), true)));
        }
    }
    messages
}

/// Retells calls and results as text, for a model that knows nothing of tools.
pub(super) fn retell_tools(messages: &mut [Message]) {
    for message in messages {
        if message.speaker == Speaker::Tool {
            message.speaker = Speaker::User;
        }
        for part in &mut message.parts {
            match part {
                Part::Text(_) => {}
                Part::ToolCall(call) => {
                    *part = Part::Text(format!("(called {} with {})", call.name, call.arguments))
                }
                Part::ToolResult(result) => {
                    *part = Part::Text(format!("({} returned {})", result.name, result.content))
                }
            }
        }
    }
}
