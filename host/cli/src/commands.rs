//! Each command, run in the process that holds the home.

mod abilities;
mod approvals;
mod audit;
mod channels;
mod components;
mod connect;
mod conversation;
mod models;
mod notifications;
mod sessions;
mod storage;
pub mod table;
mod users;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use triggerfish_channels::Outcome;
use triggerfish_gateway::Gateway;
use triggerfish_gateway::doctor::{self, Severity};
use triggerfish_registry::{Current, Installation, OpenError};
use triggerfish_store::Member;

use crate::args::{ClusterCommand, Command, PolicyCommand, SecretCommand};
use crate::console::Console;
use crate::link::{End, Frame, Input, Request};

/// A home that this process has locked, with its storage open unless that fails or is still being set up.
pub struct OpenHome {
    pub installation: Arc<Installation>,
    pub gateway: Result<Gateway, OpenError>,
    /// False if it was opened for one brief command.
    pub is_lasting: bool,
}

impl OpenHome {
    fn gateway(&self) -> Result<&Gateway> {
        self.gateway.as_ref().map_err(|cause| anyhow!("{cause}"))
    }
}

/// False for the commands that find or supply what a config lacks.
pub fn needs_whole_config(command: &Command) -> bool {
    !matches!(
        command,
        Command::Component(_)
            | Command::Mcp(_)
            | Command::Connect { .. }
            | Command::Disconnect(_)
            | Command::Secret(_)
            | Command::Doctor
    )
}

pub async fn run(held: Arc<OpenHome>, request: Request, end: End<Frame, Input>) {
    let console = Console::new(end, &request);
    let outcome = dispatch(&held, &console, request).await;
    if let Err(error) = &outcome {
        console.note(&format!("error: {error:#}")).await;
    }
    console.send(Frame::Exit { success: matches!(outcome, Ok(Outcome::Clean)) }).await;
}

async fn dispatch(
    held: &Arc<OpenHome>,
    console: &Arc<Console>,
    request: Request,
) -> Result<Outcome> {
    let current = held.installation.current().await?;
    let open = || held.gateway().map(|_| current);
    match request.command {
        Command::Chat { session, message } => {
            return conversation::chat(held.gateway()?, console, session, message.is_some()).await;
        }
        Command::Tool(command) => {
            return conversation::run_tool(held.gateway()?, console, command).await;
        }
        Command::Policy(PolicyCommand::Check(options)) => {
            return abilities::check(held.gateway()?, console, options).await;
        }
        Command::Mcp(command) => abilities::mcp(open()?, console, command).await?,
        Command::Skill(command) => abilities::skill(held.gateway()?, console, command).await?,
        Command::Schedule(command) => {
            abilities::schedule(held.gateway()?, console, command).await?
        }
        Command::Doctor => return doctor(held, console).await,
        Command::Backup { file } => storage::back_up(open()?, console, &file).await?,
        Command::Serve => conversation::serve(held.gateway()?, console).await?,
        Command::Reload => reload(open()?, held.is_lasting, console).await?,
        Command::Cluster(ClusterCommand::Status) => nodes(held.gateway()?, console).await?,
        Command::Provider(command) => models::provider(open()?, console, command).await?,
        Command::Usage { days, by } => models::usage(held.gateway()?, console, days, by).await?,
        Command::Storage(command) => storage::run(held.gateway()?, console, command).await?,
        Command::Component(command) => {
            components::run(current, held.is_lasting, console, command).await?
        }
        Command::Session(command) => sessions::run(held.gateway()?, console, command).await?,
        Command::Audit(command) => audit::run(held.gateway()?, console, command).await?,
        Command::Console { port } => crate::web::run(held, console, port).await?,
        Command::Channel(command) => channels::run(held.gateway()?, console, command).await?,
        Command::Notification(command) => {
            notifications::run(held.gateway()?, console, command).await?
        }
        Command::Approval(command) => approvals::run(held.gateway()?, console, command).await?,
        Command::Connect { connection, way } => {
            connect::connect(open()?, console, &connection, way).await?
        }
        Command::Disconnect(connection) => {
            connect::disconnect(open()?, console, &connection).await?
        }
        Command::User(command) => users::run(open()?, console, command).await?,
        Command::Secret(SecretCommand::Set { name }) => {
            let name = name.strip_prefix("secret:").unwrap_or(&name);
            let place = current.set_secret(name, &request.secret).await?;
            let text = format!("Stored in {place}. In the config, write \"secret:{name}\".");
            console.show(&json!({ "name": name, "stored_in": place }), &text).await?;
        }
    }
    Ok(Outcome::Clean)
}

async fn reload(current: Current<'_>, is_lasting: bool, console: &Console) -> Result<()> {
    let changes = current.reload().await?;
    let text = match (is_lasting, changes.is_empty()) {
        (false, true) => {
            "No gateway is running. The config is sound, and the next one will use it.".to_owned()
        }
        (true, true) => "Nothing has changed.".to_owned(),
        (_, false) => format!("Reloaded: {}.", changes.join(", ")),
    };
    for line in doctor::awaiting_review(current).await {
        console.note(&format!("warning: {line}")).await;
    }
    console.show(&json!({ "running": is_lasting, "changes": changes }), &text).await
}

async fn nodes(gateway: &Gateway, console: &Console) -> Result<()> {
    let cluster = gateway.gate.store().cluster();
    let cluster = cluster.context("this gateway is in no cluster; the config has no [cluster]")?;
    let (mut leases, mut nodes, mut rows) = (cluster.leases().await?, Vec::new(), Vec::new());
    leases.retain(|(name, _)| {
        name.starts_with("channel:") || name == "schedule" || name == "pruning"
    });
    for (id, Member { name, .. }) in cluster.members().await? {
        let held = leases.iter().filter(|(_, node)| *node == id).map(|(name, _)| name.as_str());
        let (held, is_this) = (Vec::from_iter(held), id == cluster.id());
        nodes.push(json!({ "id": id, "name": name, "is_this": is_this, "leases": held }));
        rows.push([id, name + if is_this { " (this one)" } else { "" }, held.join(", ")]);
    }
    let text = table::headed(["ID", "NAME", "LEASES"], rows, "");
    console.show(&json!({ "nodes": nodes }), &text).await
}

async fn doctor(held: &OpenHome, console: &Console) -> Result<Outcome> {
    let findings = match &held.gateway {
        Ok(gateway) => doctor::check(gateway).await?,
        Err(cause) => doctor::check_closed(&held.installation, cause),
    };
    let rows = findings.iter().map(|finding| {
        let severity = match finding.severity {
            Severity::Ok => "ok",
            Severity::Warning => "warning",
            Severity::Problem => "PROBLEM",
        };
        [severity.to_owned(), finding.message.clone()]
    });
    console.show(&findings, &table::aligned(rows)).await?;
    let has_problem = findings.iter().any(|finding| finding.severity == Severity::Problem);
    Ok(if has_problem { Outcome::Troubled } else { Outcome::Clean })
}
