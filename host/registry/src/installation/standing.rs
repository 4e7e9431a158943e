//! Standing approvals. They are encrypted in the home, since a backend could bring a revoked one
//! back.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::{APPROVAL_IDS, OwnerAction};
use triggerfish_policy::{Coverage, Scope, UserId};

use super::{Current, Edit};
use crate::home::layout::STANDING_FILE;
use crate::home::{read_if_present, replace};

#[derive(Serialize, Deserialize)]
pub struct StandingApproval {
    pub id: u32,
    pub created: jiff::Timestamp,
    #[serde(flatten)]
    pub covers: Coverage,
}

impl Current<'_> {
    pub async fn standing_approvals(self) -> Result<Vec<StandingApproval>> {
        let path = self.home().path().join(STANDING_FILE);
        let Some(sealed) = read_if_present(&path)? else { return Ok(Vec::new()) };
        let plain = self.vault().await?.key.secrets_sealer().open(STANDING_FILE, &sealed);
        (plain.and_then(|plain| serde_json::from_slice(&plain).ok())).with_context(|| {
            format!("the file `{STANDING_FILE}` in the home is damaged; delete it, and approve again when asked")
        })
    }

    /// Those that `user` may revoke, as the readers of `scope` may see them.
    pub async fn standing_approvals_of(
        self,
        user: &UserId,
        scope: Scope,
    ) -> Result<Vec<StandingApproval>> {
        let mut all = self.standing_approvals().await?;
        all.retain(|standing| standing.covers.is_managed_by(user));
        all.iter_mut().for_each(|standing| standing.covers.redact_for(scope));
        Ok(all)
    }

    /// Returns its id.
    pub async fn add_standing_approval(self, covers: Coverage) -> Result<u32> {
        self.change(|edit| async move {
            let _rewriting = edit.lock_for_rewriting().await;
            let (mut all, mut id) = (self.standing_approvals().await?, fastrand::u32(APPROVAL_IDS));
            while all.iter().any(|other| other.id == id) {
                id += 1;
            }
            let (tool, user) = (&covers.tool, &covers.user);
            self.audit(OwnerAction::AddStandingApproval { id, tool, user }).await?;
            all.push(StandingApproval { id, created: jiff::Timestamp::now(), covers });
            write(edit, &all).await.map(|()| id)
        })
        .await
    }

    pub async fn revoke_standing_approval(self, by: &UserId, id: u32) -> Result<()> {
        self.change(|edit| async move {
            let _rewriting = edit.lock_for_rewriting().await;
            let mut all = self.standing_approvals().await?;
            let revoked = all.extract_if(.., |one| one.id == id && one.covers.is_managed_by(by)).count();
            ensure!(revoked > 0, "there is no standing approval {id}; /rules and `triggerfish approval rules` list them");
            self.audit(OwnerAction::RevokeStandingApproval { id, by }).await?;
            write(edit, &all).await
        })
        .await
    }
}

async fn write(edit: Edit<'_>, all: &[StandingApproval]) -> Result<()> {
    let sealed =
        edit.vault().await?.key.secrets_sealer().seal(STANDING_FILE, &serde_json::to_vec(all)?)?;
    replace(&edit.home().path().join(STANDING_FILE), sealed.as_bytes())
}
