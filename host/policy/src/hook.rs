//! The five hooks and what each is asked.

use serde_json::Value;

use crate::spelling::spelled_enum;
use crate::{Content, Label, Level, Session, Sink, ToolProfile};

spelled_enum! {
    /// A point that data must pass.
    pub enum Hook as "a hook" {
        /// Something is about to enter a conversation.
        PreContextInjection = "PRE_CONTEXT_INJECTION",
        /// A tool is about to run.
        PreToolCall = "PRE_TOOL_CALL",
        /// A tool has returned.
        PostToolResponse = "POST_TOOL_RESPONSE",
        /// Something is about to leave the host.
        PreOutput = "PRE_OUTPUT",
        /// A secret is about to be used.
        SecretAccess = "SECRET_ACCESS",
    }
}

/// Which secret is wanted.
#[derive(Debug, Clone, Copy)]
pub enum Credential<'a> {
    /// The one that the owner bound to this sink.
    BoundTo(&'a Sink),
    /// One of the gateway's own.
    System,
}

/// A question for a hook. `tool` is the call during which it arises, if there is one.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are named for what they hold")]
pub enum HookInput<'a> {
    /// May `content`, labelled `label`, enter the conversation?
    ContextInjection { tool: Option<&'a str>, label: Label, content: &'a dyn Content },
    /// May this tool run? `tool` is none if no active plugin has the name asked for.
    ToolCall { tool: Option<&'a ToolProfile>, arguments: &'a Value, is_vouched_for: bool },
    /// May this result be used? `claimed` is the highest label that the plugin gave it.
    ToolResponse { tool: &'a ToolProfile, claimed: Level, content: &'a dyn Content },
    /// May `content` go to `sink`?
    Output { tool: Option<&'a str>, sink: &'a Sink, content: &'a dyn Content },
    /// May this secret be used?
    SecretAccess { tool: Option<&'a str>, credential: Credential<'a> },
}

impl<'a> HookInput<'a> {
    /// The hook that answers this question.
    pub fn hook(&self) -> Hook {
        match self {
            HookInput::ContextInjection { .. } => Hook::PreContextInjection,
            HookInput::ToolCall { .. } => Hook::PreToolCall,
            HookInput::ToolResponse { .. } => Hook::PostToolResponse,
            HookInput::Output { .. } => Hook::PreOutput,
            HookInput::SecretAccess { .. } => Hook::SecretAccess,
        }
    }

    /// The tool concerned.
    pub fn tool(&self) -> Option<&'a str> {
        match *self {
            HookInput::ToolCall { tool, .. } => tool.map(|tool| tool.name.as_str()),
            HookInput::ToolResponse { tool, .. } => Some(&tool.name),
            HookInput::ContextInjection { tool, .. }
            | HookInput::Output { tool, .. }
            | HookInput::SecretAccess { tool, .. } => tool,
        }
    }

    /// The data's own label, for the hooks that let data in.
    pub fn incoming_label(&self) -> Option<Label> {
        match *self {
            HookInput::ContextInjection { label, .. } => Some(label),
            HookInput::ToolResponse { tool, claimed, .. } => {
                Some(Label { level: claimed, outside_content: tool.outside_content })
            }
            _ => None,
        }
    }

    /// Data on its way in is evaluated at the taint that it will give the session.
    pub fn judged_taint(&self, session: &Session) -> Label {
        session.taint().join(self.incoming_label().unwrap_or(Label::CLEAN))
    }

    /// The data being evaluated.
    pub fn content(&self) -> Option<&'a dyn Content> {
        match *self {
            HookInput::ToolCall { arguments, .. } => Some(arguments),
            HookInput::ContextInjection { content, .. }
            | HookInput::ToolResponse { content, .. }
            | HookInput::Output { content, .. } => Some(content),
            HookInput::SecretAccess { .. } => None,
        }
    }

    /// Where it would go.
    pub fn sink(&self) -> Option<&'a Sink> {
        match *self {
            HookInput::Output { sink, .. }
            | HookInput::SecretAccess { credential: Credential::BoundTo(sink), .. } => Some(sink),
            _ => None,
        }
    }
}
