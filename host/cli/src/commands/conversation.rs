//! The commands that run turns: `chat`, `tool run` and `serve`.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;
use triggerfish_agent::ToolRequest;
use triggerfish_channels::Outcome;
use triggerfish_gate::{Message, Speaker};
use triggerfish_gateway::{Gateway, Owner, doctor};
use triggerfish_policy::UserId;
use triggerfish_registry::Installation;
use triggerfish_store::random_id;

use crate::args::ToolCommand;
use crate::console::Console;
use crate::link::{Frame, Input};

/// The conversation that `chat` continues unless told otherwise.
const DEFAULT_CONVERSATION: &str = "terminal";

/// The default provider, in a few words. Fails if there is none, or its key is not set.
async fn default_model(installation: &Installation) -> Result<String> {
    let resolved = installation.resolved();
    let provider = resolved
        .providers
        .get_default()
        .context("no model is configured; run `triggerfish init`")?;
    installation.secrets.grants(&provider.configured).await?;
    let manifest = &provider.configured.package.manifest;
    let model = provider.configured.setting("model").unwrap_or(&manifest.description);
    Ok(format!("{model} (`{}`, up to {})", manifest.name, provider.sink.accepts))
}

pub async fn chat(
    gateway: &Gateway,
    console: &Arc<Console>,
    session: Option<String>,
    is_one_message: bool,
) -> Result<Outcome> {
    let (model, owner) = (default_model(&gateway.installation).await?, Owner::of(gateway).await?);
    let conversation = match session {
        Some(name) => owner.terminal_conversation(&name).await?,
        None => DEFAULT_CONVERSATION.to_owned(),
    };
    if !console.interactive {
        // A script takes all that `chat -m` prints for the answer to its own message.
        return gateway
            .channels
            .chat(console.terminal(conversation, console.json), !is_one_message)
            .await;
    }

    let earlier = async { owner.transcript(&owner.session(&conversation).await?).await };
    let earlier = earlier.await.ok().and_then(Result::ok);
    let earlier = earlier.iter().flatten().filter(|message| message.speaker == Speaker::User);
    let typed: Vec<String> = earlier.map(Message::text).collect();
    let mut greeting = format!("Chatting with {model}.\n");
    greeting
        .extend(doctor::awaiting_review(owner.current).await.into_iter().map(|line| line + ".\n"));
    if !gateway.abilities.notifications.get_pending(&UserId::owner()).await?.is_empty() {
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
    gateway.channels.chat(console.terminal(conversation, false), true).await.map(|_| Outcome::Clean)
}

pub async fn run_tool(
    gateway: &Gateway,
    console: &Arc<Console>,
    command: ToolCommand,
) -> Result<Outcome> {
    let (ToolCommand::Run { name, arguments, session }, owner) =
        (command, Owner::of(gateway).await?);
    let conversation = match &session {
        Some(name) => owner.terminal_conversation(name).await?,
        None => random_id::<16>()?,
    };
    let arguments = arguments.unwrap_or_else(|| "{}".to_owned());
    let request =
        ToolRequest { tool: name, arguments, keep: session.is_some(), compact: console.json };
    owner.run_tool(console.terminal(conversation, false), request).await
}

pub async fn serve(gateway: &Gateway, console: &Console) -> Result<()> {
    let (resolved, mut channels) = (gateway.installation.resolved(), Vec::new());
    for setup in Vec::from_iter(resolved.remote_channels()) {
        gateway.installation.secrets.grants(&setup.configured).await?;
        channels.push(setup.id.to_string());
    }
    drop(resolved);
    let stop = CancellationToken::new();
    let serving = triggerfish_gateway::serve(gateway, stop.clone()).await?;
    for warning in doctor::warnings(gateway.installation.current().await?).await {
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
    match async { gateway.installation.current().await?.reload().await }.await {
        Ok(changes) if changes.is_empty() => "Reloaded: nothing has changed.".to_owned(),
        Ok(changes) => format!("Reloaded: {}.", changes.join(", ")),
        Err(error) => format!("error: could not reload: {error:#}"),
    }
}
