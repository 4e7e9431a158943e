//! `triggerfish console`: a page that runs this program's own commands, for whoever has its token.
//!
//! So it can be shown nothing that the terminal could not, and can do less.

mod markdown;
mod runs;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use axum::Json;
use axum::body::{Body, to_bytes};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use triggerfish_gate::random_id;
use triggerfish_sandbox::{Secret, plain_answer, serve_http};

use crate::commands::Held;
use crate::console::Console;
use runs::Runs;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/web");

/// More than any message may be, so that the gateway is the one to say so.
const BODY_BYTES: usize = 4 << 20;
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

type Refusal = (StatusCode, String);

struct Site {
    token: Secret,
    runs: Runs,
}

pub async fn run(held: &Arc<Held>, console: &Console, port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener
        .with_context(|| format!("could not listen on port {port}; choose another with --port"))?;
    // After the `#`, it reaches the page and no request, log or referrer.
    let token = random_id::<24>()?;
    let url = format!("http://{}/#{token}", listener.local_addr()?);
    let token = Secret::new(&token).map_err(|problem| anyhow!(problem))?;
    let site = Arc::new(Site { token, runs: Runs::new(held.clone()) });

    console.show(&json!({ "url": url }), &url).await?;
    console
        .note(
            "Open that on this machine. Whoever has it is the owner, until Ctrl-C stops the \
             console.",
        )
        .await;
    let answering = site.clone();
    tokio::select! {
        () = serve_http(listener, CancellationToken::new(), move |request| answering.clone().answer(request)) => {}
        _ = console.next_input() => {}
    }
    site.runs.finish().await;
    Ok(())
}

impl Site {
    async fn answer(self: Arc<Site>, request: Request<Body>) -> Response {
        let mut answer =
            self.route(request).await.unwrap_or_else(|(status, words)| plain_answer(status, words));
        answer.headers_mut().extend(
            HEADERS.map(|(name, value)| {
                (HeaderName::from_static(name), HeaderValue::from_static(value))
            }),
        );
        answer
    }

    async fn route(&self, request: Request<Body>) -> Result<Response, Refusal> {
        let refusal = |status, words: &str| Err((status, words.to_owned()));
        if !is_own_page(request.headers()) {
            return refusal(
                StatusCode::FORBIDDEN,
                "The console answers only its own page, at 127.0.0.1 or localhost.",
            );
        }
        let (head, body) = request.into_parts();
        match (head.method, head.uri.path()) {
            (Method::GET | Method::HEAD, path) => {
                file(path).ok_or((StatusCode::NOT_FOUND, "There is no such page.".to_owned()))
            }
            _ if !self.token.is_borne_in(&head.headers) => refusal(
                StatusCode::UNAUTHORIZED,
                "Open the address that `triggerfish console` printed.",
            ),
            (Method::POST, "/api/run") => self.runs.start(read(body).await?),
            (Method::POST, "/api/input") => self.runs.input(read(body).await?).await,
            (Method::POST, "/api/markdown") => {
                let texts: Vec<String> = read(body).await?;
                Ok(Json(texts.iter().map(|text| markdown::tree(text)).collect::<Vec<_>>())
                    .into_response())
            }
            _ => refusal(StatusCode::NOT_FOUND, "There is no such call."),
        }
    }
}

/// Any other name could be someone else's, pointed at loopback. The port may differ, in a tunnel.
fn is_own_page(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|host| host.to_str().ok()) else {
        return false;
    };
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost")
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

fn file(path: &str) -> Option<Response> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let kind = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some(([(header::CONTENT_TYPE, kind)], FILES.get_file(name)?.contents()).into_response())
}

async fn read<T: DeserializeOwned>(body: Body) -> Result<T, Refusal> {
    let bytes = to_bytes(body, BODY_BYTES).await;
    let bytes = bytes.map_err(|_| {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("A request may have {} MiB at most.", BODY_BYTES >> 20),
        )
    })?;
    serde_json::from_slice(&bytes).map_err(|error| {
        (StatusCode::BAD_REQUEST, format!("That is not the JSON expected: {error}"))
    })
}
