//! What the tests know of a protocol, and a home that speaks it.

use serde_json::{Value, json};

use crate::support::{Home, Model, Office, Reply, Text};

/// In an expected value, it stands for any text that is not empty.
pub const ANY: &str = "*";

pub struct Dialect {
    pub component: &'static str,
    pub settings: &'static str,
    pub target: &'static str,
    /// The header that holds `the-key`, and its value.
    pub key: (&'static str, &'static str),
    /// The request's field for the conversation.
    pub conversation: &'static str,
    pub first_schema: &'static str,
    /// Fields of a request for at most 99 tokens at low effort.
    pub configured: fn() -> Value,
    /// The events of a plain reply, of which the first does not end it.
    pub says: fn(&str) -> Vec<Value>,
    /// The events of a reply that says "Half" and reaches the length limit.
    pub cut_off: fn() -> Vec<Value>,
    /// The events of a reply that thinks "hmm", signs that with "sealed", says "Grüß dich", and
    /// makes the calls `a` and `b` with the two [`arguments`].
    pub calls: fn() -> Vec<Value>,
    pub calls_in_one_piece: fn() -> Value,
    /// How that reply and its results must come back.
    pub replayed: fn() -> Vec<Value>,
    /// How the foreign history must arrive.
    pub reshaped: fn() -> Vec<Value>,
    pub errors: fn() -> Errors,
}

/// Each but the first is a status and the body's `error`.
pub struct Errors {
    pub overloaded_in_stream: Value,
    pub overflow: (u16, Value),
    pub bad_key: (u16, Value),
    pub spent: (u16, Value),
}

pub fn arguments() -> [Value; 2] {
    ["Lisbon", "Oslo"].map(|city| json!({ "steps": [{ "say": city }] }))
}

/// The text of each of the [`arguments`], in two pieces.
pub fn split_arguments() -> [[String; 2]; 2] {
    arguments().map(|arguments| {
        let mut start = arguments.to_string();
        let end = start.split_off(5);
        [start, end]
    })
}

pub fn events(events: Vec<Value>) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Sends `text` in pieces that end anywhere.
pub fn stream(text: &str) -> Reply {
    let (pieces, reply) = Reply::stream();
    for piece in Vec::from_iter(text.chars()).chunks(23) {
        pieces.send(piece.iter().collect()).unwrap();
    }
    reply
}

pub struct Rig {
    pub dialect: &'static Dialect,
    pub home: Home,
    pub model: Model,
}

impl Rig {
    pub fn new(dialect: &'static Dialect) -> Rig {
        println!("trying {} at {}", dialect.component, dialect.target);
        let Office { home, model, .. } = Office::open();
        let rig = Rig { dialect, home, model };
        rig.configure("mock", "");
        rig
    }

    pub fn configure(&self, model: &str, more: &str) {
        let (Dialect { component, settings, .. }, url) = (self.dialect, &self.model.server.url);
        self.home.configure(&format!(
            "[providers.main]
             component = '{component}'
             model = '{model}'
             base_url = '{url}/v1'
             {settings}
             {more}"
        ));
    }

    pub fn says(&self, text: &str) -> Reply {
        stream(&events((self.dialect.says)(text)))
    }

    /// Holds a turn, and returns its last request.
    #[track_caller]
    pub fn ask(&self, message: &str) -> Value {
        self.model.will([self.says("Done.")]);
        self.home.say(message).ok().has("Done.");
        self.model.requests().pop().unwrap()
    }

    #[track_caller]
    pub fn call_tools(&self) -> Value {
        self.model.will([stream(&events((self.dialect.calls)()))]);
        self.ask("go")
    }

    /// The conversation in the last request, after any system message.
    pub fn conversation(&self) -> Vec<Value> {
        let request = self.model.requests().pop().unwrap();
        let messages = request[self.dialect.conversation].as_array().unwrap();
        messages.iter().skip_while(|message| message["role"] == "system").cloned().collect()
    }
}

/// Equality, but for [`ANY`] and for cache breakpoints, which move.
#[track_caller]
pub fn assert_like(found: &[Value], expected: &[Value]) {
    let (found, expected) = (json!(found), json!(expected));
    assert!(is_like(&found, &expected), "found    {found}\nexpected {expected}");
}

fn is_like(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::String(text), _) if expected == ANY => !text.is_empty(),
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| is_like(a, b))
        }
        (Value::Object(found), Value::Object(expected)) => {
            found.keys().all(|name| name == "cache_control" || expected.contains_key(name))
                && expected
                    .iter()
                    .all(|(name, value)| found.get(name).is_some_and(|found| is_like(found, value)))
        }
        _ => found == expected,
    }
}
