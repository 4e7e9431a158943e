//! Standing approvals: a person's yes to every like call of one tool to one destination.
//!
//! One is looked for only where a hook has asked for approval, so it never lifts a refusal. They
//! are sealed in the home, since a backend could bring a revoked one back.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_policy::{Level, UserId};

use crate::Gateway;
use crate::approvals::IDS;
use crate::home::{read_if_present, replace};
use crate::owner_audit::audit_owner;
use crate::sessions::owner;
use crate::text::without_path;

pub(crate) const FILE: &str = "standing-approvals";

/// The calls that one covers.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub user: UserId,
    pub tool: String,
    /// Of the tool's plugin.
    pub digest: String,
    /// The rule that asked for approval.
    pub rule_id: String,
    /// It covers sessions up to this level, which is also that of `destinations`.
    pub level: Level,
    /// Whether it covers sessions that have read outside content.
    pub outside_content: bool,
    pub destinations: Vec<String>,
    /// A keyed hash of the only arguments that it covers, where the destination is unknown or an
    /// outsider could choose the rest.
    #[serde(default)]
    pub arguments: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct StandingApproval {
    pub id: u32,
    pub created: jiff::Timestamp,
    #[serde(flatten)]
    pub covers: Coverage,
}

impl Coverage {
    fn includes(&self, call: &Coverage) -> bool {
        let Coverage { level, outside_content, .. } = *self;
        call.level.flows_to(level)
            && (outside_content || !call.outside_content)
            && *self == Coverage { level, outside_content, ..call.clone() }
    }
}

impl std::fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Coverage { tool, level, outside_content, destinations, arguments, .. } = self;
        let which = if arguments.is_some() { " that has the very same arguments," } else { "" };
        write!(formatter, "every call of `{tool}`{which} with data up to {level}")?;
        if !destinations.is_empty() {
            let places = Vec::from_iter(destinations.iter().map(|place| without_path(place)));
            write!(formatter, ", to {}", places.join(", "))?;
        }
        let even = *outside_content && arguments.is_some();
        formatter.write_str(if even { ", even after outside content" } else { "" })
    }
}

impl Gateway {
    pub(crate) async fn has_standing_approval(&self, call: &Coverage) -> Result<bool> {
        Ok(self.read_standing().await?.iter().any(|standing| standing.covers.includes(call)))
    }

    /// Returns its id.
    pub(crate) async fn add_standing_approval(&self, covers: Coverage) -> Result<u32> {
        self.installation.sharing(self.add_here(covers)).await
    }

    async fn add_here(&self, covers: Coverage) -> Result<u32> {
        let _changing = self.changing_rules.lock().await;
        let (mut all, mut id) = (self.read_standing().await?, fastrand::u32(IDS));
        while all.iter().any(|other| other.id == id) {
            id += 1;
        }
        let subject = format!("standing approval {id}, of `{}` for `{}`", covers.tool, covers.user);
        audit_owner(&self.gate, "made", subject).await?;
        all.push(StandingApproval { id, created: jiff::Timestamp::now(), covers });
        self.write_standing(&all).await.map(|()| id)
    }

    /// Those that `user` may revoke, less any destinations that are above `level`.
    pub(crate) async fn standing_approvals_of(
        &self,
        user: &UserId,
        level: Level,
    ) -> Result<Vec<StandingApproval>> {
        let mut all = self.read_standing().await?;
        all.retain(|standing| standing.is_for(user));
        for standing in all.iter_mut().filter(|standing| !standing.covers.level.flows_to(level)) {
            standing.covers.destinations =
                vec!["a destination that may not be shown here".to_owned()];
        }
        Ok(all)
    }

    pub(crate) async fn revoke_as(&self, user: &UserId, id: u32) -> Result<()> {
        self.installation.sharing(self.revoke_here(user, id)).await
    }

    async fn revoke_here(&self, user: &UserId, id: u32) -> Result<()> {
        let _changing = self.changing_rules.lock().await;
        let mut all = self.read_standing().await?;
        let revoked =
            all.extract_if(.., |standing| standing.id == id && standing.is_for(user)).count();
        ensure!(
            revoked > 0,
            "there is no standing approval {id}; /rules and `triggerfish approval rules` list them"
        );
        audit_owner(
            &self.gate,
            &format!("revoked, as `{user}`,"),
            format!("standing approval {id}"),
        )
        .await?;
        self.write_standing(&all).await
    }

    pub async fn standing_approvals(&self) -> Result<Vec<StandingApproval>> {
        self.standing_approvals_of(&owner(), self.terminal_sink()?.accepts).await
    }

    pub async fn revoke_standing_approval(&self, id: u32) -> Result<()> {
        self.revoke_as(&owner(), id).await
    }

    fn standing_file(&self) -> PathBuf {
        self.installation.home().path().join(FILE)
    }

    async fn read_standing(&self) -> Result<Vec<StandingApproval>> {
        let Some(sealed) = read_if_present(&self.standing_file())? else { return Ok(Vec::new()) };
        let plain = self.installation.open_vault().await?.key.secrets_sealer().open(FILE, &sealed);
        (plain.and_then(|plain| serde_json::from_slice(&plain).ok())).with_context(|| {
            format!(
                "the file `{FILE}` in the home is damaged; delete it, and approve again when asked"
            )
        })
    }

    async fn write_standing(&self, all: &[StandingApproval]) -> Result<()> {
        let sealer = self.installation.open_vault().await?.key.secrets_sealer();
        replace(&self.standing_file(), sealer.seal(FILE, &serde_json::to_vec(all)?)?.as_bytes())
    }
}

impl StandingApproval {
    fn is_for(&self, user: &UserId) -> bool {
        *user == owner() || *user == self.covers.user
    }
}
