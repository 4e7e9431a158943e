//! Recognising the commands that the host runs itself, ahead of any queued message.

use triggerfish_policy::{Answer, Trust};

pub(crate) const HELP: &str = "\
/new      start a clean session (also /clear)
/status   this session's level
/why      how it got there, and what was last stopped
/stop     stop the turn that is running
/approve, /deny and /always answer a request for approval
/rules and /revoke are for what /always has approved
/remember TEXT keeps your words for later sessions, and /forget drops them
/share lets chats below this one have them too
/notifications shows those that are waiting
/connect and /disconnect are for your accounts at services
/review, /classify and /block are for plugins that await review";

#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    New,
    Status,
    Why,
    Stop,
    Help,
    /// Without an id, it answers what the sender's own session is waiting on.
    Answer {
        answer: Answer,
        id: Option<u32>,
    },
    Pair(String),
    Account(AccountCommand),
    Review(ReviewCommand),
    /// Any command in a message with forwarded or quoted text.
    Quoted,
    Unknown,
}

#[derive(Debug, PartialEq)]
pub(crate) enum AccountCommand {
    /// With no text, lists them.
    Remember(Option<String>),
    Forget(usize),
    Share(usize),
    Rules,
    Revoke(u32),
    Notifications,
    Connect(Option<String>),
    /// `/connect` with more than a service's name.
    PastedToken,
    Disconnect(String),
}

#[derive(Debug, PartialEq)]
pub(crate) enum ReviewCommand {
    List,
    Inspect(String),
    Mark(String, Trust),
}

impl Command {
    /// None for an ordinary message, even one that starts with a path.
    pub(crate) fn parse(text: &str) -> Option<Command> {
        use AccountCommand::{Connect, Disconnect, Forget, Remember, Revoke, Share};
        use Command::{Account, Review};

        let text = text.trim().strip_prefix('/')?;
        let mut words = text.split_whitespace();
        let name = words.next().filter(|name| name.chars().all(|c| c.is_ascii_alphabetic()))?;
        let name = name.to_lowercase();
        let (argument, more) = (words.next(), words.next());
        Some(match (name.as_str(), argument, more) {
            ("new" | "clear", None, _) => Command::New,
            ("status", None, _) => Command::Status,
            ("why", None, _) => Command::Why,
            ("stop", ..) => Command::Stop,
            ("help", None, _) => Command::Help,
            ("review", None, _) => Review(ReviewCommand::List),
            ("review", Some(name), None) => Review(ReviewCommand::Inspect(name.into())),
            ("block", Some(name), None) => Review(ReviewCommand::Mark(name.into(), Trust::Blocked)),
            ("classify", Some(name), Some(level))
                if let (Ok(level), None) = (level.parse(), words.next()) =>
            {
                Review(ReviewCommand::Mark(name.into(), Trust::Classified(level)))
            }
            ("approve" | "deny" | "always", id, None)
                if let Ok(id) = id.map(str::parse).transpose() =>
            {
                let answer = match name.as_str() {
                    "approve" => Answer::Approve,
                    "always" => Answer::Always,
                    _ => Answer::Deny,
                };
                Command::Answer { answer, id }
            }
            ("pair", Some(start), rest) => {
                Command::Pair(format!("{start}{}", rest.unwrap_or_default()))
            }
            ("remember", ..) => {
                let note = text.trim().split_once(char::is_whitespace);
                Account(Remember(note.map(|(_, rest)| rest.to_owned())))
            }
            ("forget", Some(id), None) if let Ok(id) = id.parse() => Account(Forget(id)),
            ("share", Some(id), None) if let Ok(id) = id.parse() => Account(Share(id)),
            ("revoke", Some(id), None) if let Ok(id) = id.parse() => Account(Revoke(id)),
            ("rules", None, _) => Account(AccountCommand::Rules),
            ("notifications", None, _) => Account(AccountCommand::Notifications),
            ("connect", service, None) => Account(Connect(service.map(str::to_owned))),
            ("connect", ..) => Account(AccountCommand::PastedToken),
            ("disconnect", Some(service), None) => Account(Disconnect(service.to_owned())),
            // Whoever writes "/new, and then..." must not believe that the session is clean.
            (_, None, _)
            | ("new" | "clear" | "approve" | "deny" | "always" | "revoke" | "classify", ..) => {
                Command::Unknown
            }
            _ => return None,
        })
    }

    /// Whether it changes stored data, and so must survive a crash.
    pub(crate) fn is_durable(&self) -> bool {
        use AccountCommand::{Disconnect, Forget, Remember, Revoke, Share};
        let Command::Account(command) = self else {
            return matches!(self, Command::Review(ReviewCommand::Mark(..)));
        };
        matches!(command, Remember(Some(_)) | Forget(_) | Share(_) | Revoke(_) | Disconnect(_))
    }

    /// Notes are renumbered after each change, so a repeat could hit another note.
    pub(crate) fn can_be_repeated(&self) -> bool {
        !matches!(self, Command::Account(AccountCommand::Forget(_) | AccountCommand::Share(_)))
    }
}

#[cfg(test)]
mod fuzz;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_from_messages() {
        for (text, command) in [
            (" /Clear\n", Some(Command::New)),
            ("/approve", Some(Command::Answer { answer: Answer::Approve, id: None })),
            ("/deny 123456", Some(Command::Answer { answer: Answer::Deny, id: Some(123_456) })),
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
