//! A chat platform for the `relay` channel.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Home, Reply, Server, eventually};

#[derive(Default)]
pub struct Script {
    pub messages: Vec<Value>,
    /// Answers to give to the next polls, in place of messages.
    pub faults: Vec<&'static str>,
    /// For now.
    pub refuses_sends: bool,
    /// For good.
    pub blocks_sends: bool,
    /// What is sent arrives, and is not confirmed while this is set.
    pub holds_sends: bool,
}

pub struct Platform {
    pub server: Server,
    pub script: Arc<Mutex<Script>>,
}

impl Platform {
    pub fn start() -> Platform {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        let server = Server::start(move |request| {
            let Some(cursor) = request.target.strip_prefix("/after/") else {
                while shared.lock().unwrap().holds_sends {
                    std::thread::sleep(Duration::from_millis(10));
                }
                return Reply::text("").status(match *shared.lock().unwrap() {
                    Script { refuses_sends: true, .. } => 503,
                    Script { blocks_sends: true, .. } => 403,
                    _ => 200,
                });
            };
            std::thread::sleep(Duration::from_millis(30));
            let mut script = shared.lock().unwrap();
            script.faults.pop().map_or_else(
                || Reply::text(json!(script.messages[cursor.parse().unwrap()..])),
                Reply::text,
            )
        });
        Platform { server, script }
    }

    pub fn install(&self, home: &Home) {
        self.install_as(home, "relay", "");
    }

    /// With `more` in its manifest.
    pub fn install_as(&self, home: &Home, name: &str, more: &str) {
        let manifest = format!(
            "kind = 'channel'\n{more}\nservices.platform = {{ url = '{}', methods = ['GET', 'POST'] }}",
            self.server.url
        );
        home.install(name, "relay", "RESTRICTED", &manifest);
    }

    /// Posts a message, and returns its id.
    pub fn post(&self, mut message: Value) -> String {
        let messages = &mut self.script.lock().unwrap().messages;
        let id =
            message["id"].as_str().map_or_else(|| format!("m{}", messages.len()), str::to_owned);
        message["id"] = json!(id);
        messages.push(message);
        id
    }

    /// Posts messages that have ids, so that they are delivered in one batch.
    pub fn post_together(&self, messages: impl IntoIterator<Item = Value>) {
        self.script.lock().unwrap().messages.extend(messages);
    }

    /// Posts a message, and waits for the first thing sent in answer that has this `purpose`.
    #[track_caller]
    pub fn ask(&self, message: Value, purpose: &str) -> String {
        self.answer_to(&self.post(message), purpose)["text"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn answer_to(&self, id: &str, purpose: &str) -> Value {
        let is_it = |sent: &Value| sent["in_reply_to"] == id && sent["purpose"] == purpose;
        eventually(|| format!("{:#?}", self.sent()), || self.sent().into_iter().find(is_it))
    }

    /// Likewise for a direct message.
    #[track_caller]
    pub fn tell(&self, from: &str, text: &str, purpose: &str) -> String {
        self.ask(json!({ "from": from, "text": text }), purpose)
    }

    /// The text of all that was sent with this `purpose`, once there are `count`.
    #[track_caller]
    pub fn texts(&self, purpose: &str, count: usize) -> Vec<String> {
        eventually(
            || format!("{:#?}", self.sent()),
            || {
                let sent = self.sent().into_iter().filter(|sent| sent["purpose"] == purpose);
                Some(sent.map(|sent| sent["text"].as_str().unwrap().to_owned()).collect::<Vec<_>>())
                    .filter(|texts| texts.len() >= count)
            },
        )
    }

    pub fn sent(&self) -> Vec<Value> {
        self.server
            .received()
            .iter()
            .filter(|request| request.target == "/send")
            .map(|request| request.json())
            .collect()
    }

    /// Waits until the channel has acknowledged every message.
    #[track_caller]
    pub fn wait_until_acknowledged(&self) {
        let target = format!("/after/{}", self.script.lock().unwrap().messages.len());
        self.server.wait_for(|request| request.target == target);
    }
}
