//! Storing a secret for the config to name, and adding a channel with its secrets.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::OwnerAction;
use triggerfish_policy::{Level, Name};
use triggerfish_sandbox::SecretRef;

use super::Current;
use crate::config::edit;
use crate::secrets::as_secret;
use crate::{Config, ResolvedConfig};

#[derive(Clone, Serialize, Deserialize)]
pub struct NewChannel {
    pub name: String,
    pub component: String,
    pub level: Level,
    pub settings: Vec<(String, String)>,
    /// Settings whose values are stored separately, and only named in the config.
    pub secrets: Vec<(String, String)>,
}

impl Current<'_> {
    /// Says where it is stored.
    pub async fn set_secret(self, name: &str, text: &str) -> Result<String> {
        let name = Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?;
        let name = &SecretRef::Stored(name).to_string();
        as_secret(text)?;
        self.audit_or_defer(OwnerAction::SetSecret(name)).await?;
        self.change(|edit| edit.set_secret(name, Some(text.trim()))).await?;
        // A channel that uses it restarts.
        self.resolved.send_modify(|_| {});
        Ok(self.vault().await?.secrets_location())
    }

    /// Nothing is written unless the section is valid. Returns whether it still needs an owner.
    pub async fn add_channel(self, channel: NewChannel) -> Result<bool> {
        let NewChannel { name, component, level, settings, secrets } = channel;
        let (home, is_applied) = (self.home(), self.config_is_current());
        ensure!(is_applied, "triggerfish.toml has changed; run `triggerfish reload` first");
        let references =
            secrets.iter().map(|(key, _)| (key.clone(), format!("secret:{name}-{key}")));
        let own =
            [("component".to_owned(), component), ("classification".to_owned(), level.to_string())];
        let keys = own.into_iter().chain(settings).chain(references);
        let text = edit::add_channel(&self.config().text, &name, keys)?;
        let config = Arc::new(Config::parse("your answers".as_ref(), text.clone())?);
        let mut problems = ResolvedConfig::new(&config, &*self.components().await).problems;
        if let Some(problem) = problems.pop() {
            return Err(problem.into());
        }
        secrets.iter().try_for_each(|(_, secret)| as_secret(secret).map(drop))?;

        for (key, secret) in &secrets {
            self.set_secret(&format!("{name}-{key}"), secret).await?;
        }
        let earlier = self.config();
        home.write_config(&text)?;
        if let Err(error) = self.reload().await {
            home.write_config(&earlier.text)?;
            return Err(error);
        }
        let resolved = self.resolved();
        Ok(resolved.linkable_channel(&name).is_ok_and(|setup| !self.people().has_owner_on(setup)))
    }
}
