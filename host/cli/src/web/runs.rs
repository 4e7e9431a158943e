//! The commands that the console's page has running.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use clap::Parser;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;
use triggerfish_store::{lock, random_id};

use super::Refusal;
use crate::args::{Action, Arguments, ChannelAction, Command, ComponentAction, ComponentCommand};
use crate::commands::{self, OpenHome};
use crate::link::{self, End, Frame, Input, Request};

/// Many more than a few open pages need.
const RUNNING: usize = 64;

type Keyboards = Arc<Mutex<HashMap<String, mpsc::Sender<Input>>>>;

pub(super) struct Runs {
    held: Arc<OpenHome>,
    keyboards: Keyboards,
    tasks: TaskTracker,
}

#[derive(Deserialize)]
pub(super) struct Start {
    args: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Typed {
    id: String,
    line: String,
}

/// When the page stops reading, its command's input ends.
struct Reader(Keyboards, String);

impl Drop for Reader {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}

impl Runs {
    pub(super) fn new(held: Arc<OpenHome>) -> Runs {
        Runs { held, keyboards: Keyboards::default(), tasks: TaskTracker::new() }
    }

    /// Answers with a line of JSON for each thing that the command writes.
    pub(super) fn start(&self, Start { args }: Start) -> Result<Response, Refusal> {
        let request = Request {
            command: permitted(args)?,
            json: true,
            secret: String::new(),
            interactive: false,
            colour: false,
        };
        if self.tasks.len() >= RUNNING {
            return Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "Too many commands are running. Close some of the console's pages.".to_owned(),
            ));
        }
        let id = random_id::<16>()
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
        let (End { sender, mut receiver }, far) = link::pair();
        lock(&self.keyboards).insert(id.clone(), sender);
        self.tasks.spawn(run(self.held.clone(), request, far));

        let reader = Reader(self.keyboards.clone(), id.clone());
        let frames = stream::poll_fn(move |context| {
            let _is_there = &reader;
            receiver.poll_recv(context)
        });
        let values = stream::iter([json!({ "id": id })])
            .chain(frames.filter_map(|frame| async { to_json(frame) }));
        let lines =
            Body::from_stream(values.map(|value| Ok::<_, Infallible>(format!("{value}\n"))));
        Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], lines).into_response())
    }

    pub(super) async fn input(&self, Typed { id, line }: Typed) -> Result<Response, Refusal> {
        let ended = || (StatusCode::NOT_FOUND, "That command has ended.".to_owned());
        let keyboard = lock(&self.keyboards).get(&id).cloned().ok_or_else(ended)?;
        keyboard.send(Input::Line(line)).await.map_err(|_| ended())?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    pub(super) async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Boxed, since the console is itself one of the commands.
fn run(held: Arc<OpenHome>, request: Request, end: End<Frame, Input>) -> BoxFuture<'static, ()> {
    Box::pin(commands::run(held, request, end))
}

/// Nothing that reads or writes a file, shows a key or takes a secret.
fn permitted(args: Vec<String>) -> Result<Command, Refusal> {
    let parsed = Arguments::try_parse_from(["triggerfish".to_owned()].into_iter().chain(args));
    match parsed.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?.action {
        Action::Gateway(
            command @ (Command::Chat { message: None, .. }
            | Command::Session(_)
            | Command::Audit(_)
            | Command::Approval(_)
            | Command::Notification(_)),
        ) => Ok(command),
        Action::Component(ComponentAction::InHome(
            command @ (ComponentCommand::List
            | ComponentCommand::Inspect { .. }
            | ComponentCommand::Classify { .. }
            | ComponentCommand::Block { .. }),
        )) => Ok(Command::Component(command)),
        Action::Channel(ChannelAction::InHome(command)) => Ok(Command::Channel(command)),
        _ => Err((StatusCode::FORBIDDEN, "That command is for the command line only.".to_owned())),
    }
}

fn to_json(frame: Frame) -> Option<Value> {
    match frame {
        Frame::Write { text, is_diagnostic: false } => Some(json!({ "out": text })),
        Frame::Write { text, is_diagnostic: true } => Some(json!({ "note": text })),
        Frame::Exit { success } => Some(json!({ "exit": success })),
        _ => None,
    }
}
