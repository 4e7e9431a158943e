use serde_json::{Value, json};

use super::chat;
use super::rig::{ANY, Dialect, Errors, arguments, split_arguments};

pub const RESPONSES: Dialect = Dialect {
    component: "openai",
    settings: "api = 'responses'",
    target: "/v1/responses",
    key: ("authorization", "Bearer the-key"),
    conversation: "input",
    first_schema: "/tools/0/parameters",
    configured: || json!({ "store": false, "max_output_tokens": 99, "reasoning": { "effort": "low" } }),
    says: |text| vec![text_delta(text), done(&message(text)), completed(&[message(text)])],
    cut_off: || {
        let mut response = response(&[message("Half"), reasoning(Some("sealed"))]);
        response["incomplete_details"] = json!({ "reason": "max_output_tokens" });
        vec![text_delta("Half"), json!({ "type": "response.incomplete", "response": response })]
    },
    calls,
    calls_in_one_piece: || response(&output()),
    replayed: || {
        let said = json!({ "role": "assistant", "content": "Grüß dich", "phase": "commentary" });
        let [thought, _, _, a, b] = output();
        vec![thought, said, a, b, result("a"), result("b")]
    },
    reshaped: || {
        let user =
            |text| json!({ "role": "user", "content": [{ "type": "input_text", "text": text }] });
        vec![
            user("one"),
            call("call00000", "_9_lives_", "{}"),
            result("call00000"),
            call("call00001", "offline", "{}"),
            result("call00001"),
            json!({ "role": "assistant", "content": "*" }),
            user("two"),
        ]
    },
    errors: || {
        let error = json!({ "code": "server_error", "message": "Busy" });
        let response = json!({ "status": "failed", "output": [], "error": error });
        let overloaded_in_stream = json!({ "type": "response.failed", "response": response });
        Errors { overloaded_in_stream, ..(chat::OPENAI.errors)() }
    },
};

fn reasoning(encrypted: Option<&str>) -> Value {
    let summary = json!([{ "type": "summary_text", "text": "hmm" }]);
    json!({ "type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": encrypted })
}

fn message(text: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text }]);
    json!({ "type": "message", "role": "assistant", "content": content, "phase": "commentary" })
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
}

fn result(id: &str) -> Value {
    json!({ "type": "function_call_output", "call_id": id, "output": ANY })
}

/// The second piece of reasoning cannot go back, having no content.
fn output() -> [Value; 5] {
    let [a, b] = arguments().map(|arguments| arguments.to_string());
    let (a, b) = (call("a", "offline", &a), call("b", "offline", &b));
    [reasoning(Some("sealed")), message("Grüß dich"), reasoning(None), a, b]
}

fn text_delta(text: &str) -> Value {
    json!({ "type": "response.output_text.delta", "delta": text })
}

fn done(item: &Value) -> Value {
    json!({ "type": "response.output_item.done", "item": item })
}

fn response(output: &[Value]) -> Value {
    let details = json!({ "cached_tokens": 70 });
    let usage = json!({ "input_tokens": 100, "input_tokens_details": details, "output_tokens": 9 });
    json!({ "status": "completed", "output": output, "error": null, "usage": usage })
}

fn completed(output: &[Value]) -> Value {
    json!({ "type": "response.completed", "response": response(output) })
}

fn calls() -> Vec<Value> {
    let [thought, said, empty, a, b] = output().each_ref().map(done);
    let begun = json!({ "type": "response.output_item.added", "item": reasoning(Some("sea")) });
    let piece = |delta| json!({ "type": "response.function_call_arguments.delta", "delta": delta });
    let [[a1, a2], [b1, b2]] = split_arguments().map(|pieces| pieces.map(piece));
    let (greet, you) = (text_delta("Grüß "), text_delta("dich"));
    vec![begun, thought, greet, you, said, empty, a1, a2, a, b1, b2, b, completed(&output())]
}
