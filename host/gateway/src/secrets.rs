//! The secrets that the config names.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use triggerfish_gate::Gate;
use triggerfish_sandbox::{Configured, Grant, Grants, Name, Secret, SecretRef};
use zeroize::Zeroizing;

use crate::Installation;
use crate::home::variable;
use crate::vault::Vault;

impl Installation {
    /// Stores a secret for the config to name, and says where.
    pub async fn set_secret(&self, gate: Option<&Gate>, name: &str, text: &str) -> Result<String> {
        let name = Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?;
        let name = SecretRef::Stored(name).to_string();
        as_secret(text)?;
        self.audit_or_defer(gate, "set", name.clone()).await?;
        let vault = self.open_vault().await?;
        self.sharing(vault.set_secret(&name, Some(text.trim()))).await?;
        // A channel that uses it starts again.
        self.wiring.send_modify(|_| {});
        Ok(vault.secrets_place())
    }

    pub(crate) async fn open_vault(&self) -> Result<&Vault> {
        self.vault.get_or_try_init(|| Vault::create(self.home())).await
    }

    /// An adapter's services, each with the secret that the config names for it.
    pub(crate) async fn adapter_grants(&self, configured: &Configured) -> Result<Grants> {
        grants(self.vault.get(), configured).await
    }

    /// Every secret of an adapter's, to tell when one has been set anew.
    pub(crate) async fn adapter_secrets(
        &self,
        configured: &Configured,
    ) -> Vec<Option<Zeroizing<String>>> {
        let references = configured.services.iter().flat_map(|service| &service.secret);
        let references: Vec<_> =
            references.chain(configured.revealed.values()).chain(&configured.bearer).collect();
        let mut secrets = Vec::new();
        for reference in references {
            secrets.push(self.resolve(reference).await.ok());
        }
        secrets
    }

    pub(crate) async fn resolve(&self, reference: &SecretRef) -> Result<Zeroizing<String>> {
        resolve(self.vault.get(), reference).await
    }

    pub(crate) async fn stored_secret(&self, name: &str) -> Result<Option<Zeroizing<String>>> {
        let Some(vault) = self.vault.get() else { return Ok(None) };
        vault.secret(name).await
    }
}

/// An adapter's grants where there is no home, and so no secret but the environment's.
pub async fn grants_from_environment(configured: &Configured) -> Result<Grants> {
    grants(None, configured).await
}

async fn grants(vault: Option<&Vault>, configured: &Configured) -> Result<Grants> {
    let bearer = joined(vault, configured.bearer.as_slice()).await?;
    let mut grants = Grants { bearer, ..Grants::default() };
    for service in &configured.services {
        let secret = joined(vault, &service.secret).await?.map(|secret| Arc::new(secret) as _);
        grants.services.push(Grant { service: service.clone(), secret });
    }
    for (setting, reference) in &configured.revealed {
        let secret = joined(vault, std::slice::from_ref(reference)).await?;
        grants.revealed.extend(secret.map(|secret| (setting.clone(), secret)));
    }
    Ok(grants)
}

async fn joined(vault: Option<&Vault>, parts: &[SecretRef]) -> Result<Option<Secret>> {
    let Some(last) = parts.last() else { return Ok(None) };
    let mut texts = Zeroizing::new(Vec::new());
    for part in parts {
        texts.push(resolve(vault, part).await?.to_string());
    }
    as_secret(&Zeroizing::new(texts.join(":"))).with_context(|| format!("`{last}`")).map(Some)
}

async fn resolve(vault: Option<&Vault>, reference: &SecretRef) -> Result<Zeroizing<String>> {
    match reference {
        SecretRef::Stored(name) => {
            let stored = match vault {
                Some(vault) => vault.secret(&reference.to_string()).await?,
                None => None,
            };
            stored.with_context(|| {
                format!("the secret `{name}` is not set; run `triggerfish secret set {name}`")
            })
        }
        SecretRef::Environment(name) => variable(name.as_str())
            .map(|text| Zeroizing::new(text.to_string_lossy().trim().to_owned()))
            .with_context(|| {
                format!("the config names `{reference}`, which is not set; export {name}")
            }),
    }
}

pub(crate) fn as_secret(text: &str) -> Result<Secret> {
    Secret::new(text).map_err(|problem| anyhow!("that cannot be a secret: {problem}"))
}
