//! How a command reaches the gateway. One process holds the home and runs every command,
//! its own and those that others send over a socket, in the same way.

mod holder;
mod socket;

use std::io::{IsTerminal, stderr, stdin, stdout};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use triggerfish_channels::Outcome;
use triggerfish_registry::Home;

use crate::args::{Command, SecretCommand, StorageCommand};
use crate::questions::ask_secret;
use crate::{note, screen};

const RETRY: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(3);
/// How far either end may run ahead of the other.
const FRAMES_AHEAD: usize = 64;

/// A command, with all that only its own process can know.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub command: Command,
    pub json: bool,
    /// For `secret set`.
    pub secret: String,
    pub interactive: bool,
    pub colour: bool,
}

/// How long a command may run. A holder takes on nothing that would outlast what it has in
/// hand, or `session list` could find itself waiting for someone's chat to end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifespan {
    Brief,
    Turn,
    Open,
}

/// From the gateway to the person.
#[derive(Serialize, Deserialize)]
pub enum Frame {
    Accepted,
    Write {
        text: String,
        is_diagnostic: bool,
    },
    /// Earlier messages, for the line editor to recall.
    History(Vec<String>),
    Prompt(String),
    Ask {
        text: String,
        token: String,
    },
    /// Its answer comes back as a line.
    AskSecret(String),
    Exit {
        success: bool,
    },
}

/// From the person to the gateway.
#[derive(Serialize, Deserialize)]
pub enum Input {
    Line(String),
    Answer {
        token: String,
        text: String,
    },
    Interrupt,
    /// SIGHUP, to `serve`.
    Hangup,
    Closed,
}

/// One end of a command's connection.
pub struct End<Sent, Received> {
    pub sender: mpsc::Sender<Sent>,
    pub receiver: mpsc::Receiver<Received>,
}

pub fn pair() -> (End<Input, Frame>, End<Frame, Input>) {
    let (inputs, frames) = (mpsc::channel(FRAMES_AHEAD), mpsc::channel(FRAMES_AHEAD));
    (End { sender: inputs.0, receiver: frames.1 }, End { sender: frames.0, receiver: inputs.1 })
}

impl Request {
    pub fn new(mut command: Command, json: bool) -> Result<Request> {
        let mut secret = String::new();
        match &mut command {
            Command::Storage(StorageCommand::Export { file: path })
            | Command::Backup { file: path } => *path = std::path::absolute(&path)?,
            Command::Connect { way, .. } if !stdin().is_terminal() => {
                way.token = !(way.browser || way.device)
            }
            Command::Secret(SecretCommand::Set { name }) => {
                secret = ask_secret(&format!("Value of {name}"))?
            }
            _ => {}
        }
        let is_open_chat = matches!(command, Command::Chat { message: None, .. });
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
        Ok(Request {
            interactive: is_open_chat && !json && stdin().is_terminal() && stdout().is_terminal(),
            colour: stderr().is_terminal() && !is_plain,
            command,
            json,
            secret,
        })
    }

    pub fn lifespan(&self) -> Lifespan {
        match self.command {
            Command::Chat { message: None, .. } | Command::Serve | Command::Console { .. } => {
                Lifespan::Open
            }
            Command::Chat { .. }
            | Command::Storage(StorageCommand::Migrate(_))
            | Command::Tool(_)
            | Command::Connect { .. } => Lifespan::Turn,
            _ => Lifespan::Brief,
        }
    }
}

/// Runs `request` here if the home is free, and otherwise in the process that holds it.
pub async fn run(home: &Home, request: Request) -> Result<Outcome> {
    // On a task of its own, since a suspended holder accepts a connection and says nothing.
    let remark = tokio::spawn(async {
        tokio::time::sleep(PATIENCE).await;
        note(
            "Waiting for the triggerfish process that holds this home. If it is suspended, resume \
             it with `fg`.",
        );
    });
    loop {
        if let Some(lock) = home.try_lock()? {
            remark.abort();
            return holder::hold(home, lock, request).await;
        }
        if let Some(end) = socket::offer(home, &request).await? {
            remark.abort();
            return screen::attend(end, &request).await;
        }
        tokio::time::sleep(RETRY).await;
    }
}
