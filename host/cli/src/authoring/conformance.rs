//! `triggerfish component test`: a component, with no home, against the suite for its kind.

use std::io::{Write, stdout};

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use triggerfish_channels::Outcome;
use triggerfish_conformance::{Check, Status, channel, plugin, policy, provider, storage};
use triggerfish_gate::Gate;
use triggerfish_policy::{Policy, visible};
use triggerfish_registry::Secrets;
use triggerfish_sandbox::{
    Capability, Configured, Grants, Kind, Package, Sandbox, SettingType, TomlFile, WrittenSetting,
};
use triggerfish_store::{MasterKey, Store};

use crate::args::authoring::TestOptions;
use crate::bundled;

pub async fn run(options: TestOptions, json: bool) -> Result<Outcome> {
    let package = Arc::new(super::find(&options.path)?.0);
    let (manifest, scratch) = (&package.manifest, tempfile::tempdir()?);
    let sandbox = super::sandbox(scratch.path())?;
    let mut checks = Vec::new();
    let mut report = |check: Check| {
        if !json {
            writeln!(stdout(), "{}", visible(&line(&check))).ok();
        }
        checks.push(check);
    };
    sandbox.validate(&package, &drop).await?;
    report(Check::new("it compiles, and fits its world", Ok(())));
    match manifest.kind {
        Kind::Storage => {
            let (configured, grants) = configure(&package, &options.settings).await?;
            let folder = tempfile::tempdir_in(scratch.path())?;
            let granted = (!manifest.grants.is_empty()).then(|| folder.path().to_owned());
            storage::run(
                &sandbox.storage(configured, grants, granted)?,
                manifest.ephemeral,
                options.seed,
                &mut report,
            )
            .await?;
        }
        Kind::Provider => {
            let ((configured, grants), gate) =
                (configure(&package, &options.settings).await?, gate(&sandbox).await?);
            provider::run(&provider::Subject { sandbox, configured, grants, gate }, &mut report)
                .await;
        }
        Kind::Plugin => {
            let ((configured, _), gate) =
                (configure(&package, &options.settings).await?, gate(&sandbox).await?);
            plugin::run(&plugin::Subject { sandbox, configured, gate }, &mut report).await;
        }
        Kind::Channel => {
            ensure!(
                options.platform.is_some() || manifest.grants.contains(&Capability::Terminal),
                "a channel is tested against a platform that acts out its people; give its \
                 address with --platform"
            );
            let ((configured, grants), gate) =
                (configure(&package, &options.settings).await?, gate(&sandbox).await?);
            channel::run(
                channel::Subject { sandbox, configured, grants, gate },
                options.platform,
                &mut report,
            )
            .await?;
        }
        Kind::Policy => {
            let (configured, _) = configure(&package, &options.settings).await?;
            policy::run(&*sandbox.check(configured), &mut report);
        }
        Kind::Runtime => bail!("a runtime is tested by testing a plugin in its language"),
    }

    let count = |status| checks.iter().filter(|check| check.status == status).count();
    let [passed, skipped, failed] = [Status::Passed, Status::Skipped, Status::Failed].map(count);
    let summary =
        format!("`{}`: {passed} passed, {skipped} skipped, {failed} failed", manifest.name);
    writeln!(
        stdout(),
        "{}",
        if json { visible(&serde_json::to_string_pretty(&checks)?) } else { summary }
    )?;
    Ok(if failed == 0 { Outcome::Clean } else { Outcome::Troubled })
}

fn line(Check { name, status, reason }: &Check) -> String {
    let status = match status {
        Status::Passed => "ok",
        Status::Skipped => "skipped",
        Status::Failed => "FAILED",
    };
    format!(
        "{status:9}{name}{}",
        reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
    )
}

async fn configure(
    package: &Arc<Package>,
    settings: &[(String, String)],
) -> Result<(Arc<Configured>, Grants)> {
    let (place, mut written) = (TomlFile::new("--set", "").whole(), Vec::new());
    for (key, text) in settings {
        let kind = package.manifest.settings.get(key.as_str()).map(|setting| setting.kind);
        ensure!(
            kind != Some(SettingType::Secret) || text.starts_with("env:"),
            "give `{key}` as env:NAME, since the suite has no home"
        );
        let value = match kind {
            Some(SettingType::Json) => {
                serde_json::from_str(text).with_context(|| format!("`{key}` must be JSON"))?
            }
            _ => Value::from(text.as_str()),
        };
        written.push(WrittenSetting { key: key.clone(), value, place: place.clone() });
    }
    let configured = Configured::new(package.clone(), &place, &written, &[], &[])?;
    let grants = Secrets::default().grants(&configured).await?;
    Ok((Arc::new(configured), grants))
}

/// A gate on storage that is thrown away.
async fn gate(sandbox: &Sandbox) -> Result<Gate> {
    let memory =
        bundled::components()?.packages.into_iter().find(|package| package.manifest.ephemeral);
    let (memory, grants) =
        configure(&Arc::new(memory.context("no bundled storage is ephemeral")?), &[]).await?;
    let backend = Arc::new(sandbox.storage(memory, grants, None)?);
    let store = Store::open(backend, None, &MasterKey::generate()?, None, None).await?;
    Ok(Gate::new(store, Policy::default()))
}
