//! Serving HTTP to callers who may be slow, unresponsive or many.

use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// Each takes a file descriptor. Any more are closed as they come.
const CONNECTIONS: usize = 2048;
/// For a request's head, and so also for a connection that is idle.
const HEAD_DEADLINE: Duration = Duration::from_secs(10);
const HEAD_BYTES: usize = 32 << 10;

/// Serves until `closing`, and returns when the pending responses have been sent. Dropping the future
/// closes every connection.
pub async fn serve_http(listener: TcpListener, closing: CancellationToken, router: Router) {
    let (mut connections, mut server) = (JoinSet::new(), http1::Builder::new());
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_DEADLINE).max_buf_size(HEAD_BYTES);
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        let Ok((socket, _)) = accepted else {
            // Out of file descriptors, most likely, until a connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() < CONNECTIONS {
            socket.set_nodelay(true).ok();
            let service = TowerToHyperService::new(router.clone());
            let connection = server.serve_connection(TokioIo::new(socket), service);
            let closing = closing.clone();
            connections.spawn(async move {
                let mut connection = std::pin::pin!(connection);
                if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                    connection.as_mut().graceful_shutdown();
                    connection.await.ok();
                }
            });
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

/// A host-generated response.
pub fn plain_answer(status: StatusCode, text: impl Into<String>) -> Response {
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            Some([(header::RETRY_AFTER, "1")])
        }
        _ => None,
    };
    (status, advice, text.into()).into_response()
}
