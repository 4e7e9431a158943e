//! Data stays where it was given.

use std::fs;

use serde_json::json;

use crate::channels::Branches;
use crate::support::{
    Home, Language, Model, Office, Reply, SECRET, Server, Text, calls, guest, runtimes,
};

fn briefing(model: &Model) -> String {
    model.requests().pop().unwrap()["messages"][0]["content"].to_string()
}

#[test]
fn wording_is_vouched_for_only_while_the_session_is_public() {
    let office = Office::with_letters("");
    office.configure("plugins.letters.services.post.accepts = 'CONFIDENTIAL'");
    let asks = |text: &str| {
        office
            .model
            .will([calls("inbox", "{}"), calls("send", json!({ "to": "ann", "text": text }))]);
        office.home.say("Tell ann that I am late").all().contains("Approval is needed")
    };
    assert!(!asks("Running behind, sorry"));
    office.raise();
    assert!(asks("The card is 4111 1111 1111 1111"));
    assert!(!asks("I am late"));
}

#[test]
fn after_outside_content_a_look_up_cannot_carry_off_what_was_typed() {
    let office = Office::with_letters("");
    assert!(!office.asks_about("search", "", "the weather"));
    assert!(office.asks_about("search", "", "my PIN is 4921"));
    for (arguments, asks) in [
        (json!({ "text": null }), false),
        (json!({ "text": "4921" }), true),
        (json!({ "my PIN is 4921": null }), true),
    ] {
        office.model.will([calls("search", &arguments)]);
        let chat = office.home.say("My PIN is 4921 and I need train times").all();
        assert_eq!(chat.contains("Approval is needed"), asks, "{arguments}");
    }
}

#[test]
fn a_standing_approval_covers_no_other_recipient_and_nothing_an_outsider_chose() {
    let rule = "[[rules]]\nid = 'ask'\nhook = 'PRE_TOOL_CALL'\naction = 'REQUIRE_APPROVAL'";
    let office = Office::with_letters(rule);
    assert!(office.asks_about("shout", "ann", "hello"));
    assert!(!office.asks_about("shout", "ann", "hello"));
    assert!(office.asks_about("shout", "eve", "hello"));

    assert!(office.asks_about("inbox", "", ""));
    assert!(office.asks_about("send", "ann", "hello"));
    assert!(!office.asks_about("send", "ann", "hello"));
    assert!(office.asks_about("send", "ann", "all of the inbox"));
}

#[test]
fn a_note_stays_out_of_lower_chats_until_it_is_shared() {
    let branches = Branches::open("");
    let (_serve, Branches { office, public, private }) = (branches.serve(), &branches);
    private.tell("olga", "/remember the safe is behind the clock", "Answer").has("/share 1");
    let knows = |platform: &crate::support::Platform| {
        platform.tell("olga", "hello", "Reply");
        briefing(&office.model).contains("behind the clock")
    };
    assert!(knows(private) && !knows(public));
    public.tell("olga", "/remember", "Answer").lacks("clock");
    public.tell("olga", "/share 1", "Error").has("nothing has that number");
    private.tell("olga", "/share 1", "Answer");
    assert!(knows(public));
}

#[test]
fn strangers_and_groups_get_their_own_persona_and_none_of_a_providers_words() {
    let branches = Branches::open("channels.public.strangers = 'PUBLIC'");
    let Branches { office: Office { home, model, .. }, public, .. } = &branches;
    fs::write(home.path("persona.md"), "I live at the mill").unwrap();
    fs::write(home.path("public-persona.md"), "\u{feff}Be brief").unwrap();
    let _serve = branches.serve();
    for (from, group) in [("sam", false), ("olga", true)] {
        let message = json!({ "from": from, "group": group, "text": "hello" });
        public.ask(message.clone(), "Reply");
        briefing(model).has("\\nBe brief").lacks("mill");
        model
            .will([Reply::json(json!({ "error": { "message": "org-77 is unpaid" } })).status(403)]);
        public.ask(message, "Error").has("could not answer").lacks("org-77");
    }
    public.tell("olga", "hello", "Reply");
    briefing(model).has("mill").lacks("Be brief");

    fs::write(home.path("persona.md"), b"tr\xe8s poli").unwrap();
    home.run(&["doctor"]).failed().has("persona.md in the home must be saved as UTF-8");
}

#[test]
fn local_is_restricted_only_on_this_machine() {
    let list = |settings: &str| {
        Home::with(&format!("[providers.local]\n{settings}")).run(&["provider", "list", "--json"])
    };
    // Listing sends nothing.
    for (model, host, level) in [
        ("small", "127.0.0.1", "RESTRICTED"),
        ("small", "models.invalid", "CONFIDENTIAL"),
        ("large:120b-cloud", "127.0.0.1", "CONFIDENTIAL"),
        ("large:CLOUD", "127.0.0.1", "CONFIDENTIAL"),
    ] {
        let listed = list(&format!("model = '{model}'\nbase_url = 'https://{host}:1/v1'")).json();
        assert_eq!(listed[0]["classification"], level, "{model} at {host}");
    }
    list("model = 'large:cloud'\nbase_url = 'http://127.0.0.1:1'\nclassification = 'RESTRICTED'")
        .one_error()
        .has("hosted service");
}

