//! The `triggerfish` binary.

mod add_channel;
mod args;
mod bundled;
mod commands;
mod conformance;
mod console;
mod demo;
mod dev;
mod import;
mod init;
mod link;
mod progress;
mod questions;
mod runtimes;
mod scaffold;
mod scratch;
mod screen;
mod skill_folder;
mod web;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use triggerfish_gateway::{Home, Outcome, visible};
use triggerfish_policy::Label;

use args::{
    Action, Arguments, ChannelAction, Command, ComponentAction, RuntimeCommand, SkillAction,
    SkillCommand, StorageAction,
};
use link::Request;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    start_log();
    allow_more_files();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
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
        Action::Demo => demo::run().await.map(|()| Outcome::Clean),
        Action::Init(options) => init::run(Home::from_environment()?, options).await,
        Action::Runtime(RuntimeCommand::Install) => runtimes::install().map(|()| Outcome::Clean),
        Action::Component(ComponentAction::New { folder, lang }) => {
            scaffold::run(&folder, lang).map(|()| Outcome::Clean)
        }
        Action::Component(ComponentAction::Dev(options)) => {
            dev::run(options).await.map(|()| Outcome::Clean)
        }
        Action::Component(ComponentAction::InHome(command)) => {
            in_home(Command::Component(command)).await
        }
        Action::Component(ComponentAction::Test(options)) => conformance::run(options, json).await,
        Action::Storage(StorageAction::Import { file, overwrite }) => {
            import::run(&Home::from_environment()?, &file, overwrite, json)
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
        Action::Gateway(command) => in_home(command).await,
    }
}

/// Writes a line to standard error. If that is closed there is nobody left to tell.
fn note(text: &str) {
    writeln!(std::io::stderr(), "{}", visible(text)).ok();
}

/// Only this program's own crates log, since a library's log could quote a request.
fn start_log() {
    let level = std::env::var("TRIGGERFISH_LOG").ok().and_then(|level| level.parse().ok());
    let filter = Targets::new().with_target("triggerfish", level.unwrap_or(LevelFilter::WARN));
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(format).with(filter).init();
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
