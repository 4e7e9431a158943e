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

use anyhow::{Result, anyhow};
use serde_json::json;
use triggerfish_gate::Gate;
use triggerfish_gateway::{Gateway, Installation, Outcome, Severity, StorageNotReady};

use crate::args::{ClusterCommand, Command, PolicyCommand, SecretCommand};
use crate::console::Console;
use crate::link::{End, Frame, Input, Request};

/// A home, with its storage open unless that fails or is still being set up.
pub struct Held {
    pub installation: Arc<Installation>,
    pub gateway: Result<Arc<Gateway>, StorageNotReady>,
    /// False if it was opened for one brief command.
    pub is_lasting: bool,
}

impl Held {
    fn gateway(&self) -> Result<&Arc<Gateway>> {
        self.gateway.as_ref().map_err(|not_ready| anyhow!("{not_ready}"))
    }

    fn gate(&self) -> Option<&Gate> {
        self.gateway.as_ref().ok().map(|gateway| gateway.gate())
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

pub async fn run(held: Arc<Held>, request: Request, end: End<Frame, Input>) {
    let console = Console::new(end, &request);
    let outcome = dispatch(&held, &console, request).await;
    if let Err(error) = &outcome {
        console.note(&format!("error: {error:#}")).await;
    }
    console.send(Frame::Exit { success: matches!(outcome, Ok(Outcome::Clean)) }).await;
}

async fn dispatch(held: &Arc<Held>, console: &Arc<Console>, request: Request) -> Result<Outcome> {
    let installation = &held.installation;
    installation.catch_up().await?;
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
        Command::Mcp(command) => abilities::mcp(held.gateway()?, console, command).await?,
        Command::Skill(command) => abilities::skill(held.gateway()?, console, command).await?,
        Command::Schedule(command) => {
            abilities::schedule(held.gateway()?, console, command).await?
        }
        Command::Doctor => return doctor(held, console).await,
        Command::Backup { file } => storage::back_up(held.gateway()?, console, &file).await?,
        Command::Serve => conversation::serve(held.gateway()?, console).await?,
        Command::Reload => reload(held, console).await?,
        Command::Cluster(ClusterCommand::Status) => nodes(held.gateway()?, console).await?,
        Command::Provider(command) => models::provider(held.gateway()?, console, command).await?,
        Command::Usage { days, by } => models::usage(held.gateway()?, console, days, by).await?,
        Command::Storage(command) => storage::run(held.gateway()?, console, command).await?,
        Command::Component(command) => components::run(held, console, command).await?,
        Command::Session(command) => sessions::run(held.gateway()?, console, command).await?,
        Command::Audit(command) => audit::run(held.gateway()?, console, command).await?,
        Command::Console { port } => crate::web::run(held, console, port).await?,
        Command::Channel(command) => channels::run(held.gateway()?, console, command).await?,
        Command::Notification(command) => {
            notifications::run(held.gateway()?, console, command).await?
        }
        Command::Approval(command) => approvals::run(held.gateway()?, console, command).await?,
        Command::Connect { connection, way } => {
            connect::connect(held, console, &connection, way).await?
        }
        Command::Disconnect(connection) => connect::disconnect(held, console, &connection).await?,
        Command::User(command) => users::run(held.gateway()?, console, command).await?,
        Command::Secret(SecretCommand::Set { name }) => {
            let name = name.strip_prefix("secret:").unwrap_or(&name);
            let place = installation.set_secret(held.gate(), name, &request.secret).await?;
            let text = format!("Stored in {place}. In the config, write \"secret:{name}\".");
            console.show(&json!({ "name": name, "stored_in": place }), &text).await?;
        }
    }
    Ok(Outcome::Clean)
}

async fn reload(held: &Held, console: &Console) -> Result<()> {
    let changes = held.gateway()?.reload().await?;
    let text = match (held.is_lasting, changes.is_empty()) {
        (false, true) => {
            "No gateway is running. The config is sound, and the next one will use it.".to_owned()
        }
        (true, true) => "Nothing has changed.".to_owned(),
        (_, false) => format!("Reloaded: {}.", changes.join(", ")),
    };
    for line in held.gateway()?.awaiting_review().await {
        console.note(&format!("warning: {line}")).await;
    }
    console.show(&json!({ "running": held.is_lasting, "changes": changes }), &text).await
}

async fn nodes(gateway: &Gateway, console: &Console) -> Result<()> {
    let nodes = gateway.nodes().await?;
    let rows = nodes.iter().map(|node| {
        [
            node.id.clone(),
            node.name.clone() + if node.is_this { " (this one)" } else { "" },
            node.leases.join(", "),
        ]
    });
    console
        .show(&json!({ "nodes": nodes }), &table::headed(["ID", "NAME", "LEASES"], rows, ""))
        .await
}

async fn doctor(held: &Held, console: &Console) -> Result<Outcome> {
    let findings = match &held.gateway {
        Ok(gateway) => gateway.doctor().await,
        Err(not_ready) => held.installation.doctor(not_ready),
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
