//! One turn: a message comes in, the model is asked until it wants no more tools, and each
//! thing it says goes out.

mod approval;
mod briefing;
mod context;
mod history;
mod model;
mod request;
mod tokens;
mod tools;

pub(crate) use context::crowded_models;

use std::sync::Arc;

use triggerfish_gate::{
    Admission, Guard, HostWords, Message, Origin, Part, Permit, Speaker, StreamPermit, ToolCall,
};
use triggerfish_policy::{Label, Role};
use triggerfish_sandbox::Purpose;

use crate::Gateway;
use crate::channel::{Delivery, Halt, Outlet};
use history::Progress;
use model::Asking;

/// How many times one turn may ask the model.
const STEPS: usize = 16;
/// How many tools one turn may call.
const CALLS: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    gateway: &'a Arc<Gateway>,
    outlet: &'a Outlet,
    guard: &'a Guard,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(outlet: &'a Outlet) -> Turn<'a> {
        Turn { gateway: &outlet.channel.gateway, outlet, guard: &outlet.guard }
    }

    /// Answers `delivery`, from wherever an earlier attempt left off.
    pub(crate) async fn answer(self, delivery: Delivery) -> Result<(), Halt> {
        let progress = Progress::of(&delivery, self.guard.live());
        let goes_on = matches!(
            progress,
            Progress::New
                | Progress::AwaitingModel
                | Progress::Parked(_)
                | Progress::Answered { .. }
        );
        if delivery.resumed && goes_on && self.outlet.channel.is_live() {
            let words = HostWords::Fixed("Answering a message from before the last stop.");
            self.outlet.host_words(Purpose::Notice, words).await?;
        }
        match progress {
            Progress::New => {
                if delivery.had_attachments {
                    let words = HostWords::Fixed(if delivery.content.trim().is_empty() {
                        "Sorry, attachments cannot be read. Please send it as text."
                    } else {
                        "Sorry, attachments cannot be read; only the text was."
                    });
                    self.outlet.host_words(Purpose::Notice, words).await?;
                }
                if delivery.content.trim().is_empty() {
                    return Ok(());
                }
                self.admit(delivery)?;
            }
            Progress::Answered { position, reply } => {
                let permit = self.clear_reply(reply).await?.commit().await?;
                return self.outlet.reply(Purpose::Reply, position, permit).await;
            }
            Progress::InToolCall => {
                let words = "The gateway stopped during a tool call, which may or may not have \
                             taken effect. It was not repeated; check, and ask again if need be.";
                return self.outlet.host_words(Purpose::Error, HostWords::Fixed(words)).await;
            }
            Progress::Parked(calls) => {
                for call in calls {
                    self.call_for_model(call).await?;
                }
            }
            Progress::AwaitingModel => {}
            Progress::Repeated => return Ok(()),
            Progress::Superseded => {
                let words = "An earlier message was interrupted, and the conversation has moved \
                             on without its answer.";
                return self.outlet.host_words(Purpose::Notice, HostWords::Fixed(words)).await;
            }
        }
        self.converse().await?;
        self.outlet.announce_reviews().await
    }

    fn admit(self, delivery: Delivery) -> Result<(), Halt> {
        let setup = &self.outlet.channel.setup;
        let outside_content = delivery.quotes_others || self.outlet.party.role == Role::Stranger;
        Ok(self.guard.admit(Admission {
            source: &format!("a message on channel `{}`", setup.id),
            tool: None,
            label: Label { level: setup.access.incoming, outside_content },
            message: Message::new(Speaker::User, Part::Text(delivery.content)),
            origin: Some(Origin { delivery: delivery.id, message_id: delivery.message_id }),
        })?)
    }

    async fn converse(self) -> Result<(), Halt> {
        let (mut calls_made, mut asking) = (0, Asking::default());
        asking.briefing = self.briefing().await?;
        for _ in 0..STEPS {
            let position = self.guard.live().with_entries(<[_]>::len);
            let (completion, stream) = self.ask_model(position, &mut asking).await?;
            let mut message = completion.message;
            message.name_calls(position);
            let calls: Vec<ToolCall> = message.tool_calls().cloned().collect();
            calls_made += calls.len();
            if calls_made > CALLS {
                break;
            }

            if completion.declined && calls.is_empty() && message.text().trim().is_empty() {
                return Err(Halt::Failed(
                    "the model's service declined to answer; ask in another way, or start afresh \
                     with /new"
                        .to_owned(),
                ));
            }
            self.speak(message, position, stream).await?;
            if completion.cut_off {
                let words = HostWords::Fixed("The reply stops short, at the model's length limit.");
                self.outlet.host_words(Purpose::Notice, words).await?;
            }
            if calls.is_empty() {
                return Ok(());
            }
            for call in calls {
                self.call_for_model(call).await?;
            }
        }
        Err(Halt::Failed(format!(
            "the model had not finished after {STEPS} steps or {CALLS} tool calls, the limits of \
             one turn; ask it to go on, or for less"
        )))
    }

    /// Stores the model's message as it may be shown, and shows it. What may not be shown is
    /// not stored either, or it would stop every later request to the model.
    async fn speak(
        self,
        mut message: Message,
        position: usize,
        stream: Option<Permit<StreamPermit>>,
    ) -> Result<(), Halt> {
        let text = message.text();
        if text.trim().is_empty() {
            if message.tool_calls().next().is_none() {
                return Err(Halt::Failed("the model's reply was empty; ask again".to_owned()));
            }
            self.guard.record(message);
            return Ok(());
        }

        let permit = match stream.and_then(|stream| stream.piece(text.clone())) {
            Some(permit) => {
                self.guard.record(message);
                self.guard.live().commit().await?;
                permit
            }
            None => {
                let cleared = self.clear_reply(text.clone()).await?;
                if *cleared.get() != text {
                    message.parts.retain(|part| !matches!(part, Part::Text(_)));
                    message.parts.insert(0, Part::Text(cleared.get().clone()));
                }
                self.guard.record(message);
                cleared.commit().await?
            }
        };
        self.outlet.reply(Purpose::Reply, position, permit).await
    }
}
