//! The secrets that the config names.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use triggerfish_gate::Gate;
use triggerfish_sandbox::{Configured, Grant, Name, Secret, SecretRef, SecretSource};
use zeroize::Zeroizing;

use crate::Installation;
use crate::home::variable;
use crate::installation::audit_owner;
use crate::vault::Vault;

impl Installation {
    /// Stores a secret for the config to name, and says where.
    pub async fn set_secret(&self, gate: Option<&Gate>, name: &str, text: &str) -> Result<String> {
        let name = Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?;
        let name = SecretRef::Stored(name).to_string();
        as_secret(text)?;
        audit_owner(gate, "set", name.clone()).await?;
        let vault = self.open_vault().await?;
        vault.set_secret(&name, Some(text.trim())).await?;
        Ok(vault.secrets_place())
    }

    pub(crate) async fn open_vault(&self) -> Result<&Vault> {
        self.vault.get_or_try_init(|| Vault::create(self.home())).await
    }

    /// An adapter's services, each with the secret that the config names for it.
    pub(crate) async fn adapter_grants(&self, configured: &Configured) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for service in &configured.services {
            let mut secret: Option<Arc<dyn SecretSource>> = None;
            if let Some(reference) = &service.secret {
                let text = self.resolve(reference).await?;
                secret =
                    Some(Arc::new(as_secret(&text).with_context(|| format!("`{reference}`"))?));
            }
            grants.push(Grant { service: service.clone(), secret });
        }
        Ok(grants)
    }

    pub(crate) async fn resolve(&self, reference: &SecretRef) -> Result<Zeroizing<String>> {
        match reference {
            SecretRef::Stored(name) => (self.stored_secret(&reference.to_string()).await?)
                .with_context(|| {
                    format!("the secret `{name}` is not set; run `triggerfish secret set {name}`")
                }),
            SecretRef::Environment(name) => variable(name.as_str())
                .map(|text| Zeroizing::new(text.to_string_lossy().trim().to_owned()))
                .with_context(|| {
                    format!("the config names `{reference}`, which is not set; export {name}")
                }),
        }
    }

    pub(crate) async fn stored_secret(&self, name: &str) -> Result<Option<Zeroizing<String>>> {
        let Some(vault) = self.vault.get() else { return Ok(None) };
        vault.secret(name).await
    }
}

pub(crate) fn as_secret(text: &str) -> Result<Secret> {
    Secret::new(text).map_err(|problem| anyhow!("that cannot be a secret: {problem}"))
}
