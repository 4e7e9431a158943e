//! Holding the home: opening the gateway, and running commands until none is left.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::UnixListener;
use tokio::task::JoinSet;
use triggerfish_channels::Outcome;
use triggerfish_gateway::Gateway;
use triggerfish_registry::{Config, Home, HomeLock, Installation, OpenError, Opening};
use triggerfish_store::StoreError;

use super::socket::{self, Wire};
use super::{End, Frame, Input, Lifespan, Request, pair};
use crate::args::{Command, MigrateOptions, StorageCommand};
use crate::commands::{self, OpenHome};
use crate::{bundled, note, screen};

/// Longer than a brief command takes, so that only a real wait is remarked on.
const QUIET_WAIT: Duration = Duration::from_secs(1);
/// Cleaners delete sockets, and other commands would then wait for ever.
const LOOK_FOR_SOCKET: Duration = Duration::from_secs(1);

pub(super) async fn hold(home: &Home, lock: HomeLock, request: Request) -> Result<Outcome> {
    let migration = match &request.command {
        Command::Storage(StorageCommand::Migrate(options)) => Some(options),
        _ => None,
    };
    let config = Config::read(home, migration.and_then(MigrateOptions::source).as_ref())?;
    let (is_clustered, needs_whole_config) =
        (config.is_clustered(), commands::needs_whole_config(&request.command));
    let installation = Installation::open(lock, config, bundled::components()?).await?;
    // A node may have yet to get its components from the others.
    if needs_whole_config && !is_clustered {
        installation.check()?;
    }
    let opening = match request.command {
        Command::Storage(StorageCommand::Migrate(_)) => Opening::ToLeave,
        Command::Audit(_) => Opening::ToAudit,
        _ => Opening::ToUse,
    };
    let may_repair =
        matches!(request.command, Command::Component(_) | Command::Secret(_) | Command::Doctor);
    let gateway = match Gateway::open(installation.clone(), opening).await {
        Err(error @ OpenError::Key(_)) => return Err(error.into()),
        Err(error @ OpenError::Failed(_)) if !may_repair => return Err(error.into()),
        opened => opened,
    };
    let mut chores = JoinSet::new();
    if let (Ok(gateway), true) = (&gateway, is_clustered) {
        if needs_whole_config && let Err(problem) = installation.check() {
            installation.close_storage().await.ok();
            return Err(problem);
        }
        chores.spawn(installation.clone().keep_current());
        chores.spawn(end_if_evicted(gateway.clone(), matches!(request.command, Command::Serve)));
    }
    if let (Ok(gateway), Lifespan::Open) = (&gateway, request.lifespan()) {
        chores.spawn(triggerfish_gateway::retention::keep_pruning(gateway.clone()));
    }
    let held = Arc::new(OpenHome {
        installation,
        gateway,
        is_lasting: request.lifespan() > Lifespan::Brief,
    });

    let (near, far) = pair();
    let mut hosting = tokio::spawn(host(held.clone(), socket::listen(home)?, request.clone(), far));
    let outcome = screen::attend(near, &request).await;
    if tokio::time::timeout(QUIET_WAIT, &mut hosting).await.is_err() {
        note(
            "Other work on this home runs in this process, which exits when that ends. Ctrl-C \
             stops it.",
        );
        screen::until_signal(hosting).await?;
    }
    chores.shutdown().await;
    // A failure that ended the command has been reported once already.
    let closed = held.installation.close_storage().await;
    if matches!(outcome, Ok(Outcome::Clean)) {
        closed?;
    }
    outcome
}

/// Nothing that an evicted node has in memory can be trusted, so a server starts over.
async fn end_if_evicted(gateway: Gateway, is_server: bool) {
    let Some(cluster) = gateway.gate.store().cluster() else { return };
    cluster.evicted().cancelled().await;
    tracing::error!("{}", StoreError::Evicted);
    // A signal to stop may have been waiting while the process was suspended.
    tokio::time::sleep(QUIET_WAIT / 4).await;
    let mut arguments = std::env::args_os();
    if let Some(program) =
        arguments.next().filter(|_| is_server && !gateway.channels.stopping().is_cancelled())
    {
        tracing::warn!("joining the cluster again");
        let error = std::process::Command::new(program).args(arguments).exec();
        tracing::error!("could not start again: {error}");
    }
    std::process::exit(1)
}

async fn host(
    held: Arc<OpenHome>,
    mut listener: UnixListener,
    own: Request,
    end: End<Frame, Input>,
) {
    let (mut running, mut arriving) = (JoinSet::new(), JoinSet::new());
    let lifespan = own.lifespan();
    let mut lifespans =
        HashMap::from([(running.spawn(commands::run(held.clone(), own, end)).id(), lifespan)]);
    let mut looks = tokio::time::interval(LOOK_FOR_SOCKET);
    while let Some(longest) = lifespans.values().copied().max() {
        tokio::select! {
            _ = looks.tick() => {
                let home = held.installation.home();
                if home.has_lost_socket() && let Ok(new) = socket::listen(home) {
                    listener = new;
                }
            }
            Some(ended) = running.join_next_with_id() => {
                lifespans.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            Ok((stream, _)) = listener.accept() => {
                arriving.spawn(async {
                    let mut wire = Wire::new(stream)?;
                    Some((wire.receive::<Request>().await?.ok(), wire))
                });
            }
            Some(arrived) = arriving.join_next() => {
                let Ok(Some((request, wire))) = arrived else { continue };
                let lifespan = request.as_ref().map_or(Lifespan::Brief, Request::lifespan);
                if lifespan <= longest {
                    lifespans.insert(running.spawn(run_for_another(held.clone(), request, wire)).id(), lifespan);
                }
            }
        }
    }
}

/// `request` is none if it could not be read.
async fn run_for_another(held: Arc<OpenHome>, request: Option<Request>, wire: Wire) {
    let (near, far) = pair();
    let run = async {
        far.sender.send(Frame::Accepted).await.ok();
        let warn = |text: &str| {
            far.sender.send(Frame::Write { text: format!("{text}\n"), is_diagnostic: true })
        };
        let Some(request) = request else {
            warn("error: another version of triggerfish is running in this home; restart it")
                .await
                .ok();
            far.sender.send(Frame::Exit { success: false }).await.ok();
            return drop(far);
        };
        let applies_it = matches!(
            request.command,
            Command::Reload | Command::Storage(StorageCommand::Migrate(_))
        );
        if !applies_it && !held.installation.config_is_current() {
            warn("warning: triggerfish.toml has changed; `triggerfish reload` applies it")
                .await
                .ok();
        }
        commands::run(held, request, far).await;
    };
    tokio::join!(run, wire.carry(near));
}
