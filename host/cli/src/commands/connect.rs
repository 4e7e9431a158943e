//! `triggerfish connect` and `disconnect`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::extract::RawQuery;
use axum::http::StatusCode;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use triggerfish_policy::UserId;
use triggerfish_registry::{Connection, Current, OAuthClient, Tokens};
use url::{Url, form_urlencoded};

use crate::args::{ConnectionName, Way};
use crate::console::Console;
use crate::link::{Frame, Input};

const SIGN_IN_DEADLINE: Duration = Duration::from_secs(15 * 60);

async fn find(current: Current<'_>, name: &ConnectionName) -> Result<(Connection, bool)> {
    current
        .connection(
            &name.service,
            name.plugin.as_deref(),
            name.user.as_deref().unwrap_or(UserId::owner().as_str()),
        )
        .await
}

pub async fn connect(
    current: Current<'_>,
    console: &Console,
    name: &ConnectionName,
    way: Way,
) -> Result<()> {
    let (connection, is_classified) = find(current, name).await?;
    let (service, origin) = (&name.service, connection.origin());
    match connection.oauth_client().filter(|_| !way.token) {
        Some(client) => {
            ensure!(
                is_classified,
                "signing in goes where the plugin's manifest says, so review and classify it first"
            );
            let tokens = tokio::select! {
                tokens = sign_in(console, &client, &way) => tokens?,
                () = tokio::time::sleep(SIGN_IN_DEADLINE) => bail!("nobody signed in within 15 minutes"),
                _ = console.next_input() => bail!("interrupted"),
            };
            connection.set(tokens).await?;
        }
        None if way.browser || way.device => {
            bail!(
                "`{service}` has no `oauth` entry, or its `client_id` is not set; `triggerfish \
                 component inspect` shows which"
            )
        }
        None => {
            let what = connection.service.auth.form().unwrap_or("Token");
            console.send(Frame::AskSecret(format!("{what} for {service}"))).await;
            let Input::Line(token) = console.next_input().await else { bail!("interrupted") };
            connection.set_token(&token).await?;
        }
    }
    let mut text =
        format!("Connected `{service}`. The token goes only to {origin}, and no plugin sees it.");
    text.extend(connection.describe_use().iter().map(|line| format!("\n{line}")));
    console.show(&json!({ "service": service, "origin": origin }), &text).await
}

pub async fn disconnect(
    current: Current<'_>,
    console: &Console,
    name: &ConnectionName,
) -> Result<()> {
    find(current, name).await?.0.disconnect().await?;
    let text = format!(
        "Disconnected `{}`. The token is forgotten here; revoke it at the service too.",
        name.service
    );
    console.show(&json!({ "disconnected": name.service }), &text).await
}

async fn sign_in(console: &Console, client: &OAuthClient, way: &Way) -> Result<Tokens> {
    if way.browser || (!way.device && client.oauth.authorize_url.is_some()) {
        return in_browser(console, client).await;
    }
    let show = |page, code| async move {
        console.note(&format!("Open {page} and enter the code {code}")).await
    };
    client.on_another_device(show).await
}

async fn in_browser(console: &Console, client: &OAuthClient) -> Result<Tokens> {
    let mut redirect = client
        .oauth
        .redirect_uri
        .clone()
        .map_or_else(|| Url::parse("http://127.0.0.1:0/callback"), Ok)?;
    let port = redirect.port().unwrap_or_default();
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("could not listen on port {port}"))?;
    redirect.set_port(Some(listener.local_addr()?.port())).ok();
    let sign_in = client.begin_in_browser(redirect).await?;
    console.note(&format!("Open this in a browser on this machine:\n{}", sign_in.url)).await;

    let (visit, mut visits) = mpsc::channel(1);
    let page = async move |RawQuery(query): RawQuery| {
        let fields: Vec<_> =
            form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
        let (answer, answered) = oneshot::channel();
        visit.send((fields, answer)).await.ok();
        answered.await.unwrap_or((
            StatusCode::BAD_REQUEST,
            "This is not the sign-in that Triggerfish is waiting for.",
        ))
    };
    // It stops listening when this function ends, however that comes about.
    let (_waiting, ended) = oneshot::channel::<()>();
    let server = axum::serve(listener, axum::Router::new().fallback(page));
    tokio::spawn(server.with_graceful_shutdown(async { drop(ended.await) }).into_future());

    loop {
        let (fields, answer) = visits.recv().await.context("the wait for the browser failed")?;
        if sign_in.is_answered_by(&fields) {
            answer
                .send((StatusCode::OK, "You can close this page, and go back to the terminal."))
                .ok();
            return client.finish_in_browser(sign_in, &fields).await;
        }
    }
}
