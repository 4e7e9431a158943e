//! Adding a channel to the config, with its secrets.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_policy::Level;

use crate::config::edit;
use crate::secrets::as_secret;
use crate::wiring::Wiring;
use crate::{Config, Gateway};

#[derive(Clone, Serialize, Deserialize)]
pub struct NewChannel {
    pub name: String,
    pub component: String,
    pub level: Level,
    pub settings: Vec<(String, String)>,
    /// Settings whose values are stored apart, and only named in the config.
    pub secrets: Vec<(String, String)>,
}

impl Gateway {
    /// Nothing is written unless the section is sound. Returns whether it still needs an owner.
    pub async fn add_channel(
        &self,
        NewChannel { name, component, level, settings, secrets }: NewChannel,
    ) -> Result<bool> {
        let (installation, home) = (&self.installation, self.installation.home());
        ensure!(
            installation.config_is_current(),
            "triggerfish.toml has changed; run `triggerfish reload` first"
        );
        let references =
            secrets.iter().map(|(key, _)| (key.clone(), format!("secret:{name}-{key}")));
        let own =
            [("component".to_owned(), component), ("classification".to_owned(), level.to_string())];
        let text = edit::add_channel(
            &installation.config().text,
            &name,
            own.into_iter().chain(settings).chain(references),
        )?;
        let config = Arc::new(Config::parse("your answers".as_ref(), text.clone())?);
        if let Some(problem) =
            Wiring::new(&config, &*installation.registry.lock().await).problems.pop()
        {
            return Err(problem.into());
        }
        secrets.iter().try_for_each(|(_, secret)| as_secret(secret).map(drop))?;

        for (key, secret) in &secrets {
            installation.set_secret(Some(&self.gate), &format!("{name}-{key}"), secret).await?;
        }
        let earlier = installation.config();
        home.write_config(&text)?;
        if let Err(error) = self.reload().await {
            home.write_config(&earlier.text)?;
            return Err(error);
        }
        Ok(self.linkable_channel(&name).is_ok_and(|setup| !installation.users.has_owner(&setup)))
    }
}
