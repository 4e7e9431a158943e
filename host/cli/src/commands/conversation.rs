//! The commands that run turns: `chat`, `tool run` and `serve`.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use triggerfish_gate::{Message, Speaker};
use triggerfish_gateway::{DEFAULT_CONVERSATION, Gateway, Outcome, ToolRequest};

use crate::args::ToolCommand;
use crate::console::Console;
use crate::link::{Frame, Input};

pub async fn chat(
    gateway: &Arc<Gateway>,
    console: &Arc<Console>,
    session: Option<String>,
    is_one_message: bool,
) -> Result<Outcome> {
    let model = gateway.default_model().await?;
    let conversation = match session {
        Some(name) => gateway.terminal_conversation(&name).await?,
        None => DEFAULT_CONVERSATION.to_owned(),
    };
    if !console.interactive {
        // A script takes all that `chat -m` prints for the answer to its own message.
        return gateway.chat(console.terminal(conversation, console.json), !is_one_message).await;
    }

    let earlier =
        gateway.transcript(&conversation).await.ok().and_then(|(_, messages)| messages.ok());
    let earlier = earlier.iter().flatten().filter(|message| message.speaker == Speaker::User);
    let typed: Vec<String> = earlier.map(Message::text).collect();
    let mut greeting = format!("Chatting with {model}.\n");
    greeting.extend(gateway.awaiting_review().await.into_iter().map(|line| line + ".\n"));
    if gateway.notifications_waiting().await? > 0 {
        greeting += "Notifications are waiting; /notifications shows them.\n";
    }
    if !typed.is_empty() {
        greeting += &format!("Continuing session `{conversation}`; /new starts afresh.\n");
    }
    console
        .note(&(greeting + "/help lists commands, Ctrl-C stops a turn, and Ctrl-D leaves."))
        .await;
    console.send(Frame::History(typed)).await;
    // A person has seen and dealt with whatever went wrong along the way.
    gateway.chat(console.terminal(conversation, false), true).await.map(|_| Outcome::Clean)
}

pub async fn run_tool(
    gateway: &Arc<Gateway>,
    console: &Arc<Console>,
    command: ToolCommand,
) -> Result<Outcome> {
    let ToolCommand::Run { name, arguments, session } = command;
    let conversation = match &session {
        Some(name) => gateway.terminal_conversation(name).await?,
        None => Gateway::one_off_conversation()?,
    };
    let arguments = arguments.unwrap_or_else(|| "{}".to_owned());
    let request =
        ToolRequest { tool: name, arguments, keep: session.is_some(), compact: console.json };
    gateway.run_tool(console.terminal(conversation, false), request).await
}

pub async fn serve(gateway: &Arc<Gateway>, console: &Console) -> Result<()> {
    let channels = gateway.remote_channels().await?;
    let stop = CancellationToken::new();
    let serving = gateway.serve(stop.clone()).await?;
    for warning in gateway.warnings().await {
        console.note(&format!("warning: {warning}")).await;
    }
    let what =
        if channels.is_empty() { "the command line only".to_owned() } else { channels.join(", ") };
    console.note(&format!("Serving {what}. Ctrl-C stops.")).await;
    let signals = async {
        while let Input::Hangup = console.next_input().await {
            console.note(&reload(gateway).await).await;
        }
        stop.cancel();
        console
            .note("Stopping, once the turns in hand have ended. Ctrl-C again stops at once.")
            .await;
        while let Input::Hangup = console.next_input().await {}
    };
    tokio::select! {
        () = serving => {}
        _ = signals => {}
    }
    Ok(())
}

async fn reload(gateway: &Gateway) -> String {
    match gateway.reload().await {
        Ok(changes) if changes.is_empty() => "Reloaded: nothing has changed.".to_owned(),
        Ok(changes) => format!("Reloaded: {}.", changes.join(", ")),
        Err(error) => format!("error: could not reload: {error:#}"),
    }
}
