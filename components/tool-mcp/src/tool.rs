//! A tool, as a server describes it.

use serde::Deserialize;
use serde_json::Value;
use triggerfish_sdk::plugin::FoundTool;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    pub input_schema: Value,
    title: Option<String>,
    description: Option<String>,
    #[serde(default)]
    annotations: Value,
    #[serde(default)]
    execution: Value,
}

impl Tool {
    /// Whether it runs only as a task to be polled, which would outlast a call.
    pub fn needs_tasks(&self) -> bool {
        self.execution.get("taskSupport").is_some_and(|support| support == "required")
    }

    /// A read that reaches the open world can carry data out in what it asks for.
    fn has_effect(&self) -> bool {
        let hints = |hint| self.annotations.get(hint).is_some_and(|value| value == true);
        !hints("readOnlyHint") || hints("openWorldHint")
    }
}

impl From<Tool> for FoundTool {
    fn from(tool: Tool) -> FoundTool {
        let effect = tool.has_effect();
        let description =
            [tool.description, tool.title].into_iter().flatten().find(|text| !text.is_empty());
        FoundTool {
            description: description.unwrap_or_else(|| tool.name.clone()),
            name: tool.name,
            parameters: tool.input_schema.to_string(),
            effect,
            extras: Vec::new(),
        }
    }
}
