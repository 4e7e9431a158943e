//! Checks of a whole installation, each naming the fix for what it finds.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use triggerfish_gate::{Message, Part, Speaker, Verification};
use triggerfish_policy::Level;
use triggerfish_sandbox::{Kind, Name, Prompt, did_you_mean, is_local};

use crate::channel::{ChannelListing, ChannelState, JOB_CHANNEL};
use crate::persona::Persona;
use crate::providers::Provider;
use crate::registry::Component;
use crate::review::unfit_tools;
use crate::turn::crowded_models;
use crate::wiring::{ChannelSetup, Wiring};
use crate::{Gateway, Installation, StorageNotReady};

/// Long enough for a local server to load a large model from disk.
const PROBE_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
}

impl Finding {
    fn of(result: Result<String>) -> Finding {
        match result {
            Ok(message) => Finding { severity: Severity::Ok, message },
            Err(error) => Finding { severity: Severity::Problem, message: format!("{error:#}") },
        }
    }

    fn warning(message: String) -> Finding {
        Finding { severity: Severity::Warning, message }
    }
}

impl Installation {
    /// What can be checked while storage does not open.
    pub fn doctor(&self, StorageNotReady(cause): &StorageNotReady) -> Vec<Finding> {
        let problems = [anyhow!("{cause}")].into_iter().chain(self.problems_in_files());
        problems.map(|problem| Finding::of(Err(problem))).collect()
    }

    fn problems_in_files(&self) -> Vec<anyhow::Error> {
        let personas = Persona::ALL.into_iter().filter_map(|one| one.read(self.home()).err());
        self.wiring().problems.iter().cloned().map(Into::into).chain(personas).collect()
    }
}

impl Gateway {
    pub async fn doctor(&self) -> Vec<Finding> {
        let wiring = self.installation.wiring();
        let mut results: Vec<Result<String>> =
            self.installation.problems_in_files().into_iter().map(Err).collect();
        if let Ok(storage) = &wiring.storage {
            results.push(Ok(format!(
                "storage `{}` opens with the key in {}",
                storage.package.manifest.name,
                self.key_source()
            )));
        }
        let audit = self.verify_audit().await;
        results.push(audit.map(|(records, _)| format!("the audit log's {records} records verify")));
        for provider in wiring.providers.iter() {
            results.push(
                self.probe(provider)
                    .await
                    .map(|model| format!("{} answers ({model})", provider.sink)),
            );
        }
        for channel in &wiring.channels {
            let grants = self.installation.adapter_grants(&channel.configured).await;
            results.push(
                grants.map(|_| {
                    format!("channel `{}` may carry {}", channel.id, channel.levels.channel)
                }),
            );
        }
        results.extend(self.check_serving(&wiring).await.into_iter().map(Err));
        let warnings = self.warnings().await.into_iter().map(Finding::warning);
        results.into_iter().map(Finding::of).chain(warnings).collect()
    }

    /// What would keep a plugin, a channel or the metrics from working.
    async fn check_serving(&self, wiring: &Wiring) -> Vec<anyhow::Error> {
        let (installation, mut problems) = (&self.installation, Vec::new());
        let mut plugins: Vec<_> =
            wiring.tools.values().map(|tool| &tool.configured.package).collect();
        plugins.sort_by_key(|package| &package.digest);
        plugins.dedup_by_key(|package| &package.digest);
        for package in
            plugins.into_iter().chain(wiring.channels.iter().map(|setup| &setup.configured.package))
        {
            problems
                .extend(installation.sandbox.validate(package, &drop).await.err().map(Into::into));
        }
        if let Some(token) = &wiring.config.metrics_token {
            problems.extend(installation.resolve(token).await.err());
        }
        if wiring.needs_to_listen() && self.serving.try_lock().is_ok() {
            problems.extend(crate::front::bind(wiring.config.listen).err());
        }
        for ChannelListing { name, status, .. } in self.channels().unwrap_or_default() {
            if let (ChannelState::Failed, Some(incident)) = (status.state, status.last_error) {
                problems.push(anyhow!("channel `{name}` is down: {}", incident.message));
            }
        }
        problems
    }

    /// Where the storage key is, to complete "the key in ...".
    pub fn key_source(&self) -> &str {
        self.installation.vault.get().map_or("", |vault| &vault.key_source)
    }

    /// Walks the whole audit log, and says how many records it checked and how many have expired.
    pub async fn verify_audit(&self) -> Result<(u64, u64)> {
        match self.gate.verify_audit().await? {
            Verification::Intact { records, expired } => Ok((records, expired)),
            Verification::Broken { sequence, problem } => Err(anyhow!(
                "the audit log was tampered with or damaged: record {sequence} {problem}. Keep a \
                 copy of the storage as evidence"
            )),
        }
    }

    /// Has the default model answer once, and returns its name.
    pub async fn probe_default(&self) -> Result<String> {
        self.probe(
            self.installation.wiring().providers.get_default().context("no model is configured")?,
        )
        .await
    }

