//! A tool call, from the request for it to its result in the conversation.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use triggerfish_gate::{Admission, Decision, Guard, HostWords, Message, Part, Speaker, ToolCall};
use triggerfish_policy::{Audience, Label};
use triggerfish_sandbox::{AnyOrigin, Caller, Purpose, ToolOutput, quote_long_integers};

use super::approval::Shown;
use super::{Turn, history};
use crate::channel::Halt;
use crate::desk::Desk;
use crate::sessions::owner;
use crate::text::{one_line, shortened};
use crate::wiring::ActiveTool;
use crate::{ToolRequest, visible};

/// About 64,000 tokens. A conversation that took in more might never fit a model again.
const RESULT_BYTES: usize = 256 << 10;

impl Turn<'_> {
    /// Runs a call that the model asked for. What stops it becomes its result, so that the
    /// model can tell the person, and the person is told by the host as well.
    pub(super) async fn call_for_model(self, call: ToolCall) -> Result<(), Halt> {
        let result = match self.run(&call, true).await {
            Ok((output, label)) => self.admit_result(&call, &output, label),
            Err(halt) => Err(halt),
        };
        let error = match result {
            Ok(()) => return Ok(()),
            Err(Halt::Refused(refusal)) => {
                self.guard.record(history::result_of(&call, refusal.to_string(), true));
                return self.outlet.refusal(&refusal).await;
            }
            Err(Halt::Failed(error)) => error,
            Err(halt) => return Err(halt),
        };
        self.guard.record(history::result_of(&call, error.clone(), true));
        self.activity(format!("failed: {error}"), "A tool call failed.").await
    }

    /// Runs a call that the owner asked for, and shows its result.
    pub(crate) async fn call_for_owner(self, request: ToolRequest) -> Result<(), Halt> {
        let position = self.guard.live().with_entries(<[_]>::len);
        let call = ToolCall {
            id: format!("call_{position}"),
            name: request.tool,
            arguments: request.arguments,
        };
        let (output, label) = self.run(&call, false).await?;
        if request.keep {
            self.guard
                .record(Message::new(Speaker::User, Part::Text(format!("Run {}.", call.name))));
            self.guard.record(Message::new(Speaker::Assistant, Part::ToolCall(call.clone())));
            if let Err(Halt::Refused(refusal)) = self.admit_result(&call, &output, label) {
                self.guard.record(history::result_of(&call, refusal.to_string(), true));
                return Err(refusal.into());
            }
        }

        if !output.log.is_empty() {
            self.outlet
                .say(
                    Purpose::Notice,
                    output.log,
                    HostWords::Fixed("The plugin's log may not be shown here."),
                )
                .await?;
        }
        if let Some(error) = output.error {
            return Err(Halt::Failed(format!("`{}` failed: {error}", call.name)));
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
        let cleared = self.settle(decision, |text| Shown::Apart(text.clone())).await?;
        self.outlet.send(Purpose::Answer, cleared, Vec::new()).await
    }

    async fn run(self, call: &ToolCall, by_model: bool) -> Result<(ToolOutput, Label), Halt> {
        let installation = &self.gateway.installation;
        let arguments = parse_arguments(&call.arguments).map_err(Halt::Failed)?;
        let wiring = self.outlet.wiring();
        let tool =
            wiring.tools.get(call.name.as_str()).filter(|tool| self.outlet.party.may_use(tool));
        let profile = tool.map(|tool| &tool.profile);
        let news = format!("{} {arguments}", call.name);
        let touched = profile.iter().flat_map(|tool| &tool.services).map(|reach| reach.yields);
        if touched
            .chain([self.guard.live().taint().level])
            .any(|level| level > self.outlet.channel.authority)
        {
            self.guard
                .read("a job from a lower channel", Label { outside_content: true, ..Label::CLEAN })
                .await?;
            self.guard.disown_typed();
        }
        let judge = if by_model { Guard::tool_call } else { Guard::owners_call };
        let decision = judge(self.guard, profile, arguments.clone());
        if by_model {
            let news = decision
                .payload()
                .map_or(news, |allowed| format!("{} {}", call.name, allowed.arguments));
            self.activity(news, "Calling a tool.").await?;
        }
        if let Some(Err(misfit)) =
            decision.payload().and(tool).map(|tool| tool.check_arguments(&arguments))
        {
            self.guard.tool_failed(&call.name);
            return Err(Halt::Failed(misfit));
        }
        let waits = matches!(decision, Decision::Parked(_));
        let approved =
            self.settle(decision, |call| Shown::Call(tool, call.arguments.clone())).await?;

        installation.catch_up().await.map_err(Halt::failed)?;
        // The owner may have blocked or changed the plugin while the call waited.
        let leash = tool
            .map(|tool| installation.calls.leash(&tool.configured.package.manifest.name))
            .unwrap_or_default();
        let wiring = if waits { installation.wiring() } else { self.outlet.wiring() };
        let tool =
            wiring.tools.get(call.name.as_str()).filter(|tool| tool.profile == approved.get().tool);
        let tool = tool.ok_or_else(|| self.guard.stale_call(&call.name))?;
        let (caller, approved) = (self.caller(tool).await?, approved.commit().await?);
        self.gateway.confirm_tools(&tool.configured).await.map_err(Halt::failed)?;
        self.outlet.is_acting.store(tool.profile.effect, Ordering::Relaxed);
        let run = leash
            .run(|running| {
                let caller = Caller { running: Some(running), ..caller };
                installation.sandbox.call_tool(&tool.configured, caller, approved)
            })
            .await;
        self.outlet.is_acting.store(false, Ordering::Relaxed);
        let withdrawn =
            "the plugin was blocked or removed during the call, which may have taken effect";
        let run = run.ok_or_else(|| Halt::Failed(withdrawn.to_owned()))?;
        for refusal in &run.refusals {
            self.outlet.refusal(refusal).await?;
        }
        let (mut output, label) = run.result?;
        if let Some(error) = output.error.as_mut().filter(|_| by_model) {
            self.activity(format!("failed: {error}"), "A tool call failed.").await?;
            // The host's reason tells the model more than the plugin's word that a request failed.
            error.extend(run.refusals.last().map(|refusal| format!("\n{refusal}")));
        }
        Ok((output, label))
    }

    async fn caller(self, tool: &ActiveTool) -> Result<Caller, Halt> {
        let (guard, user) = (self.guard.clone(), self.outlet.party.user.clone());
        let grants = self.gateway.installation.tool_grants(tool, &user).await;
        let grants = grants.map_err(Halt::failed)?;
        let (config, manifest) =
            (self.gateway.installation.config(), &tool.configured.package.manifest);
        let any_origin = tool.any_origin().map(|(name, declared)| AnyOrigin {
            name: name.clone(),
            methods: declared.methods.clone(),
            private_origins: config.private_origins.clone(),
        });
        let has_mounts = user == owner() && self.outlet.party.slot.key.audience == Audience::Direct;
        let mounts = config
            .plugins
            .get(&manifest.name)
            .filter(|_| has_mounts)
            .map(|plugin| plugin.mounts.clone())
            .unwrap_or_default();
        let desk = Desk {
            gateway: self.gateway.clone(),
            guard: guard.clone(),
            user: user.clone(),
            tool: tool.profile.clone(),
        };
        Ok(Caller {
            grants,
            any_origin,
            mounts,
            desk: Some(Arc::new(desk)),
            ..Caller::new(guard, user)
        })
    }

    fn admit_result(self, call: &ToolCall, output: &ToolOutput, label: Label) -> Result<(), Halt> {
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
        let source = format!("the result of `{}`", call.name);
        Ok(self.guard.admit(Admission {
            source: &source,
            tool: Some(&call.name),
            label,
            message,
            origin: None,
        })?)
    }

    /// The whole text is judged, so that cutting it short cannot hide a match from a rule.
    async fn activity(self, text: String, otherwise: &'static str) -> Result<(), Halt> {
        if !self.outlet.channel.is_live() {
            return Ok(());
        }
        let may_be_cut = self.guard.has_no_content_rule(&self.guard.readers());
        let text = if may_be_cut { shortened(&one_line(&text), 200) } else { text };
        self.outlet.say(Purpose::Activity, text, HostWords::Fixed(otherwise)).await
    }
}

fn parse_arguments(text: &str) -> Result<Value, String> {
    match serde_json::from_str(&quote_long_integers(text)) {
        Ok(arguments @ Value::Object(_)) => Ok(arguments),
        Ok(Value::Null) => Ok(json!({})),
        Err(_) if text.trim().is_empty() => Ok(json!({})),
        Ok(_) => {
            Err("the arguments must be a JSON object, such as {\"name\": \"value\"}".to_owned())
        }
        Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
    }
}
