//! The gateway's `listen` address, which leads to the channels' routes and the pages for signing in.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::Response;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use triggerfish_sandbox::{plain_answer, serve_http};

use crate::Gateway;
use crate::wiring::Wiring;

pub(crate) const SIGN_IN_PATH: &str = "/connect";
/// How long a caller waits for a channel that is starting, or being replaced.
const STARTING: Duration = Duration::from_secs(10);

/// Listens only while there is something to serve.
#[derive(Default)]
pub(crate) struct Front(Option<(SocketAddr, AbortOnDropHandle<std::convert::Infallible>)>);

/// What follows `route` in `path`, if `path` is at or under it.
pub(crate) fn below<'a>(route: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(route).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Front {
    /// If a new address cannot be had, the old one stays.
    pub(crate) async fn follow(&mut self, gateway: &Arc<Gateway>, wiring: &Wiring) -> Result<()> {
        let address = wiring.config.listen;
        if wiring.config.public_url.is_none()
            && wiring.channels.iter().all(|setup| setup.route.is_none())
        {
            self.0 = None;
        } else if self.0.as_ref().is_none_or(|(bound, _)| *bound != address) {
            // Its own port would be in the way.
            if let Some((_, server)) = self.0.take_if(|(bound, _)| bound.port() == address.port()) {
                server.abort();
                server.await.ok();
            }
            let listener = TcpListener::bind(address).await;
            let listener = listener.with_context(|| {
                format!("could not listen on {address}; free it, or change `listen`")
            })?;
            let gateway = gateway.clone();
            let server =
                tokio::spawn(serve_http(listener, move |request| answer(gateway.clone(), request)));
            self.0 = Some((address, AbortOnDropHandle::new(server)));
        }
        Ok(())
    }
}

async fn answer(gateway: Arc<Gateway>, request: Request<Body>) -> Response {
    let path = request.uri().path().to_owned();
    if let Some(rest) = below(SIGN_IN_PATH, &path) {
        return gateway.sign_ins.answer(rest, request).await;
    }
    let found = (gateway.installation.wiring().channels.iter()).find_map(|setup| {
        Some((setup.id.clone(), below(setup.route.as_ref()?, &path)?.to_owned()))
    });
    let Some((channel, rest)) = found else {
        return plain_answer(
            StatusCode::NOT_FOUND,
            "No channel is at this path. `triggerfish channel list` shows where each is.",
        );
    };
    let mut routes = gateway.board.routes.subscribe();
    let opened = async {
        routes.wait_for(|open| open.contains_key(&channel)).await.ok()?.get(&channel).cloned()
    };
    match tokio::time::timeout(STARTING, opened).await {
        Ok(Some(route)) => route.answer(rest, request).await,
        _ => plain_answer(StatusCode::SERVICE_UNAVAILABLE, "The channel is not running."),
    }
}
