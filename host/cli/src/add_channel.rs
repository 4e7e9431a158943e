//! `triggerfish channel add`: asking for what a channel's manifest says that it needs.

use anyhow::{Context, Result};
use triggerfish_policy::{Level, Name, Senders, did_you_mean};
use triggerfish_registry::NewChannel;
use triggerfish_sandbox::{Kind, Setting, SettingType};

use crate::args::{AddChannelOptions, ChannelCommand, Command};
use crate::questions::{ask, ask_secret_line};
use crate::{bundled, note};

pub fn interview(
    AddChannelOptions { component, name, level, mut settings }: AddChannelOptions,
) -> Result<Command> {
    let packages = bundled::components()?.packages;
    let channels = (packages.iter().map(|package| &package.manifest))
        .filter(|manifest| manifest.kind == Kind::Channel && manifest.grants.is_empty());
    let manifest = channels
        .clone()
        .find(|manifest| manifest.name.as_str().eq_ignore_ascii_case(&component))
        .with_context(|| {
            format!(
                "`{component}` is not a bundled channel; {}",
                did_you_mean(&component, channels.map(|manifest| manifest.name.as_str()))
            )
        })?;

    let is_needed = |(key, setting): &(&Name, &Setting)| {
        !setting.optional
            && setting.default.is_none()
            && !settings.iter().any(|(given, _)| given == key.as_str())
    };
    let (hidden, plain): (Vec<_>, Vec<_>) = (manifest.settings.iter().filter(is_needed))
        .partition(|(_, setting)| setting.kind == SettingType::Secret);
    // First, since whoever comes with a token on the clipboard pastes it at the first question.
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
            ask(
                "The most that your direct chat may carry: PUBLIC, INTERNAL, CONFIDENTIAL or \
                 RESTRICTED",
                Some("PUBLIC"),
                "--level",
            )?
            .parse()
            .ok()
            .context("that is not one of the four levels")?
        }
    };
    let component = manifest.name.to_string();
    Ok(Command::Channel(ChannelCommand::Configure(NewChannel {
        name: name.unwrap_or(component.clone()),
        component,
        level,
        settings,
        secrets,
    })))
}
