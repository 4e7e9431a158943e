//! OpenAI's Chat Completions.

use triggerfish_sdk::llm::chat_completions::Dialect;

const OPENAI: Dialect = Dialect { service: "api", max_tokens_field: "max_completion_tokens" };

triggerfish_sdk::export_chat_completions!(OPENAI);
