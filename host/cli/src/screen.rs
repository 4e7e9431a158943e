//! A command's own process: it draws what the gateway sends, and reads what is typed.

mod editor;

use std::io::{ErrorKind, IsTerminal, Write, stderr, stdin, stdout};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use futures::future::OptionFuture;
use rustix::termios::{QueueSelector, tcflush};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::codec::{FramedRead, LinesCodec};
use triggerfish_channels::Outcome;

use crate::args::Command;
use crate::link::{End, Frame, Input, Lifespan, Request};
use crate::questions::ask_secret;
use editor::Editor;

/// More than any message may be, so that the gateway is the one to say so.
const LINE_BYTES: usize = 4 << 20;

const HOLDER_STOPPED: &str =
    "the triggerfish process that held this home has stopped; run this again";

/// Where lines come from.
enum Keyboard {
    Editor(Editor),
    /// Read only when a line is wanted, so that the rest is left to whoever comes next.
    Plain(FramedRead<tokio::io::Stdin, LinesCodec>),
}

/// What the gateway is waiting for.
enum Wanted {
    Nothing,
    Message,
    Answer { token: String },
}

struct Screen {
    keyboard: Keyboard,
    wanted: Wanted,
    /// For `chat -m`: the message, until it is sent.
    only_message: Option<Option<String>>,
}

/// Attends to a command until it ends.
pub async fn attend(mut end: End<Input, Frame>, request: &Request) -> Result<Outcome> {
    let keyboard = if request.interactive {
        Keyboard::Editor(Editor::start()?)
    } else {
        Keyboard::Plain(FramedRead::new(
            tokio::io::stdin(),
            LinesCodec::new_with_max_length(LINE_BYTES),
        ))
    };
    let only_message = match &request.command {
        Command::Chat { message: Some(message), .. } => Some(Some(message.clone())),
        _ => None,
    };
    let mut screen = Screen { keyboard, wanted: Wanted::Nothing, only_message };
    let mut interrupts = (request.lifespan() > Lifespan::Brief
        && !matches!(request.command, Command::Connect { .. }))
    .then(|| signal(SignalKind::interrupt()))
    .transpose()?;
    let mut terminations = matches!(request.command, Command::Serve | Command::Console { .. })
        .then(|| signal(SignalKind::terminate()))
        .transpose()?;
    let is_server = matches!(request.command, Command::Serve);
    let mut hangups = is_server.then(|| signal(SignalKind::hangup())).transpose()?;
    let mut is_unheeded = false;

    loop {
        let input = tokio::select! {
            frame = end.receiver.recv() => {
                is_unheeded = false;
                match frame.context(HOLDER_STOPPED)? {
                    Frame::Exit { success: true } => return Ok(Outcome::Clean),
                    Frame::Exit { success: false } => return Ok(Outcome::Troubled),
                    Frame::AskSecret(question) => {
                        Some(Input::Line(tokio::task::block_in_place(|| ask_secret(&question))?))
                    }
                    frame => match screen.draw(frame) {
                        // A server outlives its terminal.
                        Err(_) if is_server => None,
                        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                            return Ok(Outcome::Troubled);
                        }
                        drawn => drawn.context("could not write the output")?,
                    },
                }
            }
            input = screen.read() => Some(input?),
            Some(()) = next(&mut hangups) => Some(Input::Hangup),
            Some(()) = next(&mut terminations) => Some(Input::Interrupt),
            Some(()) = next(&mut interrupts) => {
                let is_repeat = std::mem::replace(&mut is_unheeded, true);
                if is_repeat || matches!(screen.wanted, Wanted::Message) {
                    bail!("interrupted");
                }
                Some(Input::Interrupt)
            }
        };
        if let Some(input) = input {
            // If the gateway has gone, the next frame says so.
            end.sender.send(input).await.ok();
        }
    }
}

/// Waits for `work`, unless the process is told to stop first.
pub async fn until_signal(work: impl Future) -> Result<()> {
    let (mut interrupts, mut terminations) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = work => {}
        _ = interrupts.recv() => {}
        _ = terminations.recv() => {}
    }
    Ok(())
}

async fn next(signal: &mut Option<Signal>) -> Option<()> {
    OptionFuture::from(signal.as_mut().map(Signal::recv)).await?
}

impl Screen {
    /// Returns the input, where a frame asks for one that needs no typing.
    fn draw(&mut self, frame: Frame) -> std::io::Result<Option<Input>> {
        if matches!(self.wanted, Wanted::Answer { .. }) {
            self.wanted = Wanted::Nothing;
            writeln!(stderr())?;
        }
        match (frame, &mut self.keyboard) {
            (Frame::Write { text, is_diagnostic: true }, _) => crate::logging::diagnostic(&text)?,
            (Frame::Write { text, .. }, _) => {
                stdout().write_all(text.as_bytes())?;
                stdout().flush()?;
            }
            (Frame::History(lines), Keyboard::Editor(editor)) => editor.remember(lines),
            (Frame::Prompt(text), Keyboard::Editor(editor)) => editor.prompt(text),
            (Frame::Prompt(_), Keyboard::Plain(_)) => match &mut self.only_message {
                Some(message) => {
                    return Ok(Some(message.take().map_or(Input::Closed, Input::Line)));
                }
                None => self.wanted = Wanted::Message,
            },
            (Frame::Ask { text, token }, keyboard) => {
                // A "y" typed before the question was shown is no answer to it.
                tcflush(stdin(), QueueSelector::IFlush).ok();
                if let Keyboard::Editor(editor) = keyboard {
                    editor.set_aside();
                }
                stderr().write_all(text.as_bytes())?;
                self.wanted = Wanted::Answer { token };
            }
            (Frame::History(_) | Frame::Accepted | Frame::AskSecret(_) | Frame::Exit { .. }, _) => {
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> Result<Input> {
        let line = match (&mut self.keyboard, &self.wanted) {
            (Keyboard::Editor(editor), _) => editor.next_line().await,
            (Keyboard::Plain(_), Wanted::Nothing) => std::future::pending().await,
            (Keyboard::Plain(lines), _) => lines.next().await.transpose().map_err(Into::into),
        };
        let line =
            line.context("could not read standard input, which must be lines of UTF-8 text")?;
        Ok(match (std::mem::replace(&mut self.wanted, Wanted::Nothing), line) {
            (Wanted::Answer { token }, line) => {
                if line.is_none() || !stdin().is_terminal() {
                    writeln!(stderr())?;
                }
                Input::Answer { token, text: line.unwrap_or_default() }
            }
            (_, Some(line)) => Input::Line(line),
            (_, None) => Input::Closed,
        })
    }
}
