//! Changing what a running gateway runs. The new is tried first, and if it fails the old stays.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use triggerfish_policy::{Action, Check, HookInput, Policy, Session, Verdict};
use triggerfish_sandbox::{Configured, Kind, Name};

use crate::owner_audit::audit_owner;
use crate::registry::Registry;
use crate::wiring::Wiring;
use crate::{Config, Gateway, Installation};

impl Gateway {
    /// Applies the config file, and each new version that is classified. Says what changed.
    pub async fn reload(&self) -> Result<Vec<String>> {
        let changes = self.try_reload().await.context("nothing was changed")?;
        self.installation.note_connection_levels().await.map(|()| changes)
    }

    async fn try_reload(&self) -> Result<Vec<String>> {
        let (installation, _changing) = (&self.installation, self.reconfiguring.lock().await);
        let config = Arc::new(installation.written_config(None)?);
        let mut registry = installation.registry.lock().await;
        let (mut next, earlier) = (registry.clone(), installation.wiring());
        // New storage code takes a restart.
        let storage = installation.parts(&registry).storage_name().to_owned();
        next.superseded.retain(|name, _| {
            name.as_str() == storage
                || registry.get(name.as_str()).is_none_or(|new| new.level().is_err())
        });

        let wiring = Wiring::new(&config, &next);
        if let Some(problem) = wiring.problems.first().or(wiring.storage.as_ref().err()) {
            return Err(problem.clone().into());
        }
        ensure!(
            matches!((&wiring.storage, &earlier.storage), (Ok(now), Ok(then)) if now.is_like(then)),
            "[storage] has changed. `triggerfish storage migrate` moves the data there, and a \
             restart goes on without it"
        );
        ensure!(
            (&config.cluster, config.precompiled_by)
                == (&earlier.config.cluster, earlier.config.precompiled_by),
            "[cluster] and `precompiled_by` are read only at the start; restart the gateway"
        );
        installation.try_wiring(&wiring).await?;
        let changes = changes(&earlier, &wiring);
        if !changes.is_empty() {
            audit_owner(&self.gate, "reloaded", format!("the config: {}", changes.join(", ")))
                .await?;
        }

        *registry = next;
        installation.publish(wiring, false);
        self.schedules.changed.notify_one();
        Ok(changes)
    }
}

impl Installation {
    pub async fn runs_earlier_version(&self, name: &Name) -> bool {
        self.registry.lock().await.superseded.contains_key(name)
    }

    /// Runs a classified version in place of the one that it supersedes, if there is one.
    pub(crate) async fn promote(&self, registry: &mut Registry, name: &Name) -> Result<()> {
        let mut next = registry.clone();
        if next.superseded.remove(name).is_none()
            || self.parts(registry).storage_name() == name.as_str()
        {
            return Ok(());
        }
        let wiring = Wiring::new(&self.config(), &next);
        self.try_wiring(&wiring).await.with_context(|| {
            format!(
                "this version of `{name}` is classified, but does not start. A gateway that is \
                 running keeps the last one"
            )
        })?;
        *registry = next;
        self.publish(wiring, false);
        Ok(())
    }

    /// Fails if anything that differs in `wiring` would not start.
    async fn try_wiring(&self, wiring: &Wiring) -> Result<()> {
        let earlier = self.wiring();
        let problems = |wiring: &Wiring| -> Vec<String> {
            wiring.problems.iter().map(ToString::to_string).collect()
        };
        let known = problems(&earlier);
        if let Some(problem) = problems(wiring).into_iter().find(|problem| !known.contains(problem))
        {
            bail!(problem);
        }
        let was_active = |plugin: &Name| {
            earlier.tools.values().any(|tool| tool.configured.package.manifest.name == *plugin)
        };
        if let Some((_, problem)) =
            wiring.unconfigured.iter().find(|(plugin, _)| was_active(plugin))
        {
            return Err(problem.clone().into());
        }

        let running = running_in(&earlier);
        for (what, configured) in running_in(wiring) {
            if !running.iter().any(|(_, other)| other.is_like(configured)) {
                if configured.package.manifest.kind != Kind::Plugin {
                    self.adapter_grants(configured).await.with_context(|| what.clone())?;
                }
                self.sandbox.try_start(configured).await.context(what)?;
            }
        }
        Ok(())
    }

