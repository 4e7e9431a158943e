//! OpenAI's Chat Completions protocol, which most model servers also speak.

mod reply;
mod request;

use serde::Deserialize;

use crate::Failure;
use crate::http::{Method, Request};
use crate::llm::{Completion, Message, Options, Tool, failure_of, server_sent_events, stream_text};
use reply::Reply;

/// The settings that every provider on this protocol has.
#[derive(Deserialize)]
pub struct Settings {
    pub model: String,
    pub max_output_tokens: Option<u32>,
    pub temperature: Option<f64>,
    pub reasoning_effort: Option<String>,
}

/// Where servers differ.
pub struct Dialect {
    /// The service in the manifest.
    pub service: &'static str,
    /// What the limit on a reply's length is called.
    pub max_tokens_field: &'static str,
}

impl Dialect {
    /// The model that the owner configured.
    pub fn model(&self) -> String {
        crate::settings::<Settings>().map(|settings| settings.model).unwrap_or_default()
    }

    pub fn complete(
        &self,
        messages: &[Message],
        tools: &[Tool],
        options: &Options,
    ) -> Result<Completion, Failure> {
        let body = request::body(self, &crate::settings()?, messages, tools, options);
        let response = Request::to_service(Method::POST, self.service, "chat/completions")?
            .json(&body)
            .send()?;
        if !response.status.is_success() {
            return Err(failure_of(response));
        }
        // Some servers answer in one piece whatever they were asked for.
        if response.header("content-type").is_some_and(|media| media.contains("event-stream")) {
            Reply::from_events(server_sent_events(response), stream_text)
        } else {
            Reply::from_whole(&response.text()?)
        }
    }
}

/// Makes this component a provider that speaks the given [`Dialect`].
#[macro_export]
macro_rules! export_chat_completions {
    ($dialect:expr) => {
        const _: () = {
            use $crate::llm::{Completion, Message, Options, Provider, Tool};

            struct ChatCompletions;

            impl Provider for ChatCompletions {
                fn name() -> String {
                    $dialect.model()
                }

                fn supports_streaming() -> bool {
                    true
                }

                fn complete(
                    messages: Vec<Message>,
                    tools: Vec<Tool>,
                    options: Options,
                ) -> Result<Completion, $crate::Failure> {
                    $dialect.complete(&messages, &tools, &options)
                }
            }

            $crate::export_provider!(ChatCompletions);
        };
    };
}
