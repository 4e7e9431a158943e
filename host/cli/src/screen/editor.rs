//! Line editing, on a thread of its own.
//!
//! At a prompt the editor has the terminal. Between prompts Ctrl-C is a signal, and whatever is
//! typed is gathered here, since the terminal's own line buffer would cut a long paste short.

use std::io::{Write, stderr, stdin};
use std::sync::mpsc::{self as blocking, TryRecvError};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr,
};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use tokio::sync::mpsc;

const HISTORY_LINES: usize = 1000;
/// How long a prompt may be kept waiting by the watch for keys. A paste has no pause this long.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 15_000_000 };

enum Order {
    Remember(Vec<String>),
    Prompt(String),
    SetAside,
}

/// None is the end of input.
type Line = Result<Option<String>>;

/// History stays in memory. A file of it would be an unsealed copy of the conversation.
pub struct Editor {
    orders: blocking::Sender<Order>,
    lines: mpsc::UnboundedReceiver<Line>,
    original: Termios,
}

impl Editor {
    pub fn start() -> Result<Editor> {
        let original = tcgetattr(stdin())?;
        let config =
            Config::builder().auto_add_history(true).max_history_size(HISTORY_LINES)?.build();
        let mut desk = Desk {
            editor: DefaultEditor::with_config(config)?,
            typed: Vec::new(),
            set_aside: Vec::new(),
        };

        let mut key_by_key = original.clone();
        key_by_key.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        key_by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
        tcsetattr(stdin(), OptionalActions::Now, &key_by_key)?;

        let ((orders, queue), (finished, lines)) = (blocking::channel(), mpsc::unbounded_channel());
        let editor = Editor { orders, lines, original };
        std::thread::Builder::new().name("editor".into()).spawn(move || {
            while let Ok(line) = desk.attend(&queue) {
                if line.is_some_and(|line| finished.send(line).is_err()) {
                    return;
                }
            }
        })?;
        Ok(editor)
    }

    pub fn remember(&self, lines: Vec<String>) {
        self.orders.send(Order::Remember(lines)).ok();
    }

    pub fn prompt(&self, text: String) {
        self.orders.send(Order::Prompt(text)).ok();
    }

    /// Keeps what is half typed for the next prompt, so that it is not taken for an answer.
    pub fn set_aside(&self) {
        self.orders.send(Order::SetAside).ok();
    }

    pub async fn next_line(&mut self) -> Line {
        self.lines.recv().await.unwrap_or(Ok(None))
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        tcsetattr(stdin(), OptionalActions::Now, &self.original).ok();
    }
}

struct Desk {
    editor: DefaultEditor,
    typed: Vec<u8>,
    set_aside: Vec<u8>,
}

impl Desk {
    /// Does one small thing, which may finish a line. An order comes before any key that
    /// was pressed after it was given.
    fn attend(&mut self, orders: &blocking::Receiver<Order>) -> Result<Option<Line>, TryRecvError> {
        let has_keys = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&GLANCE))
            .is_ok_and(|ready| ready > 0);
        if !has_keys && self.typed.pop_if(|last| *last == b'\n').is_some() {
            return Ok(Some(Ok(Some(take_text(&mut self.typed)))));
        }
        match orders.try_recv() {
            Ok(Order::Remember(lines)) => {
                lines.into_iter().for_each(|line| drop(self.editor.add_history_entry(line)))
            }
            Ok(Order::SetAside) => self.set_aside.append(&mut self.typed),
            Ok(Order::Prompt(prompt)) => return Ok(Some(self.edit_line(&prompt))),
            Err(TryRecvError::Empty) if has_keys => return Ok(self.read_keys()),
            Err(TryRecvError::Empty) => {}
            Err(gone) => return Err(gone),
        }
        Ok(None)
    }

    fn edit_line(&mut self, prompt: &str) -> Line {
        let mut begun = take_text(&mut self.set_aside) + &take_text(&mut self.typed);
        loop {
            match self.editor.readline_with_initial(prompt, (&std::mem::take(&mut begun), "")) {
                Err(ReadlineError::Interrupted) => crate::note("(Ctrl-D or /quit leaves.)"),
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
