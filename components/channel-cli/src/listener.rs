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
        let said = match terminal::next_input() {
            Input::Closed => return Ok(false),
            Input::Line(line) => vec![line],
            Input::Interrupt => vec!["/stop".to_owned()],
            Input::Answer((commands, answer)) => {
                let mut offered = commands.lines();
                let (yes, no) =
                    (offered.next().unwrap_or_default(), offered.next().unwrap_or_default());
                match answer.trim().to_lowercase().as_str() {
                    "y" | "yes" => vec![yes.to_owned()],
                    "n" | "no" | "" => vec![no.to_owned()],
                    command if command.starts_with('/') && !command.contains(' ') => vec![answer],
                    command if commands.lines().any(|offered| offered == command) => vec![answer],
                    // Any other input denies the request, and is then sent as a message.
                    _ => vec![no.to_owned(), answer],
                }
            }
        };
        if said.iter().any(|line| matches!(line.trim(), "/quit" | "/exit")) {
            return Ok(false);
        }
        let message =
            |content| Incoming::direct(terminal::info().conversation, "owner".to_owned(), content);
        deliver(&said.into_iter().map(message).collect::<Vec<_>>(), None).map(|()| true)
    }

    fn status() -> ChannelStatus {
        ChannelStatus { connected: true, channel_type: "cli".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {}
}
