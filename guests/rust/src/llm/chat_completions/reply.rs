use serde::Deserialize;
use serde_json::{Value, json};

use crate::llm::errors::classify;
use crate::llm::{Completion, StopReason, ToolCall, Usage};
use crate::{Failure, FailureKind};

/// A whole response or one chunk of a stream. Servers send null for any field they lack.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
}

#[derive(Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    arguments: Option<Value>,
}

/// An assistant message being put together.
#[derive(Default)]
pub(super) struct Reply {
    text: String,
    /// Servers that send this want it back on the turns that follow a tool call.
    reasoning: String,
    calls: Vec<(Option<u64>, ToolCall)>,
    finish_reason: Option<String>,
    usage: Option<Usage>,
}

impl Reply {
    pub(super) fn from_whole(body: &str) -> Result<Completion, Failure> {
        let mut reply = Reply::default();
        match reply.add(body, |_| {})? {
            0 => Err(not_this_protocol()),
            _ => Ok(reply.finish()),
        }
    }

    pub(super) fn from_events(
        events: impl Iterator<Item = Result<String, Failure>>,
        mut on_text: impl FnMut(&str),
    ) -> Result<Completion, Failure> {
        let mut reply = Reply::default();
        for event in events {
            match event?.trim() {
                "[DONE]" => return Ok(reply.finish()),
                "" => {}
                chunk => drop(reply.add(chunk, &mut on_text)?),
            }
        }
        match reply.finish_reason {
            Some(_) => Ok(reply.finish()),
            None => Err(Failure::new(FailureKind::Unavailable, "the model's stream ended early")),
        }
    }

    /// Returns how many choices the chunk held.
    fn add(&mut self, text: &str, mut on_text: impl FnMut(&str)) -> Result<usize, Failure> {
        let chunk: Chunk = serde_json::from_str(text).map_err(|_| not_this_protocol())?;
        if chunk.error.is_some() {
            return Err(classify(None, text));
        }
        if let Some(usage) = chunk.usage {
            let count = |at| usage.pointer(at).and_then(Value::as_u64).unwrap_or(0);
            self.usage = Some(Usage {
                input_tokens: count("/prompt_tokens"),
                cached_input_tokens: count("/prompt_tokens_details/cached_tokens"),
                output_tokens: count("/completion_tokens"),
            });
        }

        let choices = chunk.choices.unwrap_or_default();
        let count = choices.len();
        for choice in choices {
            self.finish_reason = choice.finish_reason.or(self.finish_reason.take());
            let Some(delta) = choice.delta.or(choice.message) else { continue };
            for piece in delta.content.iter().chain(&delta.refusal) {
                on_text(piece);
                self.text.push_str(piece);
            }
            self.reasoning.extend(delta.reasoning_content);
            delta.tool_calls.into_iter().flatten().for_each(|call| self.add_to_call(call));
        }
        Ok(count)
    }

    /// Pieces join by index. A new id starts a new call all the same, because some servers
    /// give every call the same index, or none.
    fn add_to_call(&mut self, delta: CallDelta) {
        let id = delta.id.unwrap_or_default();
        let position = self.calls.iter().rposition(|(index, _)| *index == delta.index);
        let continued = position.filter(|&at| {
            self.calls
                .get(at)
                .is_some_and(|(_, call)| id.is_empty() || call.id.is_empty() || call.id == id)
        });
        let at = continued.unwrap_or_else(|| {
            let empty =
                ToolCall { id: String::new(), name: String::new(), arguments: String::new() };
            self.calls.push((delta.index, empty));
            self.calls.len() - 1
        });
        let Some((_, call)) = self.calls.get_mut(at) else { return };

        if !id.is_empty() {
            call.id = id;
        }
        let Some(function) = delta.function else { return };
        if let Some(name) = function.name.filter(|name| !name.is_empty()) {
            call.name = name;
        }
        match function.arguments {
            Some(Value::String(piece)) => call.arguments.push_str(&piece),
            Some(whole) => call.arguments = whole.to_string(),
            None => {}
        }
    }

