//! An installation with its storage open.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use triggerfish_gate::{AuditEvent, Destination, Gate, Header, Kept, StoreError};
use triggerfish_policy::Timestamp;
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
use crate::vault::{MissingKey, Vault, missing_key};

/// Across all channels. Any more wait, since each turn may need an instance.
const TURNS_AT_ONCE: usize = 1200;

/// The storage component is yet to be added, classified, or given its settings or secret, or it fails.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StorageNotReady(pub(crate) String);

impl StorageNotReady {
    /// For a command that may mend whatever kept storage from opening. None mends a key.
    pub fn after(error: anyhow::Error) -> Result<StorageNotReady> {
        if error.is::<MissingKey>() || matches!(error.downcast_ref(), Some(StoreError::WrongKey)) {
            return Err(error);
        }
        Ok(StorageNotReady(format!("{error:#}")))
    }
}

/// What storage is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    ToUse,
    /// To be migrated from. Nothing is written to it.
    ToLeave,
    /// To have its audit log read, even if the end of that is lost.
    ToAudit,
}

pub struct Gateway {
    pub(crate) installation: Arc<Installation>,
    pub(crate) gate: Gate,
    /// When the store was last restored from a backup.
    pub(crate) restored: Option<Timestamp>,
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
        Gateway::open_for(installation, Opening::ToUse).await
    }

    pub async fn open_for(
        installation: Arc<Installation>,
        opening: Opening,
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
        let has_earlier = installation.registry.lock().await.has_previous(name);
        let could_not_start = || match has_earlier {
            true => format!(
                "could not open `{name}` (`triggerfish component rollback {name}` goes back to its last version)"
            ),
            false => could_not_open(),
        };
        installation
            .sandbox
            .validate(&storage.package, &drop)
            .await
            .with_context(could_not_start)?;
        let header = Header::read(&*backend).await.map_err(|error| match error {
            StoreError::Backend(why) if !storage.package.manifest.grants.is_empty() => anyhow!(
                "{why}. If its file is damaged, run `triggerfish restore FILE --overwrite` with a \
                 backup, or move it aside and run `triggerfish storage import FILE`"
            ),
            error => error.into(),
        });
        let header = header.with_context(could_not_start)?;
        ensure!(
            header.is_some() || opening != Opening::ToLeave,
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

        let is_in_use = opening != Opening::ToLeave && gate.ensure_whole().is_ok();
        if opening != Opening::ToAudit {
            gate.ensure_whole().with_context(could_not_open)?;
        }
        if is_in_use {
            installation.audit_deferred(&gate).await?;
            audit_storage(&gate, &storage).await?;
        }
        let restoration = gate.restoration().await?;

        let deliveries = Deliveries::new(gate.cluster());
        let gateway = Arc::new(Gateway {
            restored: restoration.map(|restoration| restoration.time),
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
        let prepare = async {
            gateway.installation.catch_up().await?;
            if let Some(restoration) = restoration.filter(|one| is_in_use && !one.is_settled) {
                gateway.settle(restoration).await?;
            }
            Ok(())
        };
        if let Err(error) = prepare.await {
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
