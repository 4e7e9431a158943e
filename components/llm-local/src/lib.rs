//! Ollama, llama.cpp and their like, through the Chat Completions route that they all have.

use triggerfish_sdk::llm::chat_completions::Dialect;

/// Ollama knows the length limit only by its older name.
const LOCAL: Dialect = Dialect { service: "api", max_tokens_field: "max_tokens" };

triggerfish_sdk::export_chat_completions!(LOCAL);
