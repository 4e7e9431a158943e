//! Refreshing a token, one at a time across the cluster, since a refresh token may work only once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::OwnedMutexGuard;
use triggerfish_sandbox::{Secret, SecretSource};
use triggerfish_store::lock;

use super::Connection;
use crate::Tokens;

/// A lock for each connection.
pub(crate) type Renewals = Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>;

impl Connection {
    pub(super) async fn lock(&self) -> OwnedMutexGuard<()> {
        let name = self.id.secret_name();
        let mutex = lock(&self.installation.renewals).entry(name).or_default().clone();
        mutex.lock_owned().await
    }

    async fn valid_secret(self, rejected: Option<Secret>) -> Result<Secret> {
        let _renewing = self.lock().await;
        let is_valid =
            |tokens: &Tokens| anyhow::Ok(rejected != Some(tokens.secret()?) && !tokens.is_due());
        let tokens = self.tokens().await?;
        if is_valid(&tokens)? {
            return tokens.secret();
        }

        // Another node may be renewing it, or have just done so.
        let store = self.installation.gate()?.store().clone();
        let _lease =
            store.lease(&format!("connection:{}", store.blind(&[self.id.secret_name()]))).await?;
        let (current, tokens) = (self.installation.current().await?, self.tokens().await?);
        if is_valid(&tokens)? {
            return tokens.secret();
        }
        let Some(renewed) = &tokens.renewed(&current.sandbox, &current.secrets).await? else {
            return tokens.secret();
        };
        let (connection, earlier) = (&self, tokens.secret()?);
        let stored = current.change(|edit| async move {
            // It may have been disconnected or replaced meanwhile.
            if connection.tokens().await?.secret()? == earlier {
                edit.store_tokens(&connection.id, renewed).await?;
            }
            renewed.secret()
        });
        stored.await
    }
}

#[async_trait::async_trait]
impl SecretSource for Connection {
    /// On a task of its own, so that stopping the call cannot lose a new refresh token.
    async fn secret(&self, rejected: Option<&Secret>) -> Result<Secret, String> {
        let secret = tokio::spawn(self.clone().valid_secret(rejected.cloned())).await;
        secret.map_err(Into::into).flatten().map_err(|error| {
            let name = &self.service.connection;
            format!(
                "the connection to `{name}` cannot be used: {error:#}. If that lasts, run \
                 `triggerfish connect {name}`"
            )
        })
    }
}
