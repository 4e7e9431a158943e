//! `triggerfish channel add`: asking for what a channel's manifest says that it needs.

use anyhow::{Context, Result};
use triggerfish_policy::{Level, Name, Senders};
use triggerfish_registry::NewChannel;
use triggerfish_sandbox::{Kind, Setting, SettingType};

use crate::args::{AddChannelOptions, ChannelCommand, Command};
use crate::bundled;
use crate::output::note;
use crate::prompts::{ask, ask_secret_line, choose};

const LEVEL_QUESTION: &str =
    "The most that your direct chat may carry: PUBLIC, INTERNAL, CONFIDENTIAL or RESTRICTED";

/// Returns the command that writes the answers to the config.
pub fn run(options: AddChannelOptions) -> Result<Command> {
    let AddChannelOptions { component, name, level, mut settings } = options;
    let packages = bundled::components()?.packages;
    let mut channels = Vec::from_iter(packages.iter().map(|package| &package.manifest));
    channels.retain(|manifest| manifest.kind == Kind::Channel && manifest.grants.is_empty());
    let manifest = choose(&channels, &component, "a bundled channel")?;

    let is_needed = |(key, setting): &(&Name, &Setting)| {
        let is_given = settings.iter().any(|(given, _)| given == key.as_str());
        !setting.optional && setting.default.is_none() && !is_given
    };
    let (hidden, plain): (Vec<_>, Vec<_>) = (manifest.settings.iter().filter(is_needed))
        .partition(|(_, setting)| setting.kind == SettingType::Secret);
    // Secrets first, since a user with a token on the clipboard pastes it at the first question.
    let mut secrets = Vec::new();
    for (key, setting) in hidden {
        note(&setting.description);
        secrets.push((key.to_string(), ask_secret_line(&format!("{key} (not shown)"))?));
    }
    for (key, setting) in plain {
        note(&setting.description);
        settings.push((key.to_string(), ask(key.as_str(), None, &format!("--set {key}=VALUE"))?));
    }
    let level = match level {
        Some(level) => level,
        None if manifest.senders == Some(Senders::Visitors) => Level::Public,
        None => {
            note("Whoever runs the platform can read what is sent there.");
            let answer = ask(LEVEL_QUESTION, Some("PUBLIC"), "--level")?;
            answer.parse().ok().context("that is not one of the four levels")?
        }
    };
    let component = manifest.name.to_string();
    let name = name.unwrap_or(component.clone());
    let channel = NewChannel { name, component, level, settings, secrets };
    Ok(Command::Channel(ChannelCommand::Configure(channel)))
}
