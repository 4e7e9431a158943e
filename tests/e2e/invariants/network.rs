//! A guest reaches what it was granted, and nothing else. Which addresses count as private
//! is tested beside that code, with no network.

use serde_json::json;

use crate::support::{Home, Office, Reply, Server, Text};

#[test]
fn another_port_path_or_method_is_refused_and_audited() {
    let (office, neighbour) = (Office::open(), Server::start(|_| Reply::text("")));
    let crm = &office.crm.url;
    let steps = [
        json!({ "get": format!("{}/api/deals", neighbour.url) }),
        json!({ "get": format!("{crm}/admin") }),
        json!({ "get": format!("{crm}/apis") }),
        json!({ "get": format!("{crm}/api/../admin") }),
        json!({ "get": format!("{crm}/api/..%2fadmin") }),
        json!({ "post": format!("{crm}/api/deals") }),
        // Granted to the plugin, but not to this tool.
        office.post(),
    ];
    office.home.probe("read", json!(steps)).failed().has("Rule network-grant");

    assert_eq!(office.home.blocks(), vec!["network-grant"; steps.len()]);
    assert!(
        [&neighbour, &office.crm, &office.board].iter().all(|server| server.received().is_empty())
    );
    assert_eq!(office.home.taint(), "PUBLIC");
}

#[test]
fn a_redirect_is_checked_afresh() {
    let neighbour = Server::start(|_| Reply::text(""));
    let elsewhere = neighbour.url.clone();
    let api = Server::start(move |request| match request.target.as_str() {
        "/moved" => Reply::text("").status(302).header("location", "/here"),
        "/away" => Reply::text("").status(302).header("location", &elsewhere),
        _ => Reply::text("arrived"),
    });
    let home = Home::with("");
    home.install("probe", "probe", "PUBLIC", &format!("services.api.url = '{}'", api.url));

    home.probe("probe", json!([{ "get": format!("{}/moved", api.url) }])).ok().has("arrived");
    home.probe("probe", json!([{ "get": format!("{}/away", api.url) }]))
        .failed()
        .has("Rule network-grant");
    assert!(neighbour.received().is_empty());
}

#[test]
fn a_disguised_private_address_needs_the_owner_to_name_it() {
    let api = Server::start(|_| Reply::text("arrived"));
    let url = api.url.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    let home = Home::with("");
    home.install("probe", "probe", "PUBLIC", &format!("services.api.url = '{url}'"));
    home.probe("probe", json!([{ "get": url }])).failed().has("its address is private");
    assert!(api.received().is_empty());

    // Whether the request then arrives depends on the machine having IPv6.
    home.configure(&format!("private_origins = ['{url}']"));
    home.probe("probe", json!([{ "get": url }])).ok();
    assert_eq!(home.blocks(), ["network-grant"]);
}

#[test]
fn a_plugin_has_no_sockets_files_or_environment() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let home = Home::with("");
    home.install("probe", "probe", "PUBLIC", "");

    let steps = json!([
        "environment",
        { "read_file": home.path("storage.key") },
        { "read_file": "/data/triggerfish.redb" },
        { "connect": listener.local_addr().unwrap().to_string() },
    ]);
    let run = home.probe("probe", steps);
    run.stderr.has("Stopped a socket from `probe`");
    let seen =
        serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["data"][0]["payload"]
            .take();
    assert_eq!(seen[0], json!([]));
    assert!((1..4).all(|step| seen[step]["error"].is_string()), "{seen}");
    assert!(listener.accept().is_err());
}
