//! `tool run`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;
use triggerfish_agent::{Conversation, ToolRequest};
use triggerfish_channels::Outcome;
use triggerfish_sandbox::Terminal;

use super::Owner;
use crate::Gateway;

impl Owner<'_> {
    /// Makes one call, through every hook and with no model.
    pub async fn run_tool(
        &self,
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
        let (Gateway { agent, channels, .. }, keep) = (self.gateway, request.keep);
        let call = |chat: Arc<dyn Conversation>, stop: CancellationToken| async move {
            agent.call_for_owner(&*chat, request, stop.cancelled()).await
        };
        channels.at_terminal(terminal, keep, call).await
    }

    /// The hook would refuse too, but cannot say that the tool's plugin only awaits review.
    async fn explain_inactive_tool(&self, tool: &str) -> Result<()> {
        let resolved = self.current.resolved();
        if resolved.tools.contains_key(tool) {
            return Ok(());
        }
        for component in &self.current.components().await.all {
            let manifest = &component.package.manifest;
            if manifest.tools.contains_key(tool) {
                component.level()?;
                resolved.unconfigured.get(&manifest.name).cloned().map_or(Ok(()), Err)?;
            }
            ensure!(
                manifest.name.as_str() != tool || manifest.tools.is_empty(),
                "`{tool}` is a plugin; run one of its tools: {}",
                Vec::from_iter(manifest.tools.keys().map(ToString::to_string)).join(", ")
            );
        }
        Ok(())
    }
}