    async fn probe(&self, Provider { configured, sink, .. }: &Provider) -> Result<String> {
        let guard = self.one_off_guard()?;
        let question =
            Message::new(Speaker::User, Part::Text("Reply with the one word: ready".to_owned()));
        let prompt =
            Prompt { system: "You are terse.", messages: vec![question], ..Prompt::default() };
        let ask = async {
            let grants = self.installation.adapter_grants(configured).await?;
            let prompt = guard.output("a test message", None, sink, prompt).without_waiting()?;
            let completion =
                self.installation.sandbox.complete(configured, grants, &guard, sink, prompt, None);
            let completion = tokio::time::timeout(PROBE_DEADLINE, completion).await;
            anyhow::Ok(completion.ok().context("it did not answer within two minutes")??.model)
        };
        ask.await.with_context(|| sink.to_string())
    }

    fn rules_that_name_nothing(&self, wiring: &Wiring) -> Vec<String> {
        let channels =
            || wiring.channels.iter().map(|channel| channel.id.as_str()).chain([JOB_CHANNEL]);
        let services =
            wiring.tools.values().flat_map(|tool| &tool.profile.services).map(|reach| &reach.sink);
        let sinks = services.chain(wiring.providers.iter().map(|provider| &provider.sink));
        let warning = |(rule, field, name)| {
            let known: Vec<&str> = match field {
                "tool" => wiring.tools.keys().map(Name::as_str).collect(),
                "channel" => channels().collect(),
                _ => sinks.clone().map(|sink| sink.name.as_str()).chain(channels()).collect(),
            };
            (!known.contains(&name)).then(|| {
                format!(
                    "rule `{rule}` names the {field} `{name}`, and none is active; {}",
                    did_you_mean(name, known)
                )
            })
        };
        wiring.config.policy.names().filter_map(warning).collect()
    }

    /// A line for each added component that nobody has reviewed.
    pub async fn awaiting_review(&self) -> Vec<String> {
        let registry = self.installation.registry.lock().await;
        let (named, unnamed): (Vec<_>, Vec<_>) = (registry.components.iter())
            .filter(|component| component.awaits_review())
            .partition(|component| component.label().level == Level::Public);
        let line =
            |name| format!("`{name}` awaits review; see `triggerfish component inspect {name}`");
        // These lines reach logs, and the agent may have put what it had read in a name.
        let unnamed = unnamed.first().map(|_| {
            "a plugin that the agent wrote awaits review; see `triggerfish component list`"
                .to_owned()
        });
        let names = named.into_iter().map(Component::name).chain(registry.damaged.keys());
        names.map(line).chain(unnamed).collect()
    }

    /// What works, but probably not as the owner wants.
    pub async fn warnings(&self) -> Vec<String> {
        let (installation, wiring) = (&self.installation, self.installation.wiring());
        let mut warnings = unfit_tools(&wiring, None);
        warnings.extend(crowded_models(&wiring));
        warnings.extend(self.rules_that_name_nothing(&wiring));
        if wiring.config.providers.is_empty() {
            warnings.push("no model is configured; run `triggerfish init`".to_owned());
        }
        for Provider { configured, sink, .. } in wiring.providers.iter() {
            for service in configured.services.iter().filter(|service| !is_local(&service.base.url))
            {
                let url = service.url();
                if sink.accepts == Level::Restricted {
                    warnings.push(format!(
                        "{sink} may be sent RESTRICTED data; if {url} is not yours, lower its \
                         `classification`"
                    ));
                }
                if service.base.url.scheme() == "http" {
                    warnings.push(format!(
                        "{sink} is reached unencrypted, at {url}; use https:// unless that \
                         network is yours"
                    ));
                }
            }
        }
        for ChannelSetup { id, .. } in wiring
            .remote_channels()
            .map(|setup| &**setup)
            .filter(|setup| !setup.has_only_visitors() && !installation.users.has_owner(setup))
        {
            warnings.push(format!(
                "nobody is the owner on channel `{id}`; run `triggerfish channel pair {id}`, or \
                 put your id in its `owners`"
            ));
        }
        let unknown = wiring
            .config
            .notifications
            .users()
            .filter_map(|name| installation.users.id_of(name).err());
        warnings.extend(unknown.map(|error| format!("in [notifications.users], {error}")));
        warnings.extend(self.awaiting_review().await);
        warnings.extend(wiring.unconfigured.values().map(ToString::to_string));
        let registry = installation.registry.lock().await;
        for plugin in registry
            .components
            .iter()
            .filter(|component| component.package.manifest.kind == Kind::Plugin)
        {
            if let (Ok(_), Ok(configured)) =
                (plugin.level(), installation.parts(&registry).plugin(plugin))
            {
                warnings.extend(installation.shared_connections(plugin, &configured).await);
            }
        }
        if wiring.storage.as_ref().is_ok_and(|storage| storage.package.manifest.ephemeral) {
            warnings.push(
                "this storage forgets conversations and the audit log whenever the gateway stops"
                    .to_owned(),
            );
        }
        let home = installation.home().path();
        let is_open = |path: &Path, bits: u32| {
            path.metadata().is_ok_and(|found| found.permissions().mode() & bits != 0)
        };
        if is_open(home, 0o022) {
            warnings
                .push(format!("others can write to the home; run `chmod 700 {}`", home.display()));
        }
        if is_open(self.key_source().as_ref(), 0o004)
            && is_open(Path::new(self.key_source()).parent().unwrap_or(home), 0o001)
        {
            warnings.push(format!(
                "others can read the storage key; run `chmod 600 {}`",
                self.key_source()
            ));
        }
        warnings
    }
}
