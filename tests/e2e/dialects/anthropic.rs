use serde_json::{Value, json};

use super::rig::{ANY, Dialect, Errors, arguments, split_arguments};

pub const ANTHROPIC: Dialect = Dialect {
    component: "anthropic",
    settings: "",
    target: "/v1/messages",
    key: ("x-api-key", "the-key"),
    conversation: "messages",
    first_schema: "/tools/0/input_schema",
    configured: || json!({ "max_tokens": 99, "output_config": { "effort": "low" } }),
    says: |words| message("end_turn", [(text(""), vec![text_delta(words)])]),
    cut_off: || {
        let unsigned = (thinking("hmm", ""), vec![]);
        message("max_tokens", [(text(""), vec![text_delta("Half")]), unsigned])
    },
    calls,
    calls_in_one_piece: || json!({ "type": "message", "content": content(), "stop_reason": "tool_use" }),
    replayed: || {
        let results = [result("a", false), result("b", false)];
        vec![turn("assistant", content()), turn("user", json!(results))]
    },
    reshaped: || {
        vec![
            turn("user", json!([text("one")])),
            turn("assistant", json!([call("call00000", "_9_lives_", &json!({}))])),
            turn("user", json!([result("call00000", true)])),
            turn("assistant", json!([call("call00001", "offline", &json!({}))])),
            turn("user", json!([result("call00001", false)])),
            turn("assistant", json!([text("*")])),
            turn("user", json!([text("two")])),
        ]
    },
    errors,
};

fn turn(role: &str, content: Value) -> Value {
    json!({ "role": role, "content": content })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn thinking(text: &str, signature: &str) -> Value {
    json!({ "type": "thinking", "thinking": text, "signature": signature })
}

fn redacted() -> Value {
    json!({ "type": "redacted_thinking", "data": "sealed 2" })
}

fn call(id: &str, name: &str, input: &Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
}

fn result(id: &str, is_error: bool) -> Value {
    json!({ "type": "tool_result", "tool_use_id": id, "content": ANY, "is_error": is_error })
}

fn content() -> Value {
    let [a, b] = arguments();
    let (a, b) = (call("a", "offline", &a), call("b", "offline", &b));
    json!([
        thinking("hmm", "sealed 1"),
        text("Grüß dich"),
        redacted(),
        a,
        thinking("", "sealed 3"),
        b
    ])
}

fn text_delta(text: &str) -> Value {
    json!({ "type": "text_delta", "text": text })
}

fn calls() -> Vec<Value> {
    let thought = |text| json!({ "type": "thinking_delta", "thinking": text });
    let signature = |text| json!({ "type": "signature_delta", "signature": text });
    let input = |piece| json!({ "type": "input_json_delta", "partial_json": piece });
    let [a, b] = split_arguments().map(|pieces| pieces.map(input).to_vec());
    let blocks = [
        (thinking("", ""), vec![thought("h"), thought("mm"), signature("sealed 1")]),
        (text(""), vec![text_delta("Grüß "), text_delta("dich")]),
        (redacted(), vec![]),
        (call("a", "offline", &json!({})), a),
        (thinking("", ""), vec![signature("sealed 3")]),
        (call("b", "offline", &json!({})), b),
    ];
    message("tool_use", blocks)
}

fn message(stop_reason: &str, blocks: impl IntoIterator<Item = (Value, Vec<Value>)>) -> Vec<Value> {
    let usage = json!({
        "input_tokens": 10,
        "cache_creation_input_tokens": 20,
        "cache_read_input_tokens": 70,
        "output_tokens": 1,
    });
    let message = json!({ "content": [], "stop_reason": null, "usage": usage });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        let event =
            |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(deltas.into_iter().map(event));
        events.push(json!({ "type": "content_block_stop", "index": index }));
        events.push(json!({ "type": "ping" }));
    }
    let (delta, usage) = (
        json!({ "stop_reason": stop_reason }),
        json!({ "input_tokens": null, "output_tokens": 9 }),
    );
    events.push(json!({ "type": "message_delta", "delta": delta, "usage": usage }));
    events.push(json!({ "type": "message_stop" }));
    events
}

fn errors() -> Errors {
    let error = |kind, message| json!({ "type": kind, "message": message });
    let details = json!({ "error_code": "enforced_spend_limit_reached" });
    Errors {
        overloaded_in_stream: json!({ "type": "error", "error": error("overloaded_error", "Busy") }),
        overflow: (400, error("invalid_request_error", "prompt is too long")),
        bad_key: (401, error("authentication_error", "invalid x-api-key")),
        spent: (429, json!({ "type": "rate_limit_error", "message": "Spent", "details": details })),
    }
}
