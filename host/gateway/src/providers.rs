//! The registry of models, and the order in which they are asked.

use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use serde::Serialize;
use std::sync::Arc;
use triggerfish_policy::{Level, Sink};
use triggerfish_sandbox::{Configured, Name, did_you_mean};

use crate::config::edit;
use crate::owner_audit::audit_owner;
use crate::{Config, Gateway};

pub(crate) struct Provider {
    pub(crate) configured: Arc<Configured>,
    pub(crate) sink: Sink,
    pub(crate) context_tokens: usize,
    /// Whether it answers when another fails, if the owner has said.
    pub(crate) fallback: Option<bool>,
    /// Until its model turns out not to.
    pub(crate) takes_tools: AtomicBool,
}

/// The default first, and the rest in the order registered.
#[derive(Default)]
pub(crate) struct Providers {
    running: Vec<Provider>,
    /// If the default cannot run: what it would be trusted with.
    pub(crate) absent_default: Option<Level>,
}

impl Provider {
    /// Whether it answers for one that is trusted with `level`.
    fn stands_in_at(&self, level: Level) -> bool {
        self.fallback.unwrap_or(level.flows_to(self.sink.accepts))
    }
}

impl Providers {
    /// Replaces any of the same name.
    pub(crate) fn register(&mut self, provider: Provider) {
        match self.running.iter_mut().find(|other| other.sink.name == provider.sink.name) {
            Some(other) => *other = provider,
            None => self.running.push(provider),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Provider> {
        self.iter().find(|provider| provider.sink.name == name).with_context(|| {
            let names = self.iter().map(|provider| provider.sink.name.as_str());
            format!("no provider `{name}` is running; {}", did_you_mean(name, names))
        })
    }

    pub(crate) fn set_default(&mut self, name: &str) -> Result<()> {
        self.get(name)?;
        self.running.sort_by_key(|provider| provider.sink.name != name);
        Ok(())
    }

    pub(crate) fn get_default(&self) -> Option<&Provider> {
        self.running.first()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Provider> + Clone {
        self.running.iter()
    }

    /// The most that any model may be shown.
    pub(crate) fn best_level(&self) -> Option<Level> {
        self.iter().map(|provider| provider.sink.accepts).max()
    }

    /// The first that may see `level`, and then those that may and that stand in for it.
    pub(crate) fn cleared_for(&self, level: Level) -> impl Iterator<Item = &Provider> {
        let mut cleared = self.iter().filter(move |provider| level.flows_to(provider.sink.accepts));
        let absent = self.absent_default.filter(|trusted| level.flows_to(*trusted));
        let first = if absent.is_some() { None } else { cleared.next() };
        let trusted = first.map(|first| first.sink.accepts).or(absent).unwrap_or(level);
        first.into_iter().chain(cleared.filter(move |other| other.stands_in_at(trusted)))
    }
}

/// A provider in a list.
#[derive(Serialize)]
pub struct ProviderListing {
    pub name: String,
    pub component: Name,
    pub model: Option<String>,
    pub classification: Level,
    pub context_tokens: usize,
    pub default: bool,
    pub fallback: bool,
}

impl Gateway {
    /// In the order in which they are asked.
    pub fn providers(&self) -> Vec<ProviderListing> {
        let wiring = self.installation.wiring();
        let trusted = wiring.providers.get_default().map_or(Level::Public, |one| one.sink.accepts);
        let listing = |(position, provider): (usize, &Provider)| ProviderListing {
            name: provider.sink.name.clone(),
            component: provider.configured.package.manifest.name.clone(),
            model: provider.configured.setting("model").map(str::to_owned),
            classification: provider.sink.accepts,
            context_tokens: provider.context_tokens,
            default: position == 0,
            fallback: provider.stands_in_at(trusted),
        };
        wiring.providers.iter().enumerate().map(listing).collect()
    }

    /// Changes it here and in the config file. Any other edit to the file still awaits `reload`.
    pub async fn set_default_provider(&self, name: &str) -> Result<()> {
        let (installation, _changing) = (&self.installation, self.reconfiguring.lock().await);
        let (home, wiring) = (installation.home(), installation.wiring());
        wiring.providers.get(name)?;
        let choose = |config: &Config| {
            anyhow::Ok(Config::parse(
                &home.config_file(),
                edit::choose_provider(&config.text, name)?,
            )?)
        };
        let (written, running) =
            (choose(&installation.written_config(None)?)?, choose(&wiring.config)?);
        audit_owner(&self.gate, "made the default", format!("provider `{name}`")).await?;
        home.write_config(&written.text)?;
        installation.adopt(running).await;
        Ok(())
    }
}
