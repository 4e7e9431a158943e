//! The commands that the host reads itself, ahead of any queued message.

use std::sync::Arc;

use triggerfish_gate::HostWords;
use triggerfish_policy::Role;
use triggerfish_sandbox::Purpose;

use super::{Channel, Party};

const HELP: &str = "\
/new      start a clean session (also /clear)
/status   this session's level
/why      how it got there, and what was last stopped
/stop     stop the turn that is running
/approve and /deny answer a request for approval";

#[derive(Debug, PartialEq)]
pub(super) enum Command {
    New,
    Status,
    Why,
    Stop,
    Help,
    /// Without an id, it answers what the sender's own session is waiting on.
    Answer {
        approve: bool,
        id: Option<u32>,
    },
    Unknown,
}

impl Command {
    /// None for an ordinary message, even one that starts with a path.
    pub(super) fn parse(text: &str) -> Option<Command> {
        let mut words = text.trim().strip_prefix('/')?.split_whitespace();
        let name = words
            .next()
            .filter(|name| name.chars().all(|c| c.is_ascii_alphabetic()))?
            .to_lowercase();
        let (argument, more) = (words.next(), words.next());
        Some(match (name.as_str(), argument, more) {
            ("new" | "clear", None, _) => Command::New,
            ("status", None, _) => Command::Status,
            ("why", None, _) => Command::Why,
            ("stop", ..) => Command::Stop,
            ("help", None, _) => Command::Help,
            ("approve" | "deny", id, None) => match id.map(str::parse).transpose() {
                Ok(id) => Command::Answer { approve: name == "approve", id },
                Err(_) => Command::Unknown,
            },
            // Whoever writes "/new, and then..." must not believe that the session is clean.
            (_, None, _) | ("new" | "clear" | "approve" | "deny", ..) => Command::Unknown,
            _ => return None,
        })
    }
}

impl Channel {
    /// What the command does to the queue is done before this returns, so that it comes
    /// between the messages before and after it.
    pub(super) fn obey(self: &Arc<Channel>, party: Party, command: Command) {
        let channel = self.clone();
        let fixed = |purpose, words| Some((purpose, HostWords::Fixed(words)));
        let answer = match command {
            Command::New => {
                let reset = party.slot.reset();
                return self.spawn(party.clone(), async move {
                    match reset.await {
                        Ok(()) => {
                            let words = HostWords::Fixed("Started a clean session. It is PUBLIC.");
                            channel.tell(party, Purpose::Answer, words).await;
                        }
                        Err(error) => channel.report_outage(&party, &error).await,
                    }
                });
            }
            Command::Status => Some((Purpose::Answer, HostWords::Status)),
            Command::Why => Some((Purpose::Answer, HostWords::Why)),
            Command::Help => fixed(Purpose::Answer, HELP),
            Command::Stop if party.slot.stop() => None,
            Command::Stop => fixed(Purpose::Notice, "Nothing is running."),
            Command::Answer { approve, id } => self.answer_approval(&party, approve, id),
            Command::Unknown => fixed(Purpose::Error, "That is not a command. /help lists them."),
        };
        self.spawn(party.clone(), async move {
            if let Some((purpose, words)) = answer {
                channel.tell(party, purpose, words).await;
            }
        });
    }

    pub(crate) fn may_approve(&self, party: &Party) -> bool {
        party.role == Role::Owner && self.setup.access.approvals
    }

    fn answer_approval(
        &self,
        party: &Party,
        approve: bool,
        id: Option<u32>,
    ) -> Option<(Purpose, HostWords<'static>)> {
        if !self.may_approve(party) {
            return Some((
                Purpose::Error,
                HostWords::Fixed(
                    "Only the owner can answer that, on a channel that takes approvals.",
                ),
            ));
        }
        let approvals = &self.gateway.approvals;
        let id = id.or_else(|| approvals.of_session(&party.slot.id));
        match id.and_then(|id| approvals.answer(id, approve, self.scope(party).recipient())) {
            // The turn itself goes on here, which is answer enough.
            Some(asker) if asker == party.slot.id => None,
            Some(_) => Some((
                Purpose::Answer,
                HostWords::Fixed(if approve { "Approved." } else { "Denied." }),
            )),
            None => Some((
                Purpose::Error,
                HostWords::Fixed("Nothing that can be answered here is waiting for approval."),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_from_messages() {
        for (text, command) in [
            (" /Clear\n", Some(Command::New)),
            ("/approve", Some(Command::Answer { approve: true, id: None })),
            ("/deny 123456", Some(Command::Answer { approve: false, id: Some(123_456) })),
            ("/approve everything", Some(Command::Unknown)),
            ("/new then post it", Some(Command::Unknown)),
            ("/nwe", Some(Command::Unknown)),
            ("/etc/hosts", None),
            ("/tmp is full, why?", None),
            ("new", None),
        ] {
            assert_eq!(Command::parse(text), command, "{text:?}");
        }
    }
}
