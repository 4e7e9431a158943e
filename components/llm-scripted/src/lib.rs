//! Not a model: plays a script, for the demo and for tests.
//!
//! The first scene whose `when` occurs in the person's last message is played, one step
//! for each completion. In a step, `{result}` stands for the last tool result. Like a model, it
//! cannot make a call with a result that it is not shown.

use serde::Deserialize;
use serde_json::{Map, Value};
use triggerfish_sdk::Failure;
use triggerfish_sdk::llm::{
    Completion, Message, Options, Part, Provider, Role, Tool, ToolCall, stream_text,
};

#[derive(Deserialize)]
struct Settings {
    script: Vec<Scene>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scene {
    #[serde(default)]
    when: String,
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(default)]
    say: String,
    call: Option<String>,
    #[serde(default)]
    arguments: Map<String, Value>,
    /// Further calls to make at the same time.
    #[serde(default)]
    also: Vec<Call>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    call: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

struct Scripted;

impl Provider for Scripted {
    fn name() -> String {
        "a script (not a model)".to_owned()
    }

    fn supports_streaming() -> bool {
        true
    }

    fn complete(
        messages: Vec<Message>,
        _: Vec<Tool>,
        options: Options,
    ) -> Result<Completion, Failure> {
        let Settings { script } = triggerfish_sdk::settings()?;
        let asked = messages
            .iter()
            .rfind(|message| message.role == Role::User)
            .map(Message::text)
            .unwrap_or_default();
        let this_turn = messages.iter().rev().take_while(|message| message.role != Role::User);
        let played = this_turn.filter(|message| message.role == Role::Assistant).count();
        let scene = script.into_iter().find(|scene| asked.contains(&scene.when));
        let step =
            scene.and_then(|scene| scene.steps.into_iter().nth(played)).unwrap_or_else(|| Step {
                say: "This is a script, not a model, and it has no line for that.".to_owned(),
                ..Step::default()
            });

        let result =
            messages.iter().flat_map(|message| &message.parts).rev().find_map(|part| match part {
                Part::ToolResult(result) => Some(result.content.as_str()),
                _ => None,
            });
        let uses_result =
            |value: &Value| value.as_str().is_some_and(|text| text.contains("{result}"));
        if result.is_none() && step.arguments.values().any(uses_result) {
            return Ok(Completion::new("I cannot see that.".to_owned(), Vec::new()));
        }
        let fill = |text: &str| text.replace("{result}", result.unwrap_or_default());
        let text = fill(&step.say);
        if options.stream {
            text.split_inclusive(' ').for_each(stream_text);
        }
        let first = step.call.map(|call| Call { call, arguments: step.arguments });
        let calls = first.into_iter().chain(step.also).map(|Call { call, mut arguments }| {
            for value in arguments.values_mut() {
                if let Value::String(text) = value {
                    *text = fill(text);
                }
            }
            ToolCall {
                id: String::new(),
                name: call,
                arguments: Value::Object(arguments).to_string(),
            }
        });
        Ok(Completion::new(text, calls.collect()))
    }
}

triggerfish_sdk::export_provider!(Scripted);
