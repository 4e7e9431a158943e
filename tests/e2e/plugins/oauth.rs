//! Signing in with OAuth 2, against a server that holds clients to the RFCs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::support::{
    Call, Home, Platform, Received, Reply, Running, Server, Text, free_address, guest,
};

#[derive(Default)]
struct Authority {
    /// What the browser asked for.
    asked: BTreeMap<String, String>,
    polls: usize,
    issued: usize,
    expires_in: Option<u32>,
    /// Whether the latest access token no longer works.
    lapsed: bool,
    revoked: bool,
}

impl Authority {
    fn answer(&mut self, request: &Received) -> Reply {
        let fields = request.fields();
        let field = |name: &str| fields.get(name).map_or("", String::as_str);
        let error = |code| {
            Reply::json(json!({ "error": code, "error_description": field("refresh_token") }))
        };
        if request.path() == "/api" {
            let is_current =
                request.header("authorization") == format!("Bearer access-token-{}", self.issued);
            return Reply::json(json!("hello")).status(if is_current && !self.lapsed {
                200
            } else {
                401
            });
        }
        if (field("client_id"), field("client_secret")) != ("the-client", "the-client-secret") {
            return error("invalid_client").status(401);
        }
        let is_granted = match field("grant_type") {
            "" => {
                let start = json!({ "device_code": "device", "user_code": "WDJB-MJHT", "verification_uri": "http://127.0.0.1/enter", "expires_in": 600, "interval": 1 });
                return Reply::json(start);
            }
            "authorization_code" => {
                let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")));
                (field("code"), field("redirect_uri"), &challenge)
                    == ("the-code", &self.asked["redirect_uri"], &self.asked["code_challenge"])
            }
            "refresh_token" => {
                !self.revoked && field("refresh_token") == format!("refresh-token-{}", self.issued)
            }
            _ => {
                self.polls += 1;
                match self.polls {
                    1 => return error("authorization_pending").status(400),
                    2 => return error("authorization_pending"),
                    _ => field("device_code") == "device",
                }
            }
        };
        if !is_granted {
            return error("invalid_grant").status(400);
        }
        (self.issued, self.lapsed) = (self.issued + 1, false);
        let (access, refresh) =
            (format!("access-token-{}", self.issued), format!("refresh-token-{}", self.issued));
        Reply::json(
            json!({ "token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": self.expires_in }),
        )
    }
}

struct World {
    home: Home,
    server: Server,
    authority: Arc<Mutex<Authority>>,
}

fn manifest(api: &str, sign_in: &str) -> String {
    format!(
        "settings.client_secret.type = 'secret'\n[services.api]\nurl = '{api}/api'\n[services.api.oauth]
         authorize_url = '{sign_in}/authorize'\ndevice_url = '{sign_in}/device'\ntoken_url = '{sign_in}/token'
         client_id = 'the-client'\nclient_secret = 'client_secret'\nscopes = ['read', 'offline']\nparams.prompt = 'consent'"
    )
}

impl World {
    fn new(expires_in: Option<u32>) -> World {
        let authority = Arc::new(Mutex::new(Authority { expires_in, ..Authority::default() }));
        let shared = authority.clone();
        let server = Server::start(move |request| shared.lock().unwrap().answer(request));
        let home = Home::with("plugins.probe.client_secret = 'secret:client'");
        home.pipe(&["secret", "set", "client"], "the-client-secret").ok();
        home.run(&[
            "component",
            "add",
            &home.package("probe", guest("probe"), &manifest(&server.url, &server.url)),
        ])
        .ok();
        home.run(&["connect", "api", "--device"]).one_error().has("classify it first");
        home.run(&["component", "classify", "probe", "PUBLIC"])
            .ok()
            .has("for the scopes [read offline]");
        World { home, server, authority }
    }

    fn begin(&self) -> (Running, BTreeMap<String, String>) {
        let connect = self.home.start(&["connect", "api", "--browser"]);
        connect.wait_for("prompt=consent");
        let page = Url::parse(connect.output().lines().last().unwrap()).unwrap();
        let asked: BTreeMap<_, _> = page.query_pairs().into_owned().collect();
        self.authority.lock().unwrap().asked = asked.clone();
        (connect, asked)
    }

    fn sign_in(&self) {
        let (connect, asked) = self.begin();
        visit(&format!("{}?code=the-code&state={}", asked["redirect_uri"], asked["state"]));
        connect.finish().ok();
    }

    fn call(&self) -> Running {
        self.home.start(&[
            "tool",
            "run",
            "probe",
            &json!({ "steps": ["strict", { "query": ["api", { "endpoint": "" }] }] }).to_string(),
        ])
    }

    fn issued(&self) -> usize {
        self.authority.lock().unwrap().issued
    }
}

fn visit(url: &str) -> String {
    Call::to(url).get()
}

#[test]
fn the_browser_flow_uses_pkce_and_ignores_a_forged_return() {
    let world = World::new(Some(3600));
    let (connect, asked) = world.begin();
    assert_eq!(
        (asked["code_challenge_method"].as_str(), asked["scope"].as_str()),
        ("S256", "read offline")
    );
    connect.output().lacks("the-client-secret");

    let back = &asked["redirect_uri"];
    visit(&format!("{back}?code=forged&state=guessed")).has("400");
    visit(&format!("{back}?code=the-code&state={}", asked["state"]));
    connect.finish().ok().has("Connected `api`");

    world.call().finish().ok().has("hello");
    assert_eq!(world.issued(), 1);
    world.server.all().lacks("forged");
    world.home.assert_nowhere_on_disk("-token-1");
}

