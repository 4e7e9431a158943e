//! Line editing, on a thread of its own.
//!
//! At a prompt the editor has the terminal. Between prompts the terminal is left as it was, so
//! Ctrl-C is a signal and whole lines, such as `/stop` or an answer, still come through.

use std::io::stdin;
use std::sync::mpsc::{self as blocking, TryRecvError};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use tokio::sync::mpsc;

const HISTORY_LINES: usize = 1000;
/// How long a prompt may be kept waiting by the watch for lines.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 15_000_000 };
/// The longest line that a terminal holds when no editor has it.
const TERMINAL_LINE_BYTES: usize = 4096;

enum Order {
    Remember(Vec<String>),
    Prompt(String),
}

/// History stays in memory. A file of it would be an unsealed copy of the conversation.
pub struct Editor {
    orders: blocking::Sender<Order>,
    /// None is the end of input.
    lines: mpsc::UnboundedReceiver<Result<Option<String>>>,
    original: Termios,
}

impl Editor {
    pub fn start() -> Result<Editor> {
        let original = tcgetattr(stdin())?;
        let config =
            Config::builder().auto_add_history(true).max_history_size(HISTORY_LINES)?.build();
        let mut editor = DefaultEditor::with_config(config)?;
        let ((orders, queue), (typed, lines)) = (blocking::channel(), mpsc::unbounded_channel());
        std::thread::Builder::new().name("editor".into()).spawn(move || {
            loop {
                let line = match queue.try_recv() {
                    Ok(Order::Remember(lines)) => {
                        lines.into_iter().for_each(|line| drop(editor.add_history_entry(line)));
                        continue;
                    }
                    Ok(Order::Prompt(prompt)) => edit_line(&mut editor, &prompt),
                    Err(TryRecvError::Empty) if has_line() => read_line(),
                    Err(TryRecvError::Empty) => continue,
                    Err(TryRecvError::Disconnected) => return,
                };
                if typed.send(line).is_err() {
                    return;
                }
            }
        })?;
        Ok(Editor { orders, lines, original })
    }

    pub fn remember(&self, lines: Vec<String>) {
        self.orders.send(Order::Remember(lines)).ok();
    }

    pub fn prompt(&self, text: String) {
        self.orders.send(Order::Prompt(text)).ok();
    }

    pub async fn next_line(&mut self) -> Result<Option<String>> {
        self.lines.recv().await.unwrap_or(Ok(None))
    }
}

impl Drop for Editor {
    /// The thread may still be at a prompt, with the terminal in raw mode.
    fn drop(&mut self) {
        tcsetattr(stdin(), OptionalActions::Now, &self.original).ok();
    }
}

fn edit_line(editor: &mut DefaultEditor, prompt: &str) -> Result<Option<String>> {
    loop {
        match editor.readline(prompt) {
            Err(ReadlineError::Interrupted) => crate::note("(Ctrl-D or /quit leaves.)"),
            Err(ReadlineError::Eof) => return Ok(None),
            line => return Ok(Some(line?)),
        }
    }
}

fn has_line() -> bool {
    poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&GLANCE)).is_ok_and(|ready| ready > 0)
}

/// Unbuffered, so that nothing is held back from the editor.
fn read_line() -> Result<Option<String>> {
    let mut line = Vec::with_capacity(TERMINAL_LINE_BYTES);
    let length = rustix::io::read(stdin(), rustix::buffer::spare_capacity(&mut line))?;
    Ok((length > 0).then(|| String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned()))
}
