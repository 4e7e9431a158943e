//! Serving HTTP to callers who may be slow, silent or many.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{Request, StatusCode, header};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Each takes a file descriptor. Any more are closed as they come.
const CONNECTIONS: usize = 2048;
/// For a request's head, and so also for a connection that is idle.
const HEAD_DEADLINE: Duration = Duration::from_secs(10);
const HEAD_BYTES: usize = 32 << 10;

/// Answers until the future is dropped, which closes every connection.
pub async fn serve_http<F>(
    listener: TcpListener,
    answer: impl Fn(Request<Body>) -> F + Clone + Send + 'static,
) -> Infallible
where
    F: Future<Output = Response> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, until a connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() < CONNECTIONS {
            socket.set_nodelay(true).ok();
            let answer = answer.clone();
            let service = hyper::service::service_fn(move |request: Request<_>| {
                let answering = answer(request.map(Body::new));
                async { Ok::<_, Infallible>(answering.await) }
            });
            let mut server = http1::Builder::new();
            server
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_DEADLINE)
                .max_buf_size(HEAD_BYTES);
            connections.spawn(server.serve_connection(TokioIo::new(socket), service));
        }
    }
}

/// An answer in the host's own words.
pub fn plain_answer(status: StatusCode, words: impl Into<String>) -> Response {
    let mut answer = (status, words.into()).into_response();
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            Some((header::RETRY_AFTER, "1"))
        }
        _ => None,
    };
    answer
        .headers_mut()
        .extend(advice.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
    answer
}
