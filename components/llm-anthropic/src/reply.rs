use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use triggerfish_sdk::Failure;
use triggerfish_sdk::llm::{
    Block, Fields, Reader, Reply, StopReason, Usage, append_text, parse_event, without_nulls,
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    /// A complete, unstreamed response.
    Message(Message),
    MessageStart {
        message: Message,
    },
    ContentBlockStart {
        index: usize,
        content_block: Value,
    },
    ContentBlockDelta {
        index: usize,
        delta: Fields,
    },
    MessageDelta {
        delta: Message,
        usage: Option<Value>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Message {
    content: Option<Vec<Value>>,
    stop_reason: Option<String>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentBlock {
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Option<Fields>,
    },
    Thinking,
    RedactedThinking,
    #[serde(other)]
    Other,
}

#[derive(Default)]
pub struct MessageReader {
    blocks: BTreeMap<usize, Block>,
    stop_reason: Option<StopReason>,
    /// Counts are cumulative, and an event may leave any of them out.
    counts: Fields,
}

impl MessageReader {
    fn add(&mut self, message: Message) -> Result<(), Failure> {
        for (index, block) in message.content.into_iter().flatten().enumerate() {
            self.start(index, block)?;
        }
        self.stop_reason = message.stop_reason.as_deref().map(stop_reason).or(self.stop_reason);
        self.counts.extend(message.usage.into_iter().flat_map(without_nulls));
        Ok(())
    }

    fn start(&mut self, index: usize, block: Value) -> Result<String, Failure> {
        let block = match parse_event(block.clone())? {
            ContentBlock::Text { text } => Block::text(text),
            ContentBlock::ToolUse { id, name, input } => {
                // In a stream it is an empty object, and the arguments follow as text.
                let input = input.filter(|input| !input.is_empty()).map(Value::Object);
                Block::call(id, name, input.map(|input| input.to_string()).unwrap_or_default())
            }
            ContentBlock::Thinking | ContentBlock::RedactedThinking => {
                Block::Reasoning(without_nulls(block))
            }
            ContentBlock::Other => return Ok(String::new()),
        };
        let text = block.as_text().unwrap_or_default().to_owned();
        self.blocks.insert(index, block);
        Ok(text)
    }

    fn extend(&mut self, index: usize, delta: &Fields) -> String {
        let piece = |name| delta.get(name).and_then(Value::as_str).unwrap_or_default();
        match self.blocks.get_mut(&index) {
            Some(Block::Text(text, _)) => {
                text.push_str(piece("text"));
                return piece("text").to_owned();
            }
            Some(Block::Call(call, _)) => call.arguments.push_str(piece("partial_json")),
            Some(Block::Reasoning(thinking)) => {
                append_text(thinking, delta, "thinking");
                append_text(thinking, delta, "signature");
            }
            None => {}
        }
        String::new()
    }

    fn usage(&self) -> Option<Usage> {
        let count = |name| self.counts.get(name).and_then(Value::as_u64).unwrap_or(0);
        let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        (!self.counts.is_empty()).then(|| Usage {
            input_tokens: input.into_iter().map(count).fold(0, u64::saturating_add),
            cached_input_tokens: count("cache_read_input_tokens"),
            output_tokens: count("output_tokens"),
        })
    }
}

impl Reader for MessageReader {
    const ANSWER: &str = "a message";

    fn read(&mut self, event: Value) -> Result<String, Failure> {
        if event.get("type").is_none() {
            return Ok(String::new());
        }
        match parse_event(event)? {
            Event::Message(message) | Event::MessageStart { message } => self.add(message)?,
            Event::MessageDelta { delta, usage } => self.add(Message { usage, ..delta })?,
            Event::ContentBlockStart { index, content_block } => {
                return self.start(index, content_block);
            }
            Event::ContentBlockDelta { index, delta } => return Ok(self.extend(index, &delta)),
            Event::Other => {}
        }
        Ok(String::new())
    }

    fn finish(self) -> Option<Reply> {
        let (stop_reason, usage) = (self.stop_reason?, self.usage());
        let blocks = self.blocks.into_values().filter(|block| !is_unsigned(block)).collect();
        Some(Reply { blocks, stop_reason, usage })
    }
}

/// A thinking block that was cut off before its signature would be rejected when sent back.
fn is_unsigned(block: &Block) -> bool {
    let Block::Reasoning(thinking) = block else { return false };
    ["signature", "data"].into_iter().all(|name| thinking.get(name).is_none_or(|proof| proof == ""))
}

fn stop_reason(reason: &str) -> StopReason {
    match reason {
        "end_turn" | "stop_sequence" | "tool_use" => StopReason::Finished,
        "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
        "refusal" => StopReason::Refused,
        _ => StopReason::Other,
    }
}
