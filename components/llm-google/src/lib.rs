//! Google's Gemini API.

mod reply;
mod request;

use triggerfish_sdk::Failure;
use triggerfish_sdk::llm::{Completion, Message, Options, Prompt, Tool};

const SIGNATURE: &str = "thoughtSignature";

fn complete(
    messages: Vec<Message>,
    tools: Vec<Tool>,
    options: Options,
) -> Result<Completion, Failure> {
    let mut prompt = Prompt::new("generate-content", messages, tools, options)?;
    if prompt.functions.is_empty() {
        prompt.history.retell_calls();
    }
    prompt.history.alternate();
    prompt.send(request::of(&prompt)?, reply::CandidateReader::default())
}

triggerfish_sdk::export_completion!(complete);
