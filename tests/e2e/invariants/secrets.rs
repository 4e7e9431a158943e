//! The host adds secrets to requests, and no guest or log ever holds one.

use serde_json::json;

use crate::support::{Home, Model, Received, Reply, Running, Server, Text};

const TOKEN: &str = "tok/en+zq81xk47";

/// Answers with all that it was sent.
fn echo(request: &Received) -> Reply {
    let sent = format!(
        "{} {} {}",
        request.target,
        request.header("authorization"),
        request.header("x-key")
    );
    Reply::text(&sent).header("x-echo", &sent)
}

fn connected(manifest: &str) -> Home {
    let home = Home::with("");
    home.install("probe", "probe", "PUBLIC", manifest);
    home.pipe(&["connect", "api"], &format!("{TOKEN}\n")).ok();
    home
}

#[test]
fn a_secret_goes_in_its_declared_place_and_is_scrubbed_from_the_answer() {
    for (auth, expected) in [
        ("", "/v1/me Bearer tok/en+zq81xk47 "),
        ("auth = { header = 'X-Key' }", "/v1/me  tok/en+zq81xk47"),
        ("auth = { basic = 'ann' }", "/v1/me Basic YW5uOnRvay9lbit6cTgxeGs0Nw== "),
        ("auth = { query = 'key' }", "/v1/me?key=tok%2Fen%2Bzq81xk47  "),
        ("auth = { path = 'bot{secret}' }", "/v1/bottok%2Fen%2Bzq81xk47/me  "),
    ] {
        let api = Server::start(echo);
        let home = connected(&format!("[services.api]\nurl = '{}/v1'\n{auth}", api.url));
        let run = home.probe(
            "probe",
            json!([{ "get": format!("{}/v1/me", api.url) }, { "credential": "api" }]),
        );
        run.stderr.has("Rule bound-credential: `api` repeated it");
        let seen = run.stdout;

        let request = &api.received()[0];
        assert_eq!(
            format!(
                "{} {} {}",
                request.target,
                request.header("authorization"),
                request.header("x-key")
            ),
            expected
        );
        seen.lacks("zq81xk47").lacks("YW5u");
        assert_eq!(seen.matches("[secret]").count(), 2, "in the body and the header: {seen}");
        home.assert_nowhere_on_disk("zq81xk47");
    }
}

/// `tests/abilities/test_databases.py` has a server that verifies the signature.
#[test]
fn a_signing_key_is_never_sent() {
    let (home, api) = (Home::with(""), Server::start(|_| Reply::text("")));
    home.install("probe", "probe", "PUBLIC", &format!("services.api = {{ url = '{}', auth = {{ sigv4 = 'dynamodb', region = 'eu-west-1' }} }}", api.url));
    home.pipe(&["connect", "api"], TOKEN).one_error().has("KEY_ID:SECRET_KEY");
    home.pipe(&["connect", "api"], &format!("AKID:{TOKEN}")).ok();
    home.probe(
        "probe",
        json!([{ "get_with_header": [api.url, "x-amz-date", "29990101T000000Z"] }]),
    )
    .ok();

    api.received()[0]
        .header("authorization")
        .has("AWS4-HMAC-SHA256 Credential=AKID/")
        .has("/eu-west-1/dynamodb/aws4_request");
    api.all().lacks("zq81xk47").lacks("29990101");
}

#[test]
fn a_compressed_answer_is_unpacked_and_scrubbed_or_else_refused() {
    let api = Server::start(|request| match request.path() {
        "/gzip" => Reply::gzip(request.header("authorization")),
        "/bomb" => Reply::gzip(&" ".repeat(17 << 20)),
        _ => Reply::text("packed").header("content-encoding", "br"),
    });
    let home = connected(&format!("services.api.url = '{}'", api.url));
    let fetch = |path| {
        home.probe("probe", json!([{ "fetch": ["GET", format!("{}/{path}", api.url), [], ""] }]))
            .all()
    };
    fetch("gzip").has("Bearer [secret]");
    fetch("bomb").has("larger than the limit of 16 MiB");
    fetch("other").has("could not be scrubbed").lacks("packed");
}

#[test]
fn a_secret_follows_no_handle_and_no_redirect_to_another_service() {
    let other = Server::start(echo);
    let elsewhere = other.url.clone();
    let api = Server::start(move |_| Reply::text("").status(307).header("location", &elsewhere));
    let home = connected(&format!(
        "services.api.url = '{}'\nservices.other.url = '{}'",
        api.url, other.url
    ));

    let handle = home
        .probe("probe", json!([{ "credential": "api" }, { "credential": "other" }]))
        .json()["data"][0]["payload"]
        .take();
    assert!(handle[0].is_string() && handle[1].is_null());
    home.probe("probe", json!([{ "get_with_header": [other.url, "authorization", handle[0]] }]))
        .failed()
        .has("Rule bound-credential");
    home.probe("probe", json!([{ "get_with_header": [api.url, "authorization", handle[0]] }])).ok();

    api.all().has(TOKEN);
    assert_eq!(other.received().len(), 1);
    other.all().lacks(TOKEN);
}

#[test]
fn a_secret_does_not_follow_its_service_to_a_new_address_or_place() {
    let (old, new) = (Server::start(echo), Server::start(echo));
    let home = connected(&format!("services.api.url = '{}'", old.url));
    home.install("probe", "probe", "PUBLIC", &format!("services.api.url = '{}'", new.url));
    home.probe("probe", json!([{ "get": new.url }])).ok();
    assert_eq!(new.received()[0].header("authorization"), "");

    home.install(
        "probe",
        "probe",
        "PUBLIC",
        &format!("services.api = {{ url = '{}', auth.query = 'comment' }}", old.url),
    );
    home.probe("probe", json!([{ "get": old.url }])).ok();
    old.all().lacks("zq81xk47");
}

#[test]
fn each_use_passes_secret_access() {
    let api = Server::start(echo);
    let home = connected(&format!("services.api.url = '{}'", api.url));
    home.configure("[[rules]]\nid = 'locked'\nhook = 'SECRET_ACCESS'\naction = 'BLOCK'");
    home.probe("probe", json!([{ "get": api.url }, "system_credential"])).failed();
    assert!(api.received().is_empty());
    assert_eq!(home.blocks(), ["locked", "no-system-credential"]);
}

#[test]
fn a_network_error_does_not_quote_a_url_that_holds_a_token() {
    let (url, _held) = Server::down();
    let home = connected(&format!("services.api = {{ url = '{url}', auth.query = 'key' }}"));
    let arguments = json!({ "steps": [{ "get": url }, "fail"] }).to_string();
    let run = Running::start(
        home.command(&["tool", "run", "probe", &arguments]).env("TRIGGERFISH_LOG", "trace"),
    );
    run.finish().failed().has("nothing is listening").lacks("zq81xk47");
    json!(home.audit()).to_string().lacks("zq81xk47");
}

#[test]
fn a_provider_s_key_is_added_by_the_host_and_kept_out_of_its_errors() {
    let model = Model::start();
    let home = Home::with(&(model.section("main", "PUBLIC") + "api_key = 'secret:model'"));
    home.say("hello").one_error().has("triggerfish secret set model");
    home.pipe(&["secret", "set", "model"], &format!("{TOKEN}\r\n")).ok();

    model.will([Reply::text(format!("Incorrect API key: {TOKEN}")).status(401)]);
    home.say("hello").one_error().has("Incorrect API key: [secret]").has("`api_key`");
    assert_eq!(model.server.received()[0].header("authorization"), format!("Bearer {TOKEN}"));
    home.assert_nowhere_on_disk("zq81xk47");
}
