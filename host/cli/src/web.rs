//! `triggerfish console`: a page that runs this program's own commands, for whoever has its token.
//!
//! So it can be shown nothing that the terminal could not, and can do less.

mod markdown;
mod runs;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use include_dir::{Dir, include_dir};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use triggerfish_sandbox::{Secret, plain_answer, serve_http};
use triggerfish_store::random_id;

use crate::commands::OpenHome;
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

pub async fn run(held: &Arc<OpenHome>, console: &Console, port: u16) -> Result<()> {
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
    let router = Router::new()
        .route(
            "/api/run",
            post(async |State(site): State<Arc<Site>>, body: Body| {
                site.runs.start(read(body).await?)
            }),
        )
        .route(
            "/api/input",
            post(async |State(site): State<Arc<Site>>, body: Body| {
                site.runs.input(read(body).await?).await
            }),
        )
        .route("/api/markdown", post(render))
        .method_not_allowed_fallback(file)
        .fallback(file)
        .layer(from_fn_with_state(site.clone(), admit))
        .with_state(site.clone());
    tokio::select! {
        () = serve_http(listener, CancellationToken::new(), router) => {}
        _ = console.next_input() => {}
    }
    site.runs.finish().await;
    Ok(())
}

/// Only the console's own page is answered, and it needs the token for anything but its files.
async fn admit(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let mut answer = if !is_own_page(request.headers()) {
        plain_answer(
            StatusCode::FORBIDDEN,
            "The console answers only its own page, at 127.0.0.1 or localhost.",
        )
    } else if !is_read && !site.token.is_sent_in(request.headers()) {
        plain_answer(
            StatusCode::UNAUTHORIZED,
            "Open the address that `triggerfish console` printed.",
        )
    } else {
        next.run(request).await
    };
    let headers = HEADERS
        .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    answer.headers_mut().extend(headers);
    answer
}

async fn render(body: Body) -> Result<Response, Refusal> {
    let texts: Vec<String> = read(body).await?;
    Ok(Json(Vec::from_iter(texts.iter().map(|text| markdown::tree(text)))).into_response())
}

async fn file(method: Method, uri: Uri) -> Result<Response, (StatusCode, &'static str)> {
    match method {
        Method::GET | Method::HEAD => {
            page(uri.path()).ok_or((StatusCode::NOT_FOUND, "There is no such page."))
        }
        _ => Err((StatusCode::NOT_FOUND, "There is no such call.")),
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

fn page(path: &str) -> Option<Response> {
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
