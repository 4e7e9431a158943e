//! Turns what is typed into messages.

use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::terminal::{self, Input};
use triggerfish_sdk::channel::{ChannelStatus, Incoming, Listener, deliver};

use crate::Cli;

impl Listener for Cli {
    fn connect(_: Option<String>) -> Result<(), Failure> {
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        let content = match terminal::next_input() {
            Input::Closed => return Ok(false),
            Input::Line(line) if matches!(line.trim(), "/quit" | "/exit") => return Ok(false),
            Input::Line(line) => line,
            Input::Interrupt => "/stop".to_owned(),
            Input::Answer((commands, answer)) => {
                let (yes, no) = commands.split_once('\n').unwrap_or_default();
                let agrees =
                    ["y", "yes", "/approve", yes].contains(&answer.trim().to_lowercase().as_str());
                if agrees { yes } else { no }.to_owned()
            }
        };
        let message = Incoming::direct(terminal::info().conversation, "owner".to_owned(), content);
        deliver(&[message], None).map(|()| true)
    }

    fn status() -> ChannelStatus {
        ChannelStatus { connected: true, channel_type: "cli".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {}
}
