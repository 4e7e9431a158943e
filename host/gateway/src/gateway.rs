//! An installation with its storage open.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use triggerfish_gate::{AuditEvent, Gate, Header};
use triggerfish_sandbox::{Configured, Device};

use crate::Installation;
use crate::approvals::Approvals;
use crate::channel::Deliveries;
use crate::review::describe_grants;
use crate::sessions::Sessions;
use crate::vault::{Vault, missing_key};

/// The storage component is yet to be added, classified, or given its settings or secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StorageNotReady(String);

pub struct Gateway {
    pub(crate) installation: Arc<Installation>,
    pub(crate) gate: Gate,
    pub(crate) sessions: Sessions,
    pub(crate) approvals: Approvals,
    pub(crate) deliveries: Deliveries,
    /// The providers whose models turned out not to take tools.
    pub(crate) without_tools: Mutex<HashSet<String>>,
    /// Held while the remote channels run.
    pub(crate) serving: tokio::sync::Mutex<()>,
}

impl Gateway {
    /// Opens storage. If the key is missing or wrong, nothing is written.
    pub async fn open(installation: Arc<Installation>) -> Result<Arc<Gateway>> {
        let home = installation.home();
        let storage = installation
            .wiring()
            .storage
            .clone()
            .map_err(|error| StorageNotReady(error.to_string()))?;
        let grants = installation
            .adapter_grants(&storage)
            .await
            .map_err(|error| StorageNotReady(format!("{error:#}")))?;

        let manifest = &storage.package.manifest;
        let name = &manifest.name;
        let directory = manifest
            .grants
            .contains(&Device::Directory)
            .then(|| home.folder(format!("data/{name}")));
        let backend =
            installation.sandbox.storage(storage.clone(), grants, directory.transpose()?)?;
        let could_not_open = || format!("could not open `{name}`");
        let header = Header::read(&*backend).await.with_context(could_not_open)?;

        let create = || async {
            match header {
                Some(_) => Err(missing_key(home, "storage holds sealed data")),
                None => Vault::create(home).await,
            }
        };
        let vault = installation.vault.get_or_try_init(create).await?;
        let head_note =
            (!manifest.ephemeral).then(|| home.path().join(format!("audit-head.{name}")));
        let policy = installation.config.policy.clone();
        let gate = Gate::open(backend, header, &vault.key, head_note, policy)
            .await
            .with_context(could_not_open)?;
        vault.note_key()?;
        audit_storage(&gate, &storage).await?;

        Ok(Arc::new(Gateway {
            sessions: Sessions::new(gate.clone()),
            approvals: Approvals::default(),
            deliveries: Deliveries::default(),
            without_tools: Mutex::default(),
            serving: tokio::sync::Mutex::default(),
            installation,
            gate,
        }))
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Commits what is pending and releases storage.
    pub async fn close(&self) -> Result<()> {
        Ok(self.gate.close().await?)
    }
}

/// Recorded only when the component or its grants differ from last time, so that a command
/// which only reads adds nothing to the log.
async fn audit_storage(gate: &Gate, storage: &Configured) -> Result<()> {
    const KEY: &str = "config:storage";
    let event = started(storage);
    let now = serde_json::to_value(&event)?;
    if gate.store().get(KEY).await.ok().flatten().as_ref() != Some(&now) {
        gate.commit(Some(event), vec![gate.store().put(KEY.to_owned(), &now)?]).await?;
    }
    Ok(())
}

/// The record of an adapter whose traffic belongs to no session.
pub(crate) fn started(adapter: &Configured) -> AuditEvent {
    AuditEvent::AdapterStarted {
        component: adapter.package.manifest.name.to_string(),
        digest: adapter.package.digest.clone(),
        grants: describe_grants(adapter),
    }
}
