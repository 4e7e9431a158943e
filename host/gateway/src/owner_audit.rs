//! Recording what the owner changes, before it is changed.

use std::path::PathBuf;

use anyhow::Result;
use triggerfish_gate::{AuditEvent, Gate};

use crate::Installation;
use crate::home::{read_json, replace};

/// In the home: what was done while storage could not be opened.
pub(crate) const DEFERRED_FILE: &str = "unaudited.json";

pub(crate) async fn audit_owner(gate: &Gate, action: &str, subject: String) -> Result<()> {
    let event = AuditEvent::OwnerAction { action: action.to_owned(), subject };
    Ok(gate.commit(Some(event), Vec::new()).await?)
}

impl Installation {
    /// With no `gate`, the record waits in the home until storage opens.
    pub(crate) async fn audit_or_defer(
        &self,
        gate: Option<&Gate>,
        action: &str,
        subject: String,
    ) -> Result<()> {
        if let Some(gate) = gate {
            return audit_owner(gate, action, subject).await;
        }
        let (mut deferred, now) = (self.deferred()?, jiff::Timestamp::now());
        deferred.push((action.to_owned(), format!("{subject}, at {now:.0} with storage closed")));
        replace(&self.deferred_file(), &serde_json::to_vec(&deferred)?)
    }

    pub(crate) async fn audit_deferred(&self, gate: &Gate) -> Result<()> {
        let deferred = self.deferred()?;
        for (action, subject) in &deferred {
            audit_owner(gate, action, subject.clone()).await?;
        }
        if !deferred.is_empty() {
            std::fs::remove_file(self.deferred_file())?;
        }
        Ok(())
    }

    fn deferred(&self) -> Result<Vec<(String, String)>> {
        Ok(read_json(&self.deferred_file())?.unwrap_or_default())
    }

    fn deferred_file(&self) -> PathBuf {
        self.home().path().join(DEFERRED_FILE)
    }
}
