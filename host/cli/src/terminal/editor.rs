//! Line editing, on a thread of its own.
//!
//! At a prompt the editor has the terminal. Between prompts Ctrl-C is a signal, and whatever is
//! typed is buffered here, since the terminal's own line buffer would truncate a long paste.

use std::io::{Write, stderr, stdin};
use std::sync::mpsc::{self as blocking, TryRecvError};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use tokio::sync::mpsc;

const HISTORY_LINES: usize = 1000;
/// The longest that polling for keys delays a prompt. A paste has no pause this long.
const POLL_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 15_000_000 };

pub enum Task {
    Recall(Vec<String>),
    Prompt(String),
    /// Keep what is half typed for the next prompt, so that it is not taken for an answer.
    Stash,
}

/// None is the end of input.
type Line = Result<Option<String>>;

/// History stays in memory. A file of it would be an unencrypted copy of the conversation.
pub struct Editor {
    tasks: blocking::Sender<Task>,
    lines: mpsc::UnboundedReceiver<Line>,
    original: Termios,
}

impl Editor {
    pub fn start() -> Result<Editor> {
        let original = termios::tcgetattr(stdin())?;
        let config = Config::builder().auto_add_history(true).max_history_size(HISTORY_LINES)?;
        let editor = DefaultEditor::with_config(config.build())?;
        let mut worker = Worker { editor, typed: Vec::new(), stashed: Vec::new() };

        let mut unbuffered = original.clone();
        unbuffered.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        unbuffered.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(stdin(), OptionalActions::Now, &unbuffered)?;

        let (tasks, queue) = blocking::channel();
        let (finished, lines) = mpsc::unbounded_channel();
        let editor = Editor { tasks, lines, original };
        std::thread::Builder::new().name("editor".into()).spawn(move || {
            while let Ok(line) = worker.step(&queue) {
                if line.is_some_and(|line| finished.send(line).is_err()) {
                    return;
                }
            }
        })?;
        Ok(editor)
    }

    pub fn send(&self, task: Task) {
        self.tasks.send(task).ok();
    }

    pub async fn next_line(&mut self) -> Line {
        self.lines.recv().await.unwrap_or(Ok(None))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        termios::tcsetattr(stdin(), OptionalActions::Now, &self.original).ok();
    }
}

struct Worker {
    editor: DefaultEditor,
    typed: Vec<u8>,
    stashed: Vec<u8>,
}

impl Worker {
    /// May finish a line. A task is handled before any key that was pressed after it was sent.
    fn step(&mut self, tasks: &blocking::Receiver<Task>) -> Result<Option<Line>, TryRecvError> {
        let has_keys = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&POLL_TIMEOUT))
            .is_ok_and(|ready| ready > 0);
        if !has_keys && self.typed.pop_if(|last| *last == b'\n').is_some() {
            return Ok(Some(Ok(Some(take_text(&mut self.typed)))));
        }
        match tasks.try_recv() {
            Ok(Task::Recall(lines)) => {
                lines.into_iter().for_each(|line| drop(self.editor.add_history_entry(line)))
            }
            Ok(Task::Stash) => self.stashed.append(&mut self.typed),
            Ok(Task::Prompt(prompt)) => return Ok(Some(self.edit_line(&prompt))),
            Err(TryRecvError::Empty) if has_keys => return Ok(self.read_keys()),
            Err(TryRecvError::Empty) => {}
            Err(gone) => return Err(gone),
        }
        Ok(None)
    }

    fn edit_line(&mut self, prompt: &str) -> Line {
        let mut begun = take_text(&mut self.stashed) + &take_text(&mut self.typed);
        loop {
            match self.editor.readline_with_initial(prompt, (&std::mem::take(&mut begun), "")) {
                Err(ReadlineError::Interrupted) => crate::output::note("(Ctrl-D or /quit leaves.)"),
                Err(ReadlineError::Eof) => return Ok(None),
                line => return Ok(Some(line?)),
            }
        }
    }

    /// Unbuffered, so that nothing is held back from the editor.
    fn read_keys(&mut self) -> Option<Line> {
        const END_OF_INPUT: u8 = 4;
        let mut keys = Vec::with_capacity(4096);
        match rustix::io::read(stdin(), rustix::buffer::spare_capacity(&mut keys)) {
            Err(error) => return Some(Err(error.into())),
            Ok(_) if keys.is_empty() || keys == [END_OF_INPUT] => return Some(Ok(None)),
            // An arrow or function key.
            Ok(_) if keys.starts_with(b"\x1b") && keys.len() < 8 => return None,
            Ok(_) => {}
        }
        let mut echo = Vec::new();
        for key in keys {
            match key {
                b'\x7f' | b'\x08' => {
                    let mut text = take_text(&mut self.typed);
                    echo.extend(text.pop().map_or("", |_| "\x08 \x08").bytes());
                    self.typed = text.into_bytes();
                }
                b'\n' | b'\t' | b' '.. => {
                    self.typed.push(key);
                    echo.push(key);
                }
                _ => {}
            }
        }
        stderr().write_all(&echo).ok();
        None
    }
}

fn take_text(bytes: &mut Vec<u8>) -> String {
    String::from_utf8_lossy(&std::mem::take(bytes)).into_owned()
}
