//! `chat` and `tool run`: the terminal channel, attached to one person's terminal.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use triggerfish_gate::{Guard, SessionKey, random_id};
use triggerfish_policy::{Audience, ChannelId, Label, Role, Scope, Sink, SinkKind};
use triggerfish_sandbox::Terminal;

use crate::Gateway;
use crate::channel::{Channel, Halt, Party};
use crate::config::TERMINAL;
use crate::sessions::owner;
use crate::turn::Turn;
use crate::wiring::ChannelSetup;

/// The conversation that `chat` continues unless told otherwise.
pub const DEFAULT_CONVERSATION: &str = "terminal";

/// How a stay at the terminal went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Clean,
    /// Something was refused or failed, and the person has been told.
    Troubled,
}

/// One call that the owner asks for directly.
pub struct ToolRequest {
    pub tool: String,
    /// A JSON object, or empty.
    pub arguments: String,
    /// Whether it joins the terminal's conversation, or runs in a session of its own.
    pub keep: bool,
    /// Whether the result is put on one line.
    pub compact: bool,
}

pub(crate) fn terminal_key(conversation: &str) -> SessionKey {
    SessionKey {
        channel: ChannelId::new(TERMINAL),
        conversation: conversation.to_owned(),
        sender: "owner".to_owned(),
        audience: Audience::Direct,
    }
}

impl Gateway {
    /// The default provider, in a few words. Fails if there is none, or its key is not set.
    pub async fn default_model(&self) -> Result<String> {
        let wiring = self.installation.wiring();
        let provider = wiring
            .providers
            .get_default()
            .context("no model is configured; run `triggerfish init`")?;
        self.installation.adapter_grants(&provider.configured).await?;
        let manifest = &provider.configured.package.manifest;
        let model = provider.configured.setting("model").unwrap_or(&manifest.description);
        Ok(format!("{model} (`{}`, up to {})", manifest.name, provider.sink.accepts))
    }

    /// Holds a conversation until the terminal closes. With `resumes`, it first answers
    /// what an earlier run left unanswered.
    pub async fn chat(
        self: &Arc<Gateway>,
        terminal: Arc<dyn Terminal>,
        resumes: bool,
    ) -> Result<Outcome> {
        let party =
            Party::owner(self.sessions.slot(terminal_key(&terminal.info().conversation), owner()));
        let epoch = self.installation.wiring().epoch;
        let channel = Channel::open(self, self.terminal_setup()?, Some(terminal)).await?;
        let _closing = channel.close_on_drop();

        // The first prompt comes when this ends, or when the turns that it took up do.
        let (resumed, resuming) = tokio::sync::oneshot::channel::<()>();
        channel.spawn(party.clone(), async move { drop(resuming.await) });
        if resumes {
            channel.resume().await?;
        }
        drop(resumed);

        tokio::select! {
            listened = channel.listen() => listened?,
            () = channel.withdrawn(epoch) => bail!("the terminal's component was blocked, or its level lowered; start the chat again"),
        }
        // Whoever leaves in the middle of a turn wants no more of it.
        if channel.is_busy() {
            party.slot.stop();
        }
        Ok(Outcome::after(&channel).await)
    }

    /// A name for a conversation that nothing else uses.
    pub fn one_off_conversation() -> Result<String> {
        Ok(random_id::<16>()?)
    }

    /// Makes one call, through every hook and with no model.
    pub async fn run_tool(
        self: &Arc<Gateway>,
        terminal: Arc<dyn Terminal>,
        request: ToolRequest,
    ) -> Result<Outcome> {
        if let Err(why) = self.explain_inactive_tool(&request.tool).await {
            // The attempt is audited all the same.
            let guard = self.one_off_guard()?;
            drop(guard.tool_call(None, serde_json::Value::Null));
            guard.live().commit().await?;
            return Err(why);
        }
        let key = terminal_key(&terminal.info().conversation);
        let slot = if request.keep {
            self.sessions.slot(key, owner())
        } else {
            self.sessions.one_off(key, owner())
        };
        let channel = Channel::open(self, self.terminal_setup()?, Some(terminal)).await?;
        let _closing = channel.close_on_drop();

        let call = async {
            let mut ticket = slot.enqueue();
            ticket.take_session().await?;
            self.installation.catch_up().await?;
            if let Some(outlet) = channel.outlet_apart(Party::owner(slot.clone())).await {
                let call =
                    ticket.stop.run_until_cancelled(Turn::new(&outlet).call_for_owner(request));
                outlet.conclude(call.await.unwrap_or(Err(Halt::Stopped))).await;
            }
            anyhow::Ok(())
        };
        // The listener is there for Ctrl-C and for the answer to an approval.
        tokio::select! {
            called = call => called?,
            Err(error) = channel.listen() => return Err(error),
        }
        Ok(Outcome::after(&channel).await)
    }

    /// The hook would refuse too, but cannot say that the tool's plugin only awaits review.
    async fn explain_inactive_tool(&self, tool: &str) -> Result<()> {
        if self.installation.wiring().tools.contains_key(tool) {
            return Ok(());
        }
        let registry = self.installation.registry.lock().await;
        for component in &registry.components {
            let manifest = &component.package.manifest;
            if manifest.tools.contains_key(tool) {
                component.level()?;
                self.installation.parts(&registry).plugin(component)?;
            }
            let tools =
                || manifest.tools.keys().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            ensure!(
                manifest.name.as_str() != tool || manifest.tools.is_empty(),
                "`{tool}` is a plugin; run one of its tools: {}",
                tools()
            );
        }
        Ok(())
    }

    /// The hooks of a session of the owner's that leaves only its audit records.
    pub(crate) fn one_off_guard(&self) -> Result<Guard> {
        let live = self.gate.one_off_session(terminal_key(""), owner())?;
        Ok(live.guard(self.terminal_scope()?))
    }

    /// Stored text that has `label`, if PRE_OUTPUT lets it go to the command line.
    pub(crate) async fn for_the_terminal(
        &self,
        what: &str,
        label: Label,
        text: String,
    ) -> Result<Option<String>> {
        let guard = self.one_off_guard()?;
        guard.read(what, label).await?;
        match guard.output(what, None, &self.terminal_sink()?, text).for_the_owner() {
            Ok(cleared) => Ok(Some(cleared.commit().await?.into_inner())),
            Err(_) => Ok(None),
        }
    }

    pub(crate) fn terminal_setup(&self) -> Result<Arc<ChannelSetup>> {
        let setup = self.installation.wiring().channel(TERMINAL).cloned();
        setup.context("the terminal's component cannot run; `triggerfish doctor` says why")
    }

    pub(crate) fn terminal_scope(&self) -> Result<Scope> {
        Ok(Scope::new(Role::Owner, Audience::Direct, self.terminal_setup()?.levels, None))
    }

    /// The command line's output, which has the terminal's level.
    pub(crate) fn terminal_sink(&self) -> Result<Sink> {
        let accepts = self.terminal_setup()?.levels.channel;
        Ok(Sink { kind: SinkKind::Channel, name: TERMINAL.to_owned(), accepts })
    }
}

impl Outcome {
    async fn after(channel: &Channel) -> Outcome {
        if channel.finish().await { Outcome::Troubled } else { Outcome::Clean }
    }
}
