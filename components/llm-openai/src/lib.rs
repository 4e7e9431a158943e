//! OpenAI's two APIs. Its newer models reason with tools only over Responses, while most other
//! services have only Chat Completions.

mod responses;

use serde::Deserialize;
use serde_json::json;
use triggerfish_sdk::Failure;
use triggerfish_sdk::llm::chat_completions::{self, ChatReader};
use triggerfish_sdk::llm::{
    Completion, Message, Options, Prompt, Tool, append_text, post, without_nulls,
};

/// The manifest's default.
const OPENAI_URL: &str = "https://api.openai.com/v1";

#[derive(Deserialize)]
struct Settings {
    base_url: String,
    api: Option<Api>,
    prompt_cache_key: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Api {
    Chat,
    Responses,
}

fn complete(
    messages: Vec<Message>,
    tools: Vec<Tool>,
    mut options: Options,
) -> Result<Completion, Failure> {
    let settings: Settings = triggerfish_sdk::settings()?;
    let is_openai = settings.base_url == OPENAI_URL;
    // Some compatible servers refuse a field that they do not know.
    if !settings.prompt_cache_key.unwrap_or(is_openai) {
        options.extras.retain(|(name, _)| name != "cache-key");
    }
    match settings.api.unwrap_or(if is_openai { Api::Responses } else { Api::Chat }) {
        Api::Chat => chat(&Prompt::new(chat_completions::API, messages, tools, options)?),
        Api::Responses => responses::ask(&Prompt::new(responses::API, messages, tools, options)?),
    }
}

fn chat(prompt: &Prompt) -> Result<Completion, Failure> {
    let mut body = chat_completions::body(prompt);
    body.extend(without_nulls(json!({
        "max_completion_tokens": prompt.max_output_tokens,
        "prompt_cache_key": prompt.cache_key,
    })));
    let reader = ChatReader::new(|kept, delta| append_text(kept, delta, "reasoning_content"));
    prompt.send(post(chat_completions::PATH, body)?, reader)
}

triggerfish_sdk::export_completion!(complete);
