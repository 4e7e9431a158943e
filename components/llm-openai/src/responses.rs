//! The Responses API, with nothing stored at the service.

mod reply;
mod request;

use triggerfish_sdk::Failure;
use triggerfish_sdk::llm::{Completion, Prompt, post};

pub const API: &str = "responses";

pub fn ask(prompt: &Prompt) -> Result<Completion, Failure> {
    prompt.send(post("responses", request::body(prompt))?, reply::ResponseReader::default())
}