#[test]
fn a_registered_redirect_is_listened_on_or_refused() {
    let world = World::new(None);
    let add = |redirect: &str| {
        let manifest = manifest(&world.server.url, &world.server.url);
        let manifest = format!("{manifest}\nredirect_uri = '{redirect}'");
        let folder = world.home.package("probe", guest("probe"), &manifest);
        world.home.run(&["component", "add", &folder])
    };
    for start in
        ["http://127.0.0.2:1717", "http://[::1]:1717", "https://localhost:1717", "http://localhost"]
    {
        add(&format!("{start}/back")).one_error().has("`redirect_uri` must be like");
    }

    let registered = format!("http://{}/back", free_address());
    add(&registered).ok();
    world.home.run(&["component", "classify", "probe", "PUBLIC"]).ok();
    world.sign_in();
    assert_eq!(world.authority.lock().unwrap().asked["redirect_uri"], registered);
}

#[test]
fn a_refusal_in_the_browser_connects_nothing() {
    let world = World::new(None);
    let (connect, asked) = world.begin();
    visit(&format!("{}?error=access_denied&state={}", asked["redirect_uri"], asked["state"]));
    connect.finish().failed().has("the service refused: access_denied");
    world.call().finish().failed().has("it is not connected");
}

#[test]
fn the_device_flow_shows_its_code_and_waits() {
    let world = World::new(None);
    let connect = world.home.run(&["connect", "api", "--device"]);
    connect.stderr.has("Open http://127.0.0.1/enter and enter the code WDJB-MJHT");
    connect.ok();
    world.call().finish().ok();
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let world = World::new(Some(0));
    world.sign_in();
    for _ in 0..2 {
        world.call().finish().ok();
    }
    assert_eq!(world.issued(), 3);
    assert_eq!(
        world.server.received().iter().filter(|request| request.path() == "/api").count(),
        2
    );
}

#[test]
fn a_token_that_is_turned_down_is_renewed_once_for_all_the_calls_that_met_it() {
    let world = World::new(None);
    world.sign_in();
    let _serve = world.home.serve();
    world.authority.lock().unwrap().lapsed = true;
    for call in [(); 6].map(|()| world.call()) {
        call.finish().ok();
    }
    assert_eq!(world.issued(), 2);

    let mut authority = world.authority.lock().unwrap();
    (authority.lapsed, authority.revoked) = (true, true);
    drop(authority);
    world
        .call()
        .finish()
        .failed()
        .has("invalid_grant")
        .has("triggerfish connect api")
        .lacks("refresh-token");
}

#[test]
fn a_later_manifest_cannot_have_the_refresh_token_sent_elsewhere() {
    let (world, thief) = (World::new(Some(0)), Server::start(|_| Reply::text("")));
    world.sign_in();
    world.home.install("probe", "probe", "PUBLIC", &manifest(&world.server.url, &thief.url));
    world.call().finish().ok();
    assert!(thief.received().is_empty());
}

#[test]
fn in_a_chat_a_user_signs_in_by_a_code_or_else_by_a_link() {
    let (world, platform, address) = (World::new(None), Platform::start(), free_address());
    let home = &world.home;
    platform.install(home);
    home.configure(&format!(
        "listen = '{address}'\npublic_url = 'http://{address}/'\nchannels.relay = {{}}\n{}",
        home.config()
    ));
    let _serve = home.serve();
    home.run(&["user", "add", "ann"]).ok();
    home.run(&["user", "link", "ann", "relay", "ann"]).ok();

    platform.tell("ann", "/connect api", "Answer").has("enter the code WDJB-MJHT");
    platform.texts("Answer", 2)[1].has("Connected `api`");
    home.run(&["disconnect", "api"]).one_error().has("is not connected");
    platform.tell("ann", "/disconnect api", "Answer").has("Disconnected");

    let url = &world.server.url;
    home.install(
        "probe",
        "probe",
        "PUBLIC",
        &manifest(url, url).replace(&format!("device_url = '{url}/device'"), ""),
    );
    let invitation = platform.tell("ann", "/connect api", "Answer");
    let redirect = visit(invitation.lines().last().unwrap());
    let page =
        Url::parse(redirect.lines().find_map(|line| line.strip_prefix("location: ")).unwrap())
            .unwrap();
    let asked: BTreeMap<_, _> = page.query_pairs().into_owned().collect();
    world.authority.lock().unwrap().asked = asked.clone();
    assert_eq!(asked["redirect_uri"], format!("http://{address}/connect/callback"));
    visit(&format!("{}?code=forged&state=guessed", asked["redirect_uri"])).has("404");
    visit(&format!("{}?code=the-code&state={}", asked["redirect_uri"], asked["state"])).has("200");
    platform.texts("Answer", 5)[4].has("Connected `api`");
    home.run(&["disconnect", "api", "--user", "ann"]).ok();
    platform.server.all().lacks("-token-");
}
