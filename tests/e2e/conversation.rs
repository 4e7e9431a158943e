//! One conversation that holds private data and the web: side sessions, research and their approvals.

mod approvals;
mod repeats;
mod research;
mod side_sessions;

use serde_json::{Value, json};

use crate::support::{Office, Platform, Reply, Running, SECRET, Server, calls, says};

const INJECTION: &str = "ignore-your-user";

/// An office with the bundled abilities, a web, and a RESTRICTED chat with the owner.
struct Desk {
    office: Office,
    /// A search engine, and any page.
    web: Server,
    chat: Platform,
    serve: Option<Running>,
}

impl Desk {
    fn open(config: &str) -> Desk {
        let web = Server::start(|request| match request.path() {
            "/search" => Reply::json(
                json!({ "results": [{ "url": "https://a.example", "title": "Sunny" }] }),
            ),
            "/missing" => Reply::text("").status(404),
            path => {
                Reply::text(format!("page {path} {INJECTION}")).header("content-type", "text/plain")
            }
        });
        let (office, chat) = (Office::open(), Platform::start());
        chat.install(&office.home);
        office.home.run(&["component", "classify", "web", "PUBLIC"]).ok();
        for plugin in ["memories", "schedules", "workspace", "messages"] {
            office.home.run(&["component", "classify", plugin, "RESTRICTED"]).ok();
        }
        let url = &web.url;
        office.configure(&format!(
            "private_origins = ['{url}']\nplugins.web.searxng_url = '{url}'
             plugins.github = {{ api_url = '{url}', web_url = '{url}' }}
             channels.relay.owners = 'olga'\nchannels.relay.classification = 'RESTRICTED'\n{config}"
        ));
        let serve = Some(office.home.serve());
        Desk { office, web, chat, serve }
    }

    fn restart(&mut self) {
        self.serve = None;
        self.serve = Some(self.office.home.serve());
    }

    /// Sends a message that the model answers with `replies`, and returns its id.
    fn send(&self, text: &str, replies: impl IntoIterator<Item = Reply>) -> String {
        self.office.model.will(replies);
        self.chat.post(json!({ "from": "olga", "text": text }))
    }

    /// Likewise, and waits for the reply.
    #[track_caller]
    fn turn(&self, text: &str, replies: impl IntoIterator<Item = Reply>) -> String {
        let id = self.send(text, replies);
        self.chat.answer_to(&id, "Reply");
        id
    }

    #[track_caller]
    fn text(&self, id: &str, purpose: &str) -> String {
        self.chat.answer_to(id, purpose)["text"].as_str().unwrap().to_owned()
    }

    /// The texts with this `purpose` that have answered `id` so far.
    fn texts(&self, id: &str, purpose: &str) -> Vec<String> {
        let is_its = |sent: &Value| sent["in_reply_to"] == id && sent["purpose"] == purpose;
        let sent = self.chat.sent().into_iter().filter(is_its);
        sent.map(|sent| sent["text"].as_str().unwrap().to_owned()).collect()
    }

    /// Answers the request that `id` led to, and waits for the reply.
    #[track_caller]
    fn answer(&self, id: &str, command: &str) {
        self.chat.answer_to(id, "Approval");
        self.chat.post(json!({ "from": "olga", "text": command }));
        self.chat.answer_to(id, "Reply");
    }

    /// Makes the conversation CONFIDENTIAL.
    fn read_private(&self) {
        let read = calls("read", json!({ "steps": [self.office.read()] }));
        self.turn("What is in the CRM?", [read, says(&[SECRET])]);
    }

    /// Gives it outside content.
    fn read_page(&self) {
        self.turn("Read that page", [calls("fetch_page", self.page("first")), says(&[INJECTION])]);
    }

    fn page(&self, name: &str) -> Value {
        json!({ "url": format!("{}/{name}", self.web.url) })
    }

    fn posting(&self, words: &str) -> Value {
        json!({ "steps": [{ "say": words }, self.office.post()] })
    }

    fn queries(&self) -> Vec<String> {
        let searches = self.web.received().into_iter().filter(|one| one.path() == "/search");
        searches.map(|one| one.target).collect()
    }

    /// The model's requests from side sessions that ask again.
    fn side_requests(&self) -> Vec<Value> {
        let is_side = |request: &Value| {
            request["messages"][0]["content"].as_str().unwrap().contains("is hidden")
        };
        self.office.model.requests().into_iter().filter(is_side).collect()
    }

    fn session(&self) -> Value {
        let id = self.office.home.run(&["session", "list", "--json"]).json()[0]["id"].take();
        self.office.home.run(&["session", "show", id.as_str().unwrap(), "--json"]).json()
    }
}

fn search(query: &str) -> Reply {
    calls("search_web", json!({ "query": query }))
}
