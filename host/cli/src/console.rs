//! The person who ran a command, as the process that holds the home sees them.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use tokio::sync::{Mutex, mpsc};
use triggerfish_policy::visible;
use triggerfish_sandbox::{Terminal, TerminalInfo, TerminalInput};

use crate::link::{End, Frame, Input, Request};

pub struct Console {
    frames: mpsc::Sender<Frame>,
    inputs: Mutex<mpsc::Receiver<Input>>,
    pub json: bool,
    pub interactive: bool,
    colour: bool,
}

impl Console {
    pub fn new(end: End<Frame, Input>, request: &Request) -> Arc<Console> {
        let Request { json, interactive, colour, .. } = *request;
        Arc::new(Console {
            frames: end.sender,
            inputs: Mutex::new(end.receiver),
            json,
            interactive,
            colour,
        })
    }

    /// If the person has gone, the command still runs to its end.
    pub async fn send(&self, frame: Frame) {
        self.frames.send(frame).await.ok();
    }

    /// A command's result: `data` under `--json`, and otherwise `text`.
    pub async fn show(&self, data: &impl Serialize, text: &str) -> Result<()> {
        let text = if self.json { &serde_json::to_string_pretty(data)? } else { text };
        self.send(Frame::Write { text: visible(text.trim_end()) + "\n", is_diagnostic: false })
            .await;
        Ok(())
    }

    pub async fn note(&self, text: &str) {
        self.send(Frame::Write { text: visible(text) + "\n", is_diagnostic: true }).await;
    }

    pub async fn next_input(&self) -> Input {
        self.inputs.lock().await.recv().await.unwrap_or(Input::Closed)
    }

    /// This console as the terminal channel's device.
    pub fn terminal(
        self: &Arc<Console>,
        conversation: String,
        structured: bool,
    ) -> Arc<dyn Terminal> {
        Arc::new(Attached { console: self.clone(), conversation, structured })
    }
}

struct Attached {
    console: Arc<Console>,
    conversation: String,
    structured: bool,
}

#[async_trait::async_trait]
impl Terminal for Attached {
    fn info(&self) -> TerminalInfo {
        let Console { interactive, colour, .. } = *self.console;
        TerminalInfo {
            conversation: self.conversation.clone(),
            interactive,
            colour,
            structured: self.structured,
        }
    }

    async fn write(&self, text: String, is_diagnostic: bool) {
        self.console.send(Frame::Write { text, is_diagnostic }).await;
    }

    async fn prompt(&self, text: String) {
        self.console.send(Frame::Prompt(text)).await;
    }

    async fn ask(&self, text: String, token: String) {
        self.console.send(Frame::Ask { text, token }).await;
    }

    async fn next_input(&self) -> TerminalInput {
        match self.console.next_input().await {
            Input::Line(line) => TerminalInput::Line(line),
            Input::Answer { token, text } => TerminalInput::Answer((token, text)),
            Input::Interrupt => TerminalInput::Interrupt,
            Input::Closed | Input::Hangup => TerminalInput::Closed,
        }
    }
}
