//! Model providers.
//!
//! Implement [`Provider`] and use [`export_provider!`](crate::export_provider).

pub mod chat_completions;
mod errors;
mod events;

pub use errors::failure_of;
pub use events::server_sent_events;

pub use crate::llm_world::exports::triggerfish::api::llm::{
    Completion, Guest as Provider, Message, Options, Part, Role, StopReason, Tool, ToolCall,
    ToolResult, Usage,
};
pub use crate::llm_world::triggerfish::api::llm_stream::text as stream_text;

impl Message {
    /// Its text parts, joined.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

impl Completion {
    /// A finished assistant message of `text`, if there is any, and then `calls`.
    pub fn new(text: String, calls: Vec<ToolCall>) -> Completion {
        let stop_reason =
            if calls.is_empty() { StopReason::Finished } else { StopReason::ToolCalls };
        let text = (!text.is_empty()).then_some(Part::Text(text));
        let parts = text.into_iter().chain(calls.into_iter().map(Part::ToolCall)).collect();
        let message =
            Message { role: Role::Assistant, parts, provider_data: None, extras: Vec::new() };
        Completion { message, stop_reason, usage: None, extras: Vec::new() }
    }
}

/// Makes a type that implements [`Provider`] this component's provider.
#[macro_export]
macro_rules! export_provider {
    ($provider:ident) => {
        $crate::llm_world::export_llm_world!($provider with_types_in $crate::llm_world);
    };
}