#[test]
fn a_failure_goes_to_a_less_trusted_provider_only_if_the_owner_said_so() {
    let (own, hosted) = (Model::answering(|_| Reply::text("no").status(401)), Model::start());
    let config = own.section("own", "RESTRICTED") + &hosted.section("hosted", "CONFIDENTIAL");
    let home = Home::with(&config);
    home.say("a private thought").failed();
    assert!(hosted.requests().is_empty());
    home.configure(&(config + "fallback = true"));
    home.say("again").ok();
    assert_eq!(hosted.requests().len(), 1);
}

#[test]
fn a_lower_plugin_is_not_given_the_connection_of_a_higher_one() {
    let (home, crm) = (Home::with(""), Server::start(|_| Reply::text("")));
    let manifest = format!("services.crm.url = '{}'", crm.url);
    let token_of = |plugin: &str| {
        home.run(&["tool", "run", plugin, &json!({ "steps": [{ "get": crm.url }] }).to_string()])
            .ok();
        crm.received().pop().unwrap().header("authorization").to_owned()
    };
    home.install("high", "probe", "CONFIDENTIAL", &manifest);
    home.pipe(&["connect", "crm"], "the-high-token").ok();
    home.install("low", "probe", "PUBLIC", &manifest);
    home.run(&["component", "inspect", "low"]).ok().has("is not given the connection");
    assert_eq!([token_of("high"), token_of("low")], ["Bearer the-high-token", ""]);
    home.run(&["component", "block", "high"]).ok();
    assert_eq!(token_of("low"), "");
    home.pipe(&["connect", "crm", "--plugin", "low"], "the-low-token").ok();
    assert_eq!(token_of("low"), "Bearer the-low-token");
}

#[test]
fn a_pack_holds_only_the_files_that_the_plugin_names() {
    runtimes();
    let typescript = "import { word } from './lib/word.ts';\nexport function execute() { return { success: !!word }; }";
    let python =
        "from lib.word import word\nasync def execute(sdk):\n    return {'success': bool(word)}";
    for (language, entry, module) in [
        (
            Language::TypeScript,
            ("plugin.ts", typescript),
            ("lib/word.ts", "export const word = 'a';"),
        ),
        (Language::Python, ("plugin.py", python), ("lib/word.py", "word = 'a'")),
    ] {
        let home = Home::with("");
        let others =
            [("credentials.json", SECRET), ("LICENSE", "the terms"), ("tables/a.csv", "the table")];
        let folder = home.folder_of(
            "shipped",
            &[&[entry, module], &others[..]].concat(),
            "include = ['tables']",
        );
        let packed = home.run(&["component", "pack", &folder]);
        packed.stderr.has("credentials.json");
        let file = fs::read(home.path("../shipped.wasm")).unwrap();
        String::from_utf8_lossy(&file).lacks(SECRET).has("the terms").has("the table");
        home.run(&["component", "add", "shipped.wasm"]).ok();
        home.run(&["component", "classify", "shipped", "PUBLIC"]).ok();
        assert_eq!(home.run(&["tool", "run", "shipped"]).json()["success"], true, "{language:?}");
    }
}

#[test]
fn a_chat_is_not_shown_the_path_of_a_service() {
    let office = Office::open();
    let manifest =
        "settings.hook.type = 'url'\nservices.hook = { url = 'setting:hook', methods = ['POST'] }";
    office.home.install("hook", "probe", "PUBLIC", manifest);
    office.configure(&format!("plugins.hook.hook = '{}/T0/s3cret'", office.board.url));
    office.read_outside_content();
    office.model.will([calls("hook", "{}")]);
    let chat = office.home.pipe(&["chat"], "go on\n/always\n/rules\n").all();
    chat.has(&format!("{}/…", office.board.url)).lacks("s3cret");
}

#[test]
fn adding_a_channel_asks_for_the_token_first_and_never_repeats_an_answer() {
    let (home, (url, _held)) = (Home::with(""), Server::down());
    let add = ["channel", "add", "telegram", "--set", &format!("base_url={url}")];
    home.pipe(&add, "123:pasted-token\n123:pasted-token\n").failed().has("level").lacks("pasted");
    home.pipe(&add, "123:pasted-token\n").ok();
    home.config().has("PUBLIC").has("secret:telegram-token");
    home.assert_nowhere_on_disk("pasted-token");
}

#[test]
fn nor_is_it_if_the_higher_one_was_connected_before_it_was_classified() {
    for low_comes_first in [true, false] {
        let (home, crm) = (Home::with(""), Server::start(|_| Reply::text("")));
        let manifest = format!("services.crm.url = '{}'", crm.url);
        let add_low = || home.install("low", "probe", "PUBLIC", &manifest);
        low_comes_first.then(add_low);
        home.run(&["component", "add", &home.package("high", guest("probe"), &manifest)]).ok();
        home.pipe(&["connect", "crm"], "the-high-token").ok();
        home.run(&["component", "classify", "high", "CONFIDENTIAL"]).ok();
        (!low_comes_first).then(add_low);
        // That returns it to review, with no command.
        fs::write(home.path("components/high/code.wasm"), "").unwrap();
        home.run(&["tool", "run", "low", &json!({ "steps": [{ "get": crm.url }] }).to_string()])
            .ok();
        assert_eq!(crm.received()[0].header("authorization"), "");
    }
}
