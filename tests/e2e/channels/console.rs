//! Who the console's server answers, and what it will run. `tests/console` tries the page.

use serde_json::{Value, json};

use crate::support::{Call, Office, Running, SECRET, Text};

struct Open {
    url: String,
    token: String,
    _console: Running,
}

impl Open {
    fn on(office: &Office) -> Open {
        let console = office.home.start(&["console", "--port", "0"]);
        console.wait_for("Ctrl-C");
        console.wait_for("/#");
        let output = console.output();
        let (url, token) = output.lines().next().unwrap().split_once("/#").unwrap();
        Open { url: url.to_owned(), token: token.to_owned(), _console: console }
    }

    fn call(&self, path: &str) -> Call {
        Call::to(&format!("{}/api/{path}", self.url))
            .with("Authorization", format!("Bearer {}", self.token))
    }

    fn run(&self, args: &[&str]) -> String {
        self.call("run").post(json!({ "args": args }))
    }
}

#[test]
fn only_its_own_page_with_the_token_is_answered() {
    let office = Office::open();
    let console = Open::on(&office);
    let list = json!({ "args": ["component", "list"] });
    console
        .call("run")
        .with("Origin", &console.url)
        .post(&list)
        .has(" 200 ")
        .has("probe")
        .has(r#"{"exit":true}"#);
    console.call("run").with("Authorization", "Bearer 0000").post(&list).has(" 401 ");
    for origin in ["http://evil.example", "http://127.0.0.1:18789", "null"] {
        console.call("run").with("Origin", origin).post(&list).has(" 403 ");
    }
    console
        .call("run")
        .with("Host", "rebound.example")
        .with("Origin", "http://rebound.example")
        .post(&list)
        .has(" 403 ");
    Call::to(&console.url).get().has("default-src 'self'").lacks(&console.token);
    Call::to(&format!("{}/%2e%2e/build.rs", console.url)).get().has(" 404 ");
    assert_ne!(console.token, Open::on(&office).token);
}

#[test]
fn it_runs_nothing_that_touches_files_or_secrets_and_shows_no_more_than_the_terminal() {
    let office = Office::open();
    office.raise();
    office.configure("channels.cli.classification = 'INTERNAL'");
    let console = Open::on(&office);
    for args in [
        &["storage", "recovery-key"][..],
        &["component", "add", "."],
        &["secret", "set", "key"],
        &["console"],
        &["init"],
    ] {
        console.run(args).has(" 403 ");
    }
    console.run(&["session", "show", "terminal"]).has("no-write-down").lacks(SECRET);
    console
        .run(&["component", "classify", "probe", "RESTRICTED", "--digest", "0"])
        .has("has changed")
        .has(r#"{"exit":false}"#);
}

#[test]
fn markdown_becomes_plain_elements_with_no_script_image_or_great_depth() {
    let office = Office::open();
    let console = Open::on(&office);
    let texts = json!([
        "<img src=x> [a](javascript:b) ![c](https://d.example/e)",
        ">".repeat(100_000) + "deep"
    ]);
    let answer = console.call("markdown").post(texts);
    let trees: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    let link = json!({ "tag": "a", "href": "https://d.example/e", "children": ["c"] });
    assert_eq!(
        trees[0][0]["children"],
        json!(["<img src=x>", " ", { "tag": "span", "children": ["a"] }, " ", link])
    );
    trees[1].to_string().has("deep");
}