    fn finish(self) -> Completion {
        let mut completion =
            Completion::new(self.text, self.calls.into_iter().map(|(_, call)| call).collect());
        completion.usage = self.usage;
        if !self.reasoning.is_empty() {
            completion.message.provider_data =
                Some(json!({ "reasoning_content": self.reasoning }).to_string());
        }
        match self.finish_reason.as_deref() {
            Some("length") => completion.stop_reason = StopReason::Length,
            Some("content_filter") => completion.stop_reason = StopReason::Refused,
            _ => {}
        }
        completion
    }
}

fn not_this_protocol() -> Failure {
    let message = "the server's answer is not a chat completion; `base_url` usually ends in /v1";
    Failure::new(FailureKind::Misconfigured, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llm::{Part, server_sent_events};

    const TIDY: &str = concat!(
        "data: {\"choices\":[{\"delta\":{\"content\":\"Grüß \"}}]}\n\n",
        "data: {\"choices\":[{\"delta\":{\"content\":\"dich\",\"tool_calls\":[{\"index\":0,\"id\":\"a\",\"function\":{\"name\":\"f\",\"arguments\":\"{\\\"x\"}}]}}]}\n\n",
        "data: {\"choices\":[{\"delta\":{\"tool_calls\":[{\"index\":1,\"id\":\"b\",\"function\":{\"name\":\"g\",\"arguments\":\"{}\"}}]}}]}\n\n",
        "data: {\"choices\":[{\"delta\":{\"tool_calls\":[{\"index\":0,\"function\":{\"arguments\":\"\\\":1}\"}}]},\"finish_reason\":\"tool_calls\"}]}\n\n",
        "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":3}}\n\n",
        "data: [DONE]\n\n",
    );

    fn read(stream: &str, chunk_bytes: usize) -> Result<(String, Vec<String>, u64), Failure> {
        let chunks = stream.as_bytes().chunks(chunk_bytes).map(|chunk| Ok(chunk.to_vec()));
        let mut streamed = String::new();
        let completion =
            Reply::from_events(server_sent_events(chunks), |piece| streamed.push_str(piece))?;
        assert_eq!(streamed, completion.message.text());
        let calls = completion.message.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(format!("{} {} {}", call.id, call.name, call.arguments)),
            _ => None,
        });
        Ok((streamed, calls.collect(), completion.usage.map_or(0, |usage| usage.input_tokens)))
    }

    #[test]
    fn untidy_streams_read_like_a_tidy_one() {
        let expected =
            ("Grüß dich".to_owned(), vec!["a f {\"x\":1}".to_owned(), "b g {}".to_owned()], 7);
        for stream in [
            TIDY.to_owned(),
            TIDY.replace("data: ", "data:"),
            TIDY.replace('\n', "\r\n"),
            TIDY.replace("data: ", ": keep-alive\n\ndata: "),
            TIDY.replace("data: [DONE]\n\n", "").trim_end().to_owned(),
        ] {
            for chunk_bytes in [1, 7, 4096] {
                assert_eq!(read(&stream, chunk_bytes).unwrap(), expected, "{stream:?}");
            }
        }
    }

    #[test]
    fn calls_that_share_an_index_stay_apart() {
        let call = |id| {
            let call = json!({ "index": 0, "id": id, "function": { "name": "f", "arguments": { "n": id } } });
            format!("data: {}\n\n", json!({ "choices": [{ "delta": { "tool_calls": [call] } }] }))
        };
        let (_, calls, _) = read(&(call("a") + &call("b") + "data: [DONE]\n\n"), 64).unwrap();
        assert_eq!(calls, [r#"a f {"n":"a"}"#, r#"b f {"n":"b"}"#]);
    }

    #[test]
    fn a_stream_that_breaks_off_or_reports_an_error_fails() {
        let (first_event, _) = TIDY.split_once("\n\n").unwrap();
        assert!(read(first_event, 64).unwrap_err().message.contains("ended early"));
        let error = read("data: {\"error\":{\"message\":\"overloaded\"}}\n\n", 64).unwrap_err();
        assert!(error.message.contains("overloaded"));
    }
}
