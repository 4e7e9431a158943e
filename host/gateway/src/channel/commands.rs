//! The commands that the host reads itself, ahead of any queued message.

use std::sync::Arc;

use triggerfish_gate::{HostWords, lock};
use triggerfish_policy::Role;
use triggerfish_sandbox::Purpose;

use super::account::AccountCommand;
use super::delivery::Claim;
use super::reviews::ReviewCommand;
use super::{Channel, Party};
use crate::Standing;
use crate::approvals::{Answer, Answerer, Posted, Question, Unanswerable, choices};

const HELP: &str = "\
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

pub(super) const STARTED_AFRESH: &str = "Started a clean session. It is PUBLIC.";
const NOTHING_RUNS: &str = "Nothing is running.";

#[derive(Debug, PartialEq)]
pub(super) enum Command {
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

impl Command {
    /// None for an ordinary message, even one that starts with a path.
    pub(super) fn parse(text: &str) -> Option<Command> {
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
                Command::Review(ReviewCommand::Mark(name.to_owned(), Standing::Blocked))
            }
            ("classify", Some(name), Some(level)) => match (level.parse(), words.next()) {
                (Ok(level), None) => Command::Review(ReviewCommand::Mark(
                    name.to_owned(),
                    Standing::Classified(level),
                )),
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
    pub(super) fn is_lasting(&self) -> bool {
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
    pub(super) fn can_be_repeated(&self) -> bool {
        !matches!(self, Command::Account(AccountCommand::Forget(_) | AccountCommand::Share(_)))
    }
}

impl Channel {
    /// What the command does to the queue is done before this returns, so that it comes
    /// between the messages before and after it. A lasting one has a `claim`.
    pub(super) fn obey(self: &Arc<Channel>, party: Party, command: Command, claim: Option<Claim>) {
        let channel = self.clone();
        let fixed = |purpose, words| Some((purpose, HostWords::Fixed(words)));
        let answer = match command {
            Command::New => {
                let reset = party.slot.reset(self.gateway.clone());
                return self.spawn(party.clone(), async move {
                    match reset.await {
                        Ok(_ticket) => {
                            let words = HostWords::Fixed(STARTED_AFRESH);
                            channel.tell(party, Purpose::Answer, words).await;
                        }
                        Err(error) => channel.report_outage(&party, &error).await,
                    }
                });
            }
            Command::Review(command) => {
                return self.spawn(party.clone(), async move {
                    if let Some(outlet) = channel.outlet_apart(party).await {
                        *lock(&outlet.command) = claim;
                        outlet.conclude(outlet.review(command).await).await;
                    }
                });
            }
            Command::Account(command) => {
                return self.spawn(party.clone(), async move {
                    if let Some(outlet) = channel.outlet_apart(party.clone()).await {
                        *lock(&outlet.command) = claim;
                        outlet.conclude(outlet.account(command).await).await;
                        channel.ask_again(party).await;
                    }
                });
            }
            Command::Pair(_) => fixed(
                Purpose::Error,
                "No pairing code is open here. `triggerfish channel pair` makes one.",
            ),
            Command::Status => Some((Purpose::Answer, HostWords::Status)),
            Command::Why => Some((Purpose::Answer, HostWords::Why)),
            Command::Help => fixed(Purpose::Answer, HELP),
            Command::Stop if self.gateway.gate.cluster().is_some() => {
                let interrupted = party.slot.interrupt();
                return self.spawn(party.clone(), async move {
                    match interrupted.await {
                        Ok(true) => {}
                        Ok(false) => {
                            channel
                                .tell(party, Purpose::Notice, HostWords::Fixed(NOTHING_RUNS))
                                .await
                        }
                        Err(error) => channel.report_outage(&party, &error).await,
                    }
                });
            }
            Command::Stop if party.slot.stop() => None,
            Command::Stop => fixed(Purpose::Notice, NOTHING_RUNS),
            Command::Answer { .. }
                if party.role == Role::Stranger || !self.setup.access.approvals =>
            {
                fixed(
                    Purpose::Error,
                    "Only the owner or the user concerned can answer that, on a channel that \
                     takes approvals.",
                )
            }
            Command::Answer { answer, id } => match self.answer_here(&party, answer, id) {
                // The turn itself goes on here, which is answer enough.
                Ok(true) => None,
                Err(Unanswerable::Absent) if self.gateway.gate.cluster().is_some() => {
                    return self.spawn(party.clone(), channel.answer_elsewhere(party, answer, id));
                }
                answered => Some(words_for(answer, answered.map(drop))),
            },
            Command::Quoted => fixed(
                Purpose::Error,
                "A command that comes with forwarded or quoted text is not obeyed. Send it on its \
                 own.",
            ),
            Command::Unknown => fixed(Purpose::Error, "That is not a command. /help lists them."),
        };
        self.spawn(party.clone(), async move {
            if let Some((purpose, words)) = answer {
                channel.tell(party.clone(), purpose, words).await;
                channel.ask_again(party).await;
            }
        });
    }

    /// Something has come between a question and its answer, so the question is repeated.
    pub(super) async fn ask_again(self: &Arc<Channel>, party: Party) {
        if let Some(id) = self.open_question(&party)
            && let Some(outlet) = self.outlet_apart(party).await
        {
            let words = outlet
                .guard
                .host_words(HostWords::Fixed("The request for approval is still open."));
            outlet.conclude(outlet.send(Purpose::Approval, words, choices(id)).await).await;
        }
    }

    /// The question that the party's session is waiting on, if they may answer it here.
    fn open_question(&self, party: &Party) -> Option<u32> {
        self.gateway
            .approvals
            .of_session(&party.slot.id, &party.user)
            .filter(|_| self.setup.access.approvals)
    }

    /// True if it was the party's own session that waited.
    fn answer_here(
        &self,
        party: &Party,
        answer: Answer,
        id: Option<u32>,
    ) -> Result<bool, Unanswerable> {
        let is_own = |question: &Question| {
            let is_own = question.session == party.slot.id;
            // Whoever called with the first message may have been answered and gone.
            if is_own && self.is_live() {
                party.reply_to.hand_to(&question.reply_to);
            }
            is_own
        };
        let id = id.or_else(|| self.open_question(party)).ok_or(Unanswerable::Absent)?;
        self.gateway.approvals.answer(id, answer, &self.answerer(party), is_own)
    }

    fn answerer(&self, party: &Party) -> Answerer {
        let level = self.scope(party).recipient();
        Answerer { user: party.user.clone(), level, is_at_terminal: self.is_terminal() }
    }

    async fn answer_elsewhere(self: Arc<Channel>, party: Party, answer: Answer, id: Option<u32>) {
        let is_meant =
            |posted: &Posted| id.map_or(posted.session == party.slot.id, |id| id == posted.id);
        match self.gateway.answer_elsewhere(is_meant, answer, &self.answerer(&party)).await {
            Ok(answered) => {
                let (purpose, words) = words_for(answer, answered);
                self.tell(party, purpose, words).await;
            }
            Err(error) => self.report_outage(&party, &error).await,
        }
    }
}

fn words_for(answer: Answer, answered: Result<(), Unanswerable>) -> (Purpose, HostWords<'static>) {
    let (purpose, words) = match answered {
        Ok(()) if answer == Answer::Deny => (Purpose::Answer, "Denied."),
        Ok(()) => (Purpose::Answer, "Approved."),
        Err(Unanswerable::OnlyOnce) => {
            (Purpose::Error, "Only a tool call can be approved for good. Use /approve.")
        }
        Err(Unanswerable::Unread) => (
            Purpose::Error,
            "That is too long to show here, so it is approved only in the console or with \
             `triggerfish approval list`. /deny refuses it.",
        ),
        Err(Unanswerable::Absent) => {
            (Purpose::Error, "Nothing that can be answered here is waiting for approval.")
        }
    };
    (purpose, HostWords::Fixed(words))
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
