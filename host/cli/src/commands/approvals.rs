//! `triggerfish approval`.

use anyhow::Result;
use serde_json::json;
use triggerfish_gateway::{Gateway, Owner, PendingApproval};
use triggerfish_policy::{Answer, UserId};
use triggerfish_registry::StandingApproval;

use super::table;
use crate::args::ApprovalCommand;
use crate::console::Console;

pub async fn run(gateway: &Gateway, console: &Console, command: ApprovalCommand) -> Result<()> {
    let owner = Owner::of(gateway).await?;
    let (id, answer, text) = match command {
        ApprovalCommand::Approve { id, always: false } => (id, Answer::Approve, "Approved."),
        ApprovalCommand::Approve { id, always: true } => (
            id,
            Answer::Always,
            "Approved, and so are calls like it; `triggerfish approval rules` lists those.",
        ),
        ApprovalCommand::Deny { id } => (id, Answer::Deny, "Denied."),
        ApprovalCommand::List => {
            let pending = owner.pending_approvals().await?;
            let text = if pending.is_empty() {
                "Nothing is waiting.".to_owned()
            } else {
                pending.iter().map(describe).collect()
            };
            return console.show(&pending, &text).await;
        }
        ApprovalCommand::Rules => {
            let all = owner.current.standing_approvals_of(&UserId::owner(), owner.scope).await?;
            let row = |StandingApproval { id, covers, .. }: &StandingApproval| {
                [id.to_string(), covers.user.to_string(), covers.to_string()]
            };
            let text = table::headed(
                ["ID", "USER", "APPROVES"],
                all.iter().map(row),
                "Nothing is approved for good.",
            );
            return console.show(&all, &text).await;
        }
        ApprovalCommand::Revoke { id } => {
            owner.current.revoke_standing_approval(&UserId::owner(), id).await?;
            return console.show(&json!({ "revoked": id }), "Revoked.").await;
        }
    };
    owner.answer(id, answer).await?;
    console.show(&json!({ "id": id, "approved": answer != Answer::Deny }), text).await
}

fn describe(
    PendingApproval { id, session, subject, grounds, content, always, .. }: &PendingApproval,
) -> String {
    let content = table::quoted(content.as_deref().unwrap_or(table::UNSHOWN));
    let always = always
        .as_ref()
        .map(|covered| format!("\n--always approves {covered}."))
        .unwrap_or_default();
    format!(
        "{id}  {subject}, in session {session:.8}\n{}\n",
        table::indented(&format!("{grounds}\n{content}{always}"))
    )
}
