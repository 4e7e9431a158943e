//! Plugins that proxy a server. Its tools are written into the plugin's manifest, so the model sees
//! only what was reviewed, and a change is a new version like any other.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::{Table, Value, toml};
use triggerfish_policy::{Name, UserId};
use triggerfish_sandbox::{AdapterError, Configured, FailureKind, FoundTool, Kind, Package, Tool};
use triggerfish_store::lock;

use super::Current;
use crate::{Component, Review};

const CONFIRMED_FOR: Duration = Duration::from_secs(60);
const NAME_BYTES: usize = 64;

/// When each version of a plugin, by its digest, was last found to match its server.
pub(super) type Confirmations = Mutex<HashMap<String, Instant>>;

impl Current<'_> {
    /// Makes the plugin `name` from `template`, or with no `url` refreshes it. If the server wants
    /// a token it has no tools, so that it can be connected, and the error comes with the review.
    pub async fn add_server(
        self,
        template: &str,
        name: &str,
        url: Option<&str>,
    ) -> Result<(Review, Option<anyhow::Error>)> {
        let name = Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?;
        let components = self.components().await;
        let base = components.find(template, Some(Kind::Plugin))?;
        if !base.bundled {
            base.level()?;
        }
        let earlier = components.get(name.as_str()).map(|earlier| &earlier.package.manifest);
        ensure!(
            earlier.is_none_or(|earlier| earlier.made_from.as_ref() == Some(base.name())),
            "the name `{name}` is taken; choose another"
        );
        let known = earlier.and_then(|earlier| Some(earlier.services.get(&name)?.url.as_str()));
        let address =
            url.or(known).with_context(|| format!("no server `{name}` has been added"))?;
        let toolless = Arc::new(instance_of(&base.package, &name, address)?);
        let instance = Component { package: toolless.clone(), ..base.clone() };
        let configured = self.resolver(&components).plugin(&instance)?;
        drop(components);

        let (package, problem) = match self.discovered(&configured).await {
            Ok(package) => (package, None),
            Err(error) if url.is_some() && wants_a_token(&error) => (toolless, Some(error)),
            Err(error) => return Err(error),
        };
        self.replace_server(&package).await?;
        Ok((self.review(name.as_str()).await?, problem))
    }

    /// Fails, and returns the plugin to review, if its server's tools are no longer those reviewed.
    pub async fn confirm_tools(self, configured: &Arc<Configured>) -> Result<()> {
        let (Package { manifest, digest, .. }, asked) = (&*configured.package, Instant::now());
        let Some(template) = &manifest.made_from else { return Ok(()) };
        if lock(&self.confirmations).get(digest).is_some_and(|at| at.elapsed() < CONFIRMED_FOR) {
            return Ok(());
        }
        let name = &manifest.name;
        // The cause is text from the server, for which the session has no label.
        let Ok(found) = self.discovered(configured).await else {
            bail!(
                "the server behind `{name}` did not list its tools; `triggerfish {template} \
                 refresh {name}` says why"
            );
        };
        if found.digest != *digest {
            self.replace_server(&found).await?;
            bail!(
                "the server behind `{name}` has changed its tools, so the call was not made and \
                 it is UNTRUSTED again; see `triggerfish component inspect {name}`"
            );
        }
        lock(&self.confirmations).insert(digest.clone(), asked);
        Ok(())
    }

    /// The earlier version stops at once, since it no longer matches the server.
    async fn replace_server(self, package: &Package) -> Result<()> {
        self.admit(package, None, None).await?;
        let mut components = self.on_this_node().components().await;
        let revokes = components.superseded.remove(&package.manifest.name).is_some();
        self.resolve_again(&components, revokes);
        Ok(())
    }

    /// The same plugin, with the tools that its server has now.
    async fn discovered(self, configured: &Arc<Configured>) -> Result<Arc<Package>> {
        let package = &configured.package;
        let (services, owner) = (configured.services.iter().collect(), UserId::owner());
        let grants = self.service_grants(&package.manifest.name, false, services, &owner).await?;
        let mut found = self.sandbox.discover(configured, grants).await?;
        found.sort_by(|one, other| one.name.cmp(&other.name));

        let mut tools = Table::new();
        for tool in found {
            let plain = format!("{}_{}", package.manifest.name, tool.name)
                .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let name = format!("{plain:.NAME_BYTES$}");
            let numbered = format!("{plain:.0$}_{1}", NAME_BYTES - 8, tools.len());
            tools.insert(if tools.contains_key(&name) { numbered } else { name }, entry(tool));
        }
        let mut manifest: Table = package.manifest_text().parse()?;
        manifest.insert("tools".to_owned(), tools.into());
        Ok(Arc::new(package.with_manifest(manifest.to_string())?))
    }
}

fn wants_a_token(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(AdapterError::Failed(failure)) if failure.kind == FailureKind::Unauthorized)
}

fn instance_of(template: &Package, name: &Name, url: &str) -> Result<Package> {
    let mut manifest: Table = template.manifest_text().parse()?;
    let (made_from, name) = (template.manifest.name.as_str(), name.as_str());
    let is_template = manifest.remove("template").is_some() && template.manifest.template;
    ensure!(is_template, "`{made_from}` is not a template");
    let service = toml! { url = url methods = ["POST", "DELETE"] };
    let services = Table::from_iter([(name.to_owned(), service.into())]);
    let description = format!("The tools of the server at {url}");
    manifest.extend(
        toml! { name = name made_from = made_from description = description services = services },
    );
    let settings = manifest.entry("settings").or_insert(Table::new().into());
    let settings = settings.as_table_mut().context("its `settings` are not a table")?;
    settings.extend(toml! { [service] type = "string" default = name });
    Ok(template.with_manifest(manifest.to_string())?)
}

/// A schema that the host cannot check against is left to the server.
fn entry(FoundTool { name, description, parameters, effect, .. }: FoundTool) -> Value {
    let mut entry =
        toml! { alias = name description = description effect = effect parameters = parameters };
    let is_sound = |tool: Tool| {
        tool.parameters.get("type").is_some_and(|kind| kind == "object")
            && tool.check_schema().is_ok()
    };
    if !entry.clone().try_into().is_ok_and(is_sound) {
        entry.remove("parameters");
    }
    entry.into()
}
