//! A whole request and its response. Each hop leaves through the exit, as a guest's own would.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, LOCATION};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use url::Url;
use wasmtime_wasi_http::Error;

use crate::bindings::plugin_host as api;
use crate::limits::HEADER_BYTES;
use crate::net::{Exit, Request, explain, header_pairs};

const REDIRECTS: usize = 5;
const RESPONSE_MIB: usize = 16;

pub(super) async fn run(exit: &Exit, request: api::Request) -> Result<api::Response, String> {
    let method = request.method.to_ascii_uppercase();
    let method = method.parse().map_err(|_| "the method is not valid")?;
    let url = Url::parse(&request.url).map_err(|error| format!("the URL is not valid: {error}"))?;
    let sent = Request::new(method, url, header_map(request.headers)?, request.body.into());
    let (url, answer) = send(exit, sent, request.follow_redirects).await?;

    let (status, headers) = (answer.status().as_u16(), header_pairs(answer.headers()));
    let body = answer.into_body().into();
    Ok(api::Response { status, url: url.into(), headers, body, extras: Vec::new() })
}

pub(super) fn header_map(
    pairs: impl IntoIterator<Item = (String, String)>,
) -> Result<HeaderMap, String> {
    let (mut headers, mut bytes) = (HeaderMap::new(), 0);
    for (name, value) in pairs {
        // Each costs more than its text, which also keeps their number down.
        bytes += name.len() + value.len() + 32;
        if bytes > HEADER_BYTES {
            let limit = HEADER_BYTES >> 10;
            return Err(format!("the headers are larger than the limit of {limit} KiB"));
        }
        let invalid = || format!("the header {name:.60?} is not valid");
        let header = HeaderName::try_from(&name).map_err(|_| invalid())?;
        headers.append(header, value.parse().map_err(|_| invalid())?);
    }
    Ok(headers)
}

/// The response, and where it came from.
pub(super) async fn send(
    exit: &Exit,
    mut request: Request,
    follows: bool,
) -> Result<(Url, http::Response<Bytes>), String> {
    request.url.set_fragment(None);
    for _ in 0..=REDIRECTS {
        let origin = request.url.origin().ascii_serialization();
        let sent = exit.send(request.clone()).await;
        let (head, body) = sent.map_err(|error| failure(exit, &origin, &error))?.into_parts();
        let is_redirect = follows && matches!(head.status.as_u16(), 301..=303 | 307 | 308);
        let location = head.headers.get(LOCATION).filter(|_| is_redirect);
        let Some(target) = location.and_then(|to| request.url.join(to.to_str().ok()?).ok()) else {
            let body = Limited::new(body, RESPONSE_MIB << 20).collect().await;
            let body = body.map_err(|error| unread(&origin, error.is::<LengthLimitError>()))?;
            return Ok((request.url, http::Response::from_parts(head, body.to_bytes())));
        };
        redirect(&mut request, head.status, target);
    }
    Err(format!("the service redirected more than {REDIRECTS} times"))
}

fn unread(origin: &str, is_too_large: bool) -> String {
    if is_too_large {
        let limit = format!("the limit of {RESPONSE_MIB} MiB");
        return format!("the answer from {origin} is larger than {limit}; ask for less");
    }
    format!("the connection to {origin} broke before the answer ended")
}

fn redirect(request: &mut Request, status: StatusCode, mut target: Url) {
    if target.origin() != request.url.origin() {
        request.headers.remove(AUTHORIZATION);
        request.headers.remove(COOKIE);
    }
    if status == StatusCode::SEE_OTHER || (status.as_u16() < 303 && request.method == Method::POST)
    {
        (request.method, request.body) = (Method::GET, Bytes::new());
        request.headers.remove(CONTENT_TYPE);
    }
    target.set_fragment(None);
    request.url = target;
}

fn failure(exit: &Exit, origin: &str, error: &Error) -> String {
    match (error, exit.refusals().last()) {
        (Error::HttpRequestDenied, Some(refusal)) => {
            format!("the host refused the request to {origin}, by rule {}", refusal.rule_id())
        }
        (Error::HttpRequestDenied, None) => format!("the host refused the request to {origin}"),
        _ => format!("the request to {origin} failed: {}", explain(error)),
    }
}
