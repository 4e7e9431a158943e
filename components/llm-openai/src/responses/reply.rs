use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::Failure;
use triggerfish_sdk::llm::{
    Block, Fields, Reader, Reply, StopReason, Usage, failure_in, parse_event, without_nulls,
};

/// Each item is taken when it is done: until then its encrypted reasoning may be incomplete.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "response.output_text.delta", alias = "response.refusal.delta")]
    Text { delta: String },
    #[serde(rename = "response.output_item.done")]
    ItemDone { item: Value },
    #[serde(
        rename = "response.completed",
        alias = "response.incomplete",
        alias = "response.failed"
    )]
    Ended { response: Response },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    incomplete_details: Option<Incomplete>,
    error: Option<Value>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Reasoning,
    Message {
        content: Vec<MessagePart>,
        phase: Option<String>,
    },
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct MessagePart {
    text: Option<String>,
    refusal: Option<String>,
}

#[derive(Default)]
pub struct ResponseReader {
    items_done: usize,
    blocks: Vec<Block>,
    has_refused: bool,
    stop_reason: Option<StopReason>,
    usage: Option<Usage>,
}

impl ResponseReader {
    fn add(&mut self, item: Value) -> Result<(), Failure> {
        self.items_done += 1;
        match parse_event(item.clone())? {
            Item::Reasoning => {
                self.blocks
                    .extend(Some(without_nulls(item)).filter(stands_alone).map(Block::Reasoning));
            }
            Item::Message { content, phase } => {
                self.has_refused |= content.iter().any(|part| part.refusal.is_some());
                let text = content.into_iter().filter_map(|part| part.text.or(part.refusal));
                let attached = without_nulls(json!({ "phase": phase }));
                self.blocks.push(Block::Text(text.collect(), attached));
            }
            Item::FunctionCall { call_id, name, arguments } => {
                self.blocks.push(Block::call(call_id, name, arguments));
            }
            Item::Other => {}
        }
        Ok(())
    }

    fn end(&mut self, response: Response) -> Result<(), Failure> {
        if response.error.is_some() || response.status.as_deref() == Some("failed") {
            return Err(failure_in(
                &response.error.unwrap_or_else(|| "the response failed".into()),
            ));
        }
        for item in response.output.into_iter().flatten().skip(self.items_done) {
            self.add(item)?;
        }
        let cut_short = response.incomplete_details.and_then(|details| details.reason);
        self.stop_reason = Some(match cut_short.as_deref() {
            _ if self.has_refused => StopReason::Refused,
            None => StopReason::Finished,
            Some("max_output_tokens") => StopReason::Length,
            Some("content_filter") => StopReason::Refused,
            Some(_) => StopReason::Other,
        });
        self.usage = response.usage.as_ref().map(usage);
        Ok(())
    }
}

impl Reader for ResponseReader {
    const ANSWER: &str = "a response";

    fn read(&mut self, event: Value) -> Result<String, Failure> {
        if event.get("output").is_some() {
            self.end(parse_event(event)?)?;
        } else if event.get("type").is_some() {
            match parse_event(event)? {
                Event::Text { delta } => return Ok(delta),
                Event::ItemDone { item } => self.add(item)?,
                Event::Ended { response } => self.end(response)?,
                Event::Other => {}
            }
        }
        Ok(String::new())
    }

    fn finish(self) -> Option<Reply> {
        Some(Reply { blocks: self.blocks, stop_reason: self.stop_reason?, usage: self.usage })
    }
}

/// Reasoning that holds no content refers to a stored item, and none is stored.
fn stands_alone(reasoning: &Fields) -> bool {
    let content = reasoning.get("content").and_then(Value::as_array);
    reasoning.contains_key("encrypted_content") || content.is_some_and(|parts| !parts.is_empty())
}

fn usage(usage: &Value) -> Usage {
    let count = |at| usage.pointer(at).and_then(Value::as_u64).unwrap_or(0);
    Usage {
        input_tokens: count("/input_tokens"),
        cached_input_tokens: count("/input_tokens_details/cached_tokens"),
        output_tokens: count("/output_tokens"),
    }
}
