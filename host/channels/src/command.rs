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
    /// Any command in a message that holds someone else's words.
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
        let text = text.trim().strip_prefix('/')?;
        let mut words = text.split_whitespace();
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
            ("review", name, None) => Command::Review(
                name.map_or(ReviewCommand::List, |name| ReviewCommand::Inspect(name.to_owned())),
            ),
            ("block", Some(name), None) => {
                Command::Review(ReviewCommand::Mark(name.to_owned(), Trust::Blocked))
            }
            ("classify", Some(name), Some(level)) => match (level.parse(), words.next()) {
                (Ok(level), None) => {
                    Command::Review(ReviewCommand::Mark(name.to_owned(), Trust::Classified(level)))
                }
                _ => Command::Unknown,
            },
            ("approve" | "deny" | "always", id, None) => {
                let answer = match name.as_str() {
                    "approve" => Answer::Approve,
                    "always" => Answer::Always,
                    _ => Answer::Deny,
                };
                id.map(str::parse)
                    .transpose()
                    .map_or(Command::Unknown, |id| Command::Answer { answer, id })
            }
            ("pair", Some(start), rest) => {
                Command::Pair(format!("{start}{}", rest.unwrap_or_default()))
            }
            ("remember", ..) => Command::Account(AccountCommand::Remember(
                text.trim().split_once(char::is_whitespace).map(|(_, rest)| rest.to_owned()),
            )),
            ("forget", Some(number), None) if let Ok(number) = number.parse() => {
                Command::Account(AccountCommand::Forget(number))
            }
            ("share", Some(number), None) if let Ok(number) = number.parse() => {
                Command::Account(AccountCommand::Share(number))
            }
            ("rules", None, _) => Command::Account(AccountCommand::Rules),
            ("revoke", Some(id), None) => id
                .parse()
                .map_or(Command::Unknown, |id| Command::Account(AccountCommand::Revoke(id))),
            ("notifications", None, _) => Command::Account(AccountCommand::Notifications),
            ("connect", service, None) => {
                Command::Account(AccountCommand::Connect(service.map(str::to_owned)))
            }
            ("connect", ..) => Command::Account(AccountCommand::PastedToken),
            ("disconnect", Some(service), None) => {
                Command::Account(AccountCommand::Disconnect(service.to_owned()))
            }
            // Whoever writes "/new, and then..." must not believe that the session is clean.
            (_, None, _)
            | ("new" | "clear" | "approve" | "deny" | "always" | "revoke" | "classify", ..) => {
                Command::Unknown
            }
            _ => return None,
        })
    }

    /// Whether it changes what is kept, and so must outlast a crash.
    pub(crate) fn is_lasting(&self) -> bool {
        use AccountCommand::{Disconnect, Forget, Remember, Revoke, Share};
        matches!(
            self,
            Command::Review(ReviewCommand::Mark(..))
                | Command::Account(
                    Remember(Some(_)) | Forget(_) | Share(_) | Revoke(_) | Disconnect(_)
                )
        )
    }

    /// Notes are numbered afresh after each change, so a second time it could mean another.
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
