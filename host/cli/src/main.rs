//! The `triggerfish` binary.

mod add_channel;
mod args;
#[cfg(feature = "full")]
mod authoring;
#[cfg_attr(not(feature = "full"), path = "bundled_apart.rs")]
mod bundled;
mod commands;
mod console;
#[cfg(feature = "full")]
mod demo;
mod import;
mod init;
mod link;
mod logging;
#[cfg(feature = "full")]
mod oci;
mod progress;
mod questions;
#[cfg(feature = "full")]
mod runtimes;
#[cfg(feature = "full")]
mod scratch;
mod screen;
mod skill_folder;
mod sources;
mod web;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use tokio::signal::unix::{SignalKind, signal};
use triggerfish_channels::Outcome;
use triggerfish_policy::{Label, visible};
use triggerfish_registry::Home;

use args::{
    Action, Arguments, ChannelAction, Command, ComponentAction, SkillAction, SkillCommand,
    StorageAction,
};
use link::Request;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Err(error) = logging::start(matches!(arguments.action, Action::Gateway(Command::Serve)))
    {
        note(&format!("error: {error}"));
        return ExitCode::FAILURE;
    }
    allow_more_files();
    let outcome = triggerfish_sandbox::threads("turns").map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(arguments));
        // A read of standard input may never return.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Troubled) => ExitCode::FAILURE,
        Err(error) => {
            note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run(Arguments { action, json }: Arguments) -> Result<Outcome> {
    let in_home =
        async |command| link::run(&Home::from_environment()?, Request::new(command, json)?).await;
    match action {
        #[cfg(feature = "full")]
        Action::Demo => demo::run().await.map(|()| Outcome::Clean),
        Action::Init(options) => init::run(Home::from_environment()?, options).await,
        #[cfg(feature = "full")]
        Action::Runtime(args::RuntimeCommand::Install) => {
            runtimes::install().map(|()| Outcome::Clean)
        }
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "triggerfish", &mut script);
            Ok(std::io::stdout().write_all(&script).map(|()| Outcome::Clean)?)
        }
        Action::Component(ComponentAction::InHome(mut command)) => {
            let _fetched = sources::prepare(&mut command, &Home::from_environment()?).await?;
            in_home(Command::Component(command)).await
        }
        #[cfg(feature = "full")]
        Action::Component(ComponentAction::Authoring(command)) => {
            authoring::run(command, json).await
        }
        Action::Storage(StorageAction::Import { file, overwrite }) => {
            import::run(&Home::from_environment()?, &file, overwrite, json)
                .await
                .map(|()| Outcome::Clean)
        }
        Action::Restore { file, overwrite } => {
            import::restore(&Home::from_environment()?, &file, overwrite, json)
                .await
                .map(|()| Outcome::Clean)
        }
        Action::Storage(StorageAction::InHome(command)) => in_home(Command::Storage(command)).await,
        Action::Channel(ChannelAction::Add(options)) => {
            in_home(add_channel::interview(options)?).await
        }
        Action::Channel(ChannelAction::InHome(command)) => in_home(Command::Channel(command)).await,
        Action::Skill(SkillAction::Add { folder, level, outside }) => {
            let skill = skill_folder::read(&folder, Label { level, outside_content: outside })?;
            in_home(Command::Skill(SkillCommand::Store(skill))).await
        }
        Action::Skill(SkillAction::InHome(command)) => in_home(Command::Skill(command)).await,
        Action::Gateway(Command::Serve) => {
            // From here on it no longer ends the process, even while storage is being opened.
            let _hangups = signal(SignalKind::hangup())?;
            in_home(Command::Serve).await
        }
        Action::Gateway(command) => in_home(command).await,
    }
}

/// Writes a line to standard error. If that is closed there is nobody left to tell.
fn note(text: &str) {
    logging::diagnostic(&(visible(text) + "\n")).ok();
}

/// Every caller of a route takes a descriptor, and the usual soft limit is only 256 or 1,024.
fn allow_more_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(8192);
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).ok();
    }
}
