use serde_json::{Value, json};

use super::rig::{ANY, Dialect, Errors, arguments, split_arguments};

pub const OPENAI: Dialect = Dialect {
    component: "openai",
    settings: "",
    target: "/v1/chat/completions",
    key: ("authorization", "Bearer the-key"),
    conversation: "messages",
    first_schema: "/tools/0/function/parameters",
    configured: || json!({ "max_completion_tokens": 99, "reasoning_effort": "low" }),
    says: |text| chunks([json!({ "content": text })], "stop"),
    cut_off: || chunks([json!({ "content": "Half" })], "length"),
    calls: || calls("reasoning_content", &[json!("h"), json!("mm")]),
    calls_in_one_piece: || whole("reasoning_content", json!("hmm")),
    replayed: || replayed("reasoning_content", json!("hmm")),
    reshaped,
    errors: || Errors {
        overloaded_in_stream: json!({ "error": { "type": "server_error", "message": "Busy" } }),
        overflow: (400, json!({ "code": "context_length_exceeded", "message": "Too long" })),
        bad_key: (401, json!({ "code": "invalid_api_key", "message": "Incorrect API key" })),
        spent: (429, json!({ "code": "insufficient_quota", "message": "Spent" })),
    },
};

pub const LOCAL: Dialect = Dialect {
    component: "local",
    configured: || json!({ "max_tokens": 99, "reasoning_effort": "low" }),
    calls: || calls("reasoning", &[json!("h"), json!("mm")]),
    calls_in_one_piece: || whole("reasoning", json!("hmm")),
    replayed: || replayed("reasoning", json!("hmm")),
    errors: || Errors {
        overflow: (400, json!({ "type": "exceed_context_size_error", "message": "Too long" })),
        ..(OPENAI.errors)()
    },
    ..OPENAI
};

pub const OPENROUTER: Dialect = Dialect {
    component: "openrouter",
    calls: || {
        let [_, second, _, encrypted] = details();
        let summarise = |text| json!({ "type": "reasoning.summary", "index": 1, "summary": text });
        let fragments = [
            thought("h", None),
            thought("mm", Some("")),
            thought("", Some("sealed 1")),
            second,
            summarise("in "),
            summarise("short"),
            encrypted,
        ];
        calls("reasoning_details", &fragments.map(|fragment| json!([fragment])))
    },
    calls_in_one_piece: || whole("reasoning_details", json!(details())),
    replayed: || replayed("reasoning_details", json!(details())),
    errors: || {
        let error = |code: u16, message: &str| (code, json!({ "code": code, "message": message }));
        let choices = json!([{ "delta": { "content": "" }, "finish_reason": "error" }]);
        Errors {
            overloaded_in_stream: json!({ "error": error(502, "Busy").1, "choices": choices }),
            overflow: error(400, "This endpoint's maximum context length is 8 tokens"),
            bad_key: error(401, "User not found"),
            spent: error(402, "Insufficient credits"),
        }
    },
    ..OPENAI
};

fn thought(text: &str, signature: Option<&str>) -> Value {
    json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature })
}

fn details() -> [Value; 4] {
    [
        thought("hmm", Some("sealed 1")),
        thought("and then", Some("sealed 2")),
        json!({ "type": "reasoning.summary", "index": 1, "summary": "in short" }),
        json!({ "type": "reasoning.encrypted", "index": 1, "id": "a", "data": "sealed 3" }),
    ]
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })
}

fn result(id: &str) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": ANY })
}

fn signed(mut call: Value) -> Value {
    call["extra_content"] = json!({ "google": { "thought_signature": "on the call" } });
    call
}

fn message(field: &str, reasoning: Value) -> Value {
    let [a, b] = arguments().map(|arguments| arguments.to_string());
    let calls = [signed(call("a", "offline", &a)), call("b", "offline", &b)];
    json!({ "role": "assistant", "content": "Grüß dich", field: reasoning, "tool_calls": calls })
}

fn whole(field: &str, reasoning: Value) -> Value {
    json!({ "choices": [{ "message": message(field, reasoning), "finish_reason": "tool_calls" }] })
}

fn replayed(field: &str, reasoning: Value) -> Vec<Value> {
    vec![message(field, reasoning), result("a"), result("b")]
}

fn reshaped() -> Vec<Value> {
    let user = |text: &str| json!({ "role": "user", "content": text });
    let exchange = |id, name| {
        [
            json!({ "role": "assistant", "content": "", "tool_calls": [call(id, name, "{}")] }),
            result(id),
        ]
    };
    let calls = [exchange("call00000", "_9_lives_"), exchange("call00001", "offline")].concat();
    let closing = json!({ "role": "assistant", "content": "*" });
    [vec![user("one")], calls, vec![closing, user("two")]].concat()
}

/// The pieces of the two calls are interleaved.
fn calls(field: &str, reasoning: &[Value]) -> Vec<Value> {
    let [[a1, a2], [b1, b2]] = split_arguments();
    let rest = |arguments| json!({ "function": { "arguments": arguments } });
    let pieces = [signed(call("a", "offline", &a1)), call("b", "offline", &b1), rest(a2), rest(b2)];
    let pieces = pieces.into_iter().zip([0, 1, 0, 1]).map(|(mut piece, index)| {
        piece["index"] = index.into();
        json!({ "content": null, "tool_calls": [piece] })
    });
    let reasoning = reasoning.iter().map(|piece| json!({ field: piece }));
    let text = ["Grüß ", "dich"].map(|text| json!({ "content": text, field: null }));
    chunks(reasoning.chain(text).chain(pieces), "tool_calls")
}

fn chunks(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Vec<Value> {
    let chunk = |delta| json!({ "choices": [{ "delta": delta }], "usage": null });
    let details = json!({ "cached_tokens": 70 });
    let usage =
        json!({ "prompt_tokens": 100, "prompt_tokens_details": details, "completion_tokens": 9 });
    let end = [
        json!({ "choices": [{ "delta": {}, "finish_reason": finish_reason }] }),
        json!({ "choices": [], "usage": usage }),
    ];
    deltas.into_iter().map(chunk).chain(end).collect()
}