    /// Goes on under a config that differs in nothing that could fail.
    pub(crate) async fn adopt(&self, config: Config) {
        let registry = self.registry.lock().await;
        self.publish(Wiring::new(&Arc::new(config), &registry), false);
    }

    /// With `revokes`, turns in flight lose what they began with.
    pub(crate) fn rewire(&self, registry: &Registry, revokes: bool) {
        self.publish(Wiring::new(&self.config(), registry), revokes);
    }

    fn publish(&self, mut wiring: Wiring, revokes: bool) {
        let earlier = self.wiring();
        wiring.epoch = earlier.epoch + u64::from(revokes || wiring.relabels(&earlier));
        if let Some(gateway) = self.gateway() {
            gateway.gate.set_policy(self.policy_of(&wiring));
        }
        self.wiring.send_replace(Arc::new(wiring));
    }

    pub(crate) fn policy_of(&self, wiring: &Wiring) -> Policy {
        let check = |check: &Result<_, _>| match check.clone() {
            Ok(configured) => self.sandbox.check(configured),
            Err(name) => Arc::new(MissingCheck(name)),
        };
        wiring.config.policy.clone().with_checks(wiring.checks.iter().map(check).collect())
    }
}

/// Stands in for a policy component that has been blocked or removed while the config names it.
#[derive(Debug)]
struct MissingCheck(Name);

impl Check for MissingCheck {
    fn judge(&self, _: &Session, _: &HookInput<'_>) -> Verdict {
        let message = format!(
            "the policy component `{}` cannot run; classify it, or take it out of the config",
            self.0
        );
        Verdict {
            action: Action::Block,
            rule_id: Some(format!("policy:{}", self.0)),
            message,
            ..Verdict::allow()
        }
    }
}

fn running_in(wiring: &Wiring) -> Vec<(String, &Arc<Configured>)> {
    let providers =
        wiring.providers.iter().map(|provider| (provider.sink.to_string(), &provider.configured));
    let channels = wiring
        .channels
        .iter()
        .map(|channel| (format!("channel `{}`", channel.id), &channel.configured));
    let tools =
        wiring.tools.iter().map(|(name, tool)| (format!("tool `{name}`"), &tool.configured));
    let checks = wiring
        .checks
        .iter()
        .flatten()
        .map(|check| (format!("policy `{}`", check.package.manifest.name), check));
    providers.chain(channels).chain(tools).chain(checks).collect()
}

/// Names what differs, and quotes no value.
fn changes(earlier: &Wiring, wiring: &Wiring) -> Vec<String> {
    let parts = |wiring: &Wiring| {
        let written: toml::Table = wiring.config.text.parse().unwrap_or_default();
        let mut parts = toml::Table::new();
        for (key, value) in written {
            match (key.as_str(), value) {
                (
                    "providers" | "channels" | "plugins" | "policies",
                    toml::Value::Table(sections),
                ) => {
                    parts.extend(
                        sections
                            .into_iter()
                            .map(|(name, section)| (format!("{key}.{name}"), section)),
                    );
                }
                (_, value) => _ = parts.insert(key, value),
            }
        }
        parts
    };
    let (then, now) = (parts(earlier), parts(wiring));
    let mut changes: Vec<_> = (now.iter().filter(|(key, value)| then.get(*key) != Some(value)))
        .map(|(key, _)| {
            format!("{} {key}", if then.contains_key(key) { "changed" } else { "added" })
        })
        .collect();
    changes.extend(
        then.keys().filter(|key| !now.contains_key(*key)).map(|key| format!("removed {key}")),
    );

    let running = running_in(earlier);
    for (what, configured) in running_in(wiring) {
        let is_earlier_version = |(_, other): &(String, &Arc<Configured>)| {
            let (other, package) = (&other.package, &configured.package);
            other.manifest.name == package.manifest.name && other.digest != package.digest
        };
        changes.extend(running.iter().any(is_earlier_version).then(|| format!("upgraded {what}")));
    }
    changes
}
