use serde_json::{Value, json};

use super::rig::{ANY, Dialect, Errors, arguments};

pub const GOOGLE: Dialect = Dialect {
    component: "google",
    settings: "",
    target: "/v1/models/mock:streamGenerateContent?alt=sse",
    key: ("x-goog-api-key", "the-key"),
    conversation: "contents",
    first_schema: "/tools/0/functionDeclarations/0/parametersJsonSchema",
    configured: || {
        let thinking = json!({ "thinkingLevel": "LOW" });
        json!({ "generationConfig": { "maxOutputTokens": 99, "thinkingConfig": thinking } })
    },
    says: |words| vec![chunk(&[text(words)]), last(&[text("")])],
    cut_off: || {
        vec![chunk(&[text("Half")]), json!({ "candidates": [{ "finishReason": "MAX_TOKENS" }] })]
    },
    calls: || {
        let [thought, _, rest @ ..] = parts();
        vec![chunk(&[thought, text("Grüß ")]), chunk(&[text("dich")]), last(&rest)]
    },
    calls_in_one_piece: || last(&parts()),
    replayed: || {
        let results = ["a", "b"].map(|id| result(id, "offline", "output"));
        vec![turn("model", &parts()), turn("user", &results)]
    },
    reshaped: || {
        let foreign =
            |id, name| signed(call(id, name, &json!({})), "skip_thought_signature_validator");
        vec![
            turn("user", &[text("one")]),
            turn("model", &[foreign("call00000", "_9_lives_")]),
            turn("user", &[result("call00000", "_9_lives_", "error")]),
            turn("model", &[foreign("call00001", "offline")]),
            turn("user", &[result("call00001", "offline", "output")]),
            turn("model", &[text("*")]),
            turn("user", &[text("two")]),
        ]
    },
    errors,
};

fn turn(role: &str, parts: &[Value]) -> Value {
    json!({ "role": role, "parts": parts })
}

fn text(text: &str) -> Value {
    json!({ "text": text })
}

fn call(id: &str, name: &str, arguments: &Value) -> Value {
    json!({ "functionCall": { "id": id, "name": name, "args": arguments } })
}

fn result(id: &str, name: &str, outcome: &str) -> Value {
    json!({ "functionResponse": { "id": id, "name": name, "response": { outcome: ANY } } })
}

fn signed(mut part: Value, signature: &str) -> Value {
    part["thoughtSignature"] = signature.into();
    part
}

fn parts() -> [Value; 6] {
    let [a, b] = arguments();
    [
        json!({ "text": "hmm", "thought": true }),
        text("Grüß dich"),
        signed(text("!"), "sealed 1"),
        signed(call("a", "offline", &a), "sealed 2"),
        call("b", "offline", &b),
        signed(text(""), "sealed 3"),
    ]
}

fn chunk(parts: &[Value]) -> Value {
    json!({ "candidates": [{ "content": turn("model", parts) }] })
}

fn last(parts: &[Value]) -> Value {
    let usage = json!({
        "promptTokenCount": 100,
        "cachedContentTokenCount": 70,
        "candidatesTokenCount": 4,
        "thoughtsTokenCount": 5,
    });
    let candidate = json!({ "content": turn("model", parts), "finishReason": "STOP" });
    json!({ "candidates": [candidate], "usageMetadata": usage })
}

fn errors() -> Errors {
    let error = |code: u16, message: &str, detail: Value| {
        (code, json!({ "code": code, "message": message, "details": [detail] }))
    };
    let daily =
        json!({ "violations": [{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }] });
    Errors {
        overloaded_in_stream: json!({ "error": { "code": 503, "message": "Busy" } }),
        overflow: error(400, "The input exceeds the maximum number of tokens allowed", json!({})),
        bad_key: error(400, "API key not valid", json!({ "reason": "API_KEY_INVALID" })),
        spent: error(429, "You exceeded your current quota", daily),
    }
}
