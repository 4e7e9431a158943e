//! A tool call, from the request for it to its result in the conversation.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use triggerfish_gate::{
    Admission, ApprovedCall, Decision, Guard, HostWords, Message, Parked, Part, Speaker, ToolCall,
};
use triggerfish_policy::{Label, one_line, shortened, visible};
use triggerfish_registry::{ActiveTool, Current};
use triggerfish_sandbox::{AnyOrigin, Caller, Purpose, ToolOutput, quote_long_integers};

use super::Turn;
use super::approval::request_text;
use crate::{Halt, TurnError, history};

/// About 64,000 tokens. A conversation that took in more might never fit a model again.
const RESULT_BYTES: usize = 256 << 10;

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

impl Turn<'_> {
    pub(super) fn may_use(&self, tool: &ActiveTool) -> bool {
        tool.is_for(self.guard.live().user(), self.guard.live().key().audience)
    }

    /// Runs a call that the model asked for. What stops it becomes its result, so that the model can
    /// tell the person, and the host notifies the person as well.
    pub(super) async fn call_for_model(&self, call: ToolCall) -> Result<(), Halt> {
        let result = match self.run(&call, true).await {
            Ok((output, label)) => self.admit_result(&call, &output, label),
            Err(halt) => Err(halt),
        };
        let error = match result {
            Ok(()) => return Ok(()),
            Err(Halt::Refused(refusal)) => {
                self.guard.record(history::result_of(&call, refusal.to_string(), true));
                return self.conversation.report_refusal(&refusal).await;
            }
            Err(Halt::Failed(error)) => error.to_string(),
            Err(halt) => return Err(halt),
        };
        self.guard.record(history::result_of(&call, error.clone(), true));
        self.activity(format!("failed: {error}"), "A tool call failed.").await
    }

    /// Runs a call that the owner asked for, and shows its result.
    pub(super) async fn call_for_owner(&self, request: ToolRequest) -> Result<(), Halt> {
        let id = format!("call_{}", self.guard.live().position());
        let call = ToolCall { id, name: request.tool, arguments: request.arguments };
        let (output, label) = self.run(&call, false).await?;
        if request.keep {
            let text = Part::Text(format!("Run {}.", call.name));
            self.guard.record(Message::new(Speaker::User, text));
            self.guard.record(Message::new(Speaker::Assistant, Part::ToolCall(call.clone())));
            if let Err(Halt::Refused(refusal)) = self.admit_result(&call, &output, label) {
                self.guard.record(history::result_of(&call, refusal.to_string(), true));
                return Err(refusal.into());
            }
        }

        if !output.log.is_empty() {
            let otherwise = HostWords::Fixed("The plugin's log may not be shown here.");
            self.conversation.say(Purpose::Notice, output.log, otherwise).await?;
        }
        if let Some(error) = output.error {
            return Err(TurnError::Tool { tool: call.name, error }.into());
        }
        let result = json!({
            "success": true,
            "classification": label.level,
            "outside_content": label.outside_content,
            "data": output.data,
        });
        let text =
            visible(&if request.compact { result.to_string() } else { format!("{result:#}") });
        let decision =
            self.guard.output("a tool's result", Some(&call.name), &self.guard.readers(), text);
        let cleared = self.settle(decision, request_text).await?;
        self.conversation.send(Purpose::Answer, cleared, Vec::new()).await
    }

    async fn run(&self, call: &ToolCall, by_model: bool) -> Result<(ToolOutput, Label), Halt> {
        let installation = &self.agent.installation;
        let arguments = parse_arguments(&call.arguments)?;
        let resolved = self.resolved();
        let tool = resolved.tools.get(call.name.as_str()).filter(|tool| self.may_use(tool));
        let profile = tool.map(|tool| &tool.profile);
        let check = if by_model { Guard::tool_call } else { Guard::owners_call };
        let decision = check(self.guard, profile, arguments.clone());
        if by_model {
            let shown = decision.payload().map_or(&arguments, |allowed| &allowed.arguments);
            self.activity(format!("{} {shown}", call.name), "Calling a tool.").await?;
        }
        let checked = decision.payload().and(tool).map(|tool| tool.check_arguments(&arguments));
        if let Some(Err(mismatch)) = checked {
            self.guard.tool_failed(&call.name);
            return Err(TurnError::Arguments(mismatch).into());
        }
        let waits = matches!(decision, Decision::Parked(_));
        let request = |parked: Parked<ApprovedCall>| {
            let destinations = tool.map(|tool| tool.destinations(&parked.get().arguments));
            let has_destination = tool.is_some_and(ActiveTool::has_destination);
            parked.request_call(destinations.unwrap_or_default(), has_destination)
        };
        let approved = self.settle(decision, request).await?;

        // The owner may have blocked or changed the plugin while the call waited.
        let current = installation.current().await?;
        let permission =
            tool.map(|tool| installation.calls.permission(tool.plugin())).unwrap_or_default();
        let resolved = if waits { installation.resolved() } else { self.resolved() };
        let is_unchanged = |tool: &&ActiveTool| tool.profile == approved.get().tool;
        let tool = resolved.tools.get(call.name.as_str()).filter(is_unchanged);
        let tool = tool.ok_or_else(|| self.guard.stale_call(&call.name))?;
        let (caller, approved) = (self.caller(current, tool).await?, approved.commit().await?);
        current.confirm_tools(&tool.configured).await?;
        self.is_acting.store(tool.profile.effect, Ordering::Relaxed);
        let run = permission
            .run(|running| {
                let caller = Caller { running: Some(running), ..caller };
                installation.sandbox.call_tool(&tool.configured, caller, approved)
            })
            .await;
        self.is_acting.store(false, Ordering::Relaxed);
        let run = run.ok_or(TurnError::Withdrawn)?;
        for refusal in &run.refusals {
            self.conversation.report_refusal(refusal).await?;
        }
        let (mut output, label) = run.result?;
        if let Some(error) = output.error.as_mut().filter(|_| by_model) {
            self.activity(format!("failed: {error}"), "A tool call failed.").await?;
            // The host's reason tells the model more than the plugin's report that a request failed.
            error.extend(run.refusals.last().map(|refusal| format!("\n{refusal}")));
        }
        Ok((output, label))
    }

    async fn caller(&self, current: Current<'_>, tool: &ActiveTool) -> Result<Caller, Halt> {
        let grants = current.tool_grants(tool, self.guard.live().user()).await?;
        let any_origin = tool.any_origin().map(|(name, declared)| AnyOrigin {
            name: name.clone(),
            methods: declared.methods.clone(),
            private_origins: current.config().private_origins.clone(),
        });
        let services = self.agent.abilities.services.clone();
        Ok(Caller { guard: self.guard.clone(), grants, any_origin, services, running: None })
    }

    fn admit_result(&self, call: &ToolCall, output: &ToolOutput, label: Label) -> Result<(), Halt> {
        let content = match (&output.error, output.data.as_slice()) {
            (Some(error), _) => error.clone(),
            (None, []) => json!({ "success": true }).to_string(),
            (None, [only]) => only.payload.to_string(),
            (None, several) => json!(several).to_string(),
        };
        let message = if content.len() <= RESULT_BYTES {
            history::result_of(call, content, output.error.is_some())
        } else {
            let (size, limit) = (content.len() >> 10, RESULT_BYTES >> 10);
            let words = format!(
                "The call ran, but its result is {size} KiB and the limit is {limit}. Ask for less."
            );
            history::result_of(call, words, true)
        };
        let (source, tool) = (&format!("the result of `{}`", call.name), Some(call.name.as_str()));
        Ok(self.guard.admit(Admission { source, tool, label, message, origin: None })?)
    }

    /// The whole text is checked, so that truncating it cannot hide a match from a rule.
    async fn activity(&self, text: String, otherwise: &'static str) -> Result<(), Halt> {
        if !self.conversation.is_live() {
            return Ok(());
        }
        let may_truncate = self.guard.has_no_content_rule();
        let text = if may_truncate { shortened(&one_line(&text), 200) } else { text };
        self.conversation.say(Purpose::Activity, text, HostWords::Fixed(otherwise)).await
    }
}

fn parse_arguments(text: &str) -> Result<Value, TurnError> {
    match serde_json::from_str(&quote_long_integers(text)) {
        Ok(arguments @ Value::Object(_)) => Ok(arguments),
        Ok(Value::Null) => Ok(json!({})),
        Err(_) if text.trim().is_empty() => Ok(json!({})),
        Ok(_) => Err(TurnError::NotAnObject),
        Err(error) => Err(TurnError::NotJson(error)),
    }
}
