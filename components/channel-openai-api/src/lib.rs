//! OpenAI's Chat Completions, served. The listener turns a request into one message, and the
//! sender answers that request with all that the host says until it is done.

mod call;
mod error;
mod inert;
mod listener;
mod request;
mod sender;
mod transcript;

/// The one model on offer. A request may name any, as many clients cannot be told another.
const MODEL: &str = "triggerfish";

struct OpenAiApi;

triggerfish_sdk::export_channel!(OpenAiApi);
