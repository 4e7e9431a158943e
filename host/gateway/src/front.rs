//! The gateway's `listen` address, which leads to the channels' routes, the pages for signing in, and
//! what operators ask of it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::Response;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use triggerfish_sandbox::{plain_answer, serve_http};

use crate::Gateway;
use crate::wiring::Wiring;

pub(crate) const SIGN_IN_PATH: &str = "/connect";
const HEALTH_PATH: &str = "/healthz";
const METRICS_PATH: &str = "/metrics";
/// No channel's route may be at, above or below these.
pub(crate) const OWN_PATHS: [&str; 3] = [SIGN_IN_PATH, HEALTH_PATH, METRICS_PATH];

/// For the last answers to reach their callers.
const CLOSING: Duration = Duration::from_secs(1);
/// How long a caller waits for a channel that is starting, or being replaced.
const STARTING: Duration = Duration::from_secs(10);

pub(crate) struct Front {
    server: Option<(SocketAddr, AbortOnDropHandle<()>)>,
    /// Once the gateway takes no more messages.
    stopping: CancellationToken,
    closing: CancellationToken,
}

/// What follows `route` in `path`, if `path` is at or under it.
pub(crate) fn below<'a>(route: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(route).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Front {
    pub(crate) fn new(stopping: CancellationToken) -> Front {
        Front { server: None, stopping, closing: CancellationToken::new() }
    }

    /// If a new address cannot be had, the old one stays.
    pub(crate) async fn follow(&mut self, gateway: &Arc<Gateway>, wiring: &Wiring) -> Result<()> {
        let address = wiring.config.listen;
        if self.server.as_ref().is_some_and(|(bound, _)| *bound == address) {
            return Ok(());
        }
        // Its own port would be in the way.
        let given_up = self.server.take_if(|(bound, _)| bound.port() == address.port());
        let earlier = given_up.as_ref().map(|(bound, _)| *bound);
        if let Some((_, server)) = given_up {
            server.abort();
            server.await.ok();
        }
        let Err(error) = self.listen(gateway, address) else { return Ok(()) };
        earlier.map(|earlier| self.listen(gateway, earlier)).transpose()?;
        // A second home on one machine need not choose a port that it has no use for.
        if wiring.needs_to_listen() { Err(error) } else { Ok(()) }
    }

    fn listen(&mut self, gateway: &Arc<Gateway>, address: SocketAddr) -> Result<()> {
        let (gateway, stopping) = (gateway.clone(), self.stopping.clone());
        let answer = move |request| answer(gateway.clone(), stopping.clone(), request);
        let server = tokio::spawn(serve_http(bind(address)?, self.closing.clone(), answer));
        self.server = Some((address, AbortOnDropHandle::new(server)));
        Ok(())
    }

    pub(crate) async fn close(self) {
        self.closing.cancel();
        if let Some((_, server)) = self.server {
            tokio::time::timeout(CLOSING, server).await.ok();
        }
    }
}

/// Its queue has room for a crowd that connects at once.
pub(crate) fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(2048)
    };
    listen().with_context(|| format!("could not listen on {address}; free it, or change `listen`"))
}

async fn answer(
    gateway: Arc<Gateway>,
    stopping: CancellationToken,
    request: Request<Body>,
) -> Response {
    let path = request.uri().path().to_owned();
    match path.as_str() {
        HEALTH_PATH => return gateway.health(stopping.is_cancelled()).await,
        METRICS_PATH => return gateway.answer_with_metrics(request.into_parts().0.headers).await,
        _ if stopping.is_cancelled() => {
            return plain_answer(StatusCode::SERVICE_UNAVAILABLE, "The gateway is stopping.");
        }
        _ => {}
    }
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
