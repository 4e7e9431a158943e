//! An installation with its storage open.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use triggerfish_gate::{AuditEvent, Destination, Gate, Header, Kept, StoreError};
use triggerfish_sandbox::Configured;

use crate::Installation;
use crate::approvals::Approvals;
use crate::channel::{Board, Deliveries, Throttle};
use crate::monitoring::Metrics;
use crate::notes::Notebooks;
use crate::notifications::Notifications;
use crate::pairing::Pairings;
use crate::review::describe_grants;
use crate::schedules::Schedules;
use crate::servers::Confirmations;
use crate::sessions::Sessions;
use crate::sign_ins::SignIns;
use crate::skills::Catalogue;
use crate::usage::Spending;
use crate::vault::{Vault, missing_key};

/// Across all channels. Any more wait, since each turn may need an instance.
const TURNS_AT_ONCE: usize = 1200;

/// The storage component is yet to be added, classified, or given its settings or secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StorageNotReady(pub(crate) String);

pub struct Gateway {
    pub(crate) installation: Arc<Installation>,
    pub(crate) gate: Gate,
    pub(crate) sessions: Sessions,
    pub(crate) approvals: Approvals,
    pub(crate) deliveries: Deliveries,
    pub(crate) board: Board,
    pub(crate) throttle: Throttle,
    pub(crate) notifications: Notifications,
    pub(crate) pairings: Kept<Pairings>,
    pub(crate) notebooks: Kept<Notebooks>,
    pub(crate) skills: Kept<Catalogue>,
    pub(crate) schedules: Schedules,
    pub(crate) confirmations: Confirmations,
    pub(crate) sign_ins: SignIns,
    /// Held from reading the standing approvals until they are written back.
    pub(crate) changing_rules: tokio::sync::Mutex<()>,
    pub(crate) spending: Spending,
    pub(crate) metrics: Metrics,
    pub(crate) room_for_turns: tokio::sync::Semaphore,
    /// Held while the config is being replaced.
    pub(crate) reconfiguring: tokio::sync::Mutex<()>,
    /// Held while the remote channels run.
    pub(crate) serving: tokio::sync::Mutex<()>,
    pub(crate) stopping: std::sync::Mutex<tokio_util::sync::CancellationToken>,
}

impl Gateway {
    /// Opens storage. If the key is missing or wrong, nothing is written.
    pub async fn open(installation: Arc<Installation>) -> Result<Arc<Gateway>> {
        Gateway::open_storage(installation, false).await
    }

    /// Opens storage that is to be migrated from, and writes nothing to it.
    pub async fn open_to_leave(installation: Arc<Installation>) -> Result<Arc<Gateway>> {
        Gateway::open_storage(installation, true).await
    }

    async fn open_storage(
        installation: Arc<Installation>,
        is_leaving: bool,
    ) -> Result<Arc<Gateway>> {
        let home = installation.home();
        let storage = installation
            .wiring()
            .storage
            .clone()
            .map_err(|error| StorageNotReady(error.to_string()))?;
        let Destination { backend, head_note, .. } = installation.start_storage(&storage).await?;
        let name = &storage.package.manifest.name;
        let could_not_open = || format!("could not open `{name}`");
        installation
            .sandbox
            .validate(&storage.package, &drop)
            .await
            .with_context(could_not_open)?;
        let header = Header::read(&*backend).await.map_err(|error| match error {
            StoreError::Backend(why) if !storage.package.manifest.grants.is_empty() => anyhow!(
                "{why}. If its file is damaged, move that aside and run \
                 `triggerfish storage import` with a backup"
            ),
            error => error.into(),
        });
        let header = header.with_context(could_not_open)?;
        ensure!(
            header.is_some() || !is_leaving,
            "`{name}` is empty, so there is nothing to migrate; --from names another storage"
        );

        let joining = installation.joining(&storage).await?;
        let create = || async {
            match header {
                Some(_) => Err(missing_key(home, "storage holds sealed data")),
                None => Vault::create(home).await,
            }
        };
        let vault = installation.vault.get_or_try_init(create).await?;
        // Left to the first hook, compiling would hold up every turn. One that does not load blocks there.
        for check in installation.wiring().checks.iter().flatten() {
            installation.sandbox.validate(&check.package, &drop).await.ok();
        }
        let policy = installation.policy_of(&installation.wiring());
        let gate = Gate::open(backend, header, &vault.key, head_note, policy, joining)
            .await
            .with_context(could_not_open)?;
        vault.note_key()?;

        if !is_leaving {
            audit_storage(&gate, &storage).await?;
        }

        let deliveries = Deliveries::new(gate.cluster());
        let gateway = Arc::new(Gateway {
            metrics: Metrics::new(),
            room_for_turns: tokio::sync::Semaphore::new(TURNS_AT_ONCE),
            sessions: Sessions::new(gate.clone()),
            approvals: Approvals::default(),
            board: Board::default(),
            throttle: Throttle::default(),
            notifications: Notifications::default(),
            pairings: Kept::default(),
            notebooks: Kept::default(),
            skills: Kept::default(),
            schedules: Schedules::default(),
            confirmations: Confirmations::default(),
            sign_ins: SignIns::default(),
            changing_rules: tokio::sync::Mutex::default(),
            spending: Spending::since(deliveries.next_id()),
            deliveries,
            reconfiguring: tokio::sync::Mutex::default(),
            serving: tokio::sync::Mutex::default(),
            stopping: Default::default(),
            installation,
            gate,
        });
        gateway.installation.gateway.get_or_init(|| Arc::downgrade(&gateway));
        if let Err(error) = gateway.installation.catch_up().await {
            gateway.close().await.ok();
            return Err(error);
        }
        Ok(gateway)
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
pub(crate) async fn audit_storage(gate: &Gate, storage: &Configured) -> Result<()> {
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
