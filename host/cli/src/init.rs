//! `triggerfish init`: a first config, written once its model has answered.

use std::io::{IsTerminal, Write, stdin, stdout};

use anyhow::{Context, Result, anyhow, ensure};
use triggerfish_channels::Outcome;
use triggerfish_gateway::{Gateway, doctor};
use triggerfish_policy::did_you_mean;
use triggerfish_registry::{Config, Home, Installation, Opening};
use triggerfish_sandbox::{Kind, Manifest, Package, is_local};

use crate::args::{Command, InitOptions};
use crate::link::{self, Request};
use crate::questions::{ask, ask_secret};
use crate::{bundled, note};

struct Answers {
    /// The keys of the provider's section.
    settings: Vec<(&'static str, String)>,
    /// A key that was typed in, and the name to store it under.
    secret: Option<(String, String)>,
}

pub async fn run(home: Home, options: InitOptions) -> Result<Outcome> {
    let file = home.config_file();
    if home.read_config()?.is_some() {
        ensure!(
            options == InitOptions::default(),
            "{} exists, and was left alone; edit it, or delete it and run this again",
            file.display()
        );
        note(&format!("{} exists, and was left alone. Checking it:", file.display()));
        return link::run(&home, Request::new(Command::Doctor, false)?).await;
    }

    let (components, checks) = (bundled::components()?, !options.no_check);
    let answers = interview(&components.packages, options)?;
    let text = config_text(&answers.settings);
    let lock = home
        .try_lock()?
        .context("triggerfish is running in this home; stop it, and run this again")?;
    let installation =
        Installation::open(lock, Config::parse("your answers".as_ref(), text.clone())?, components)
            .await?;
    installation.check()?;
    let gateway = Gateway::open(installation.clone(), Opening::ToUse).await?;
    let (current, resolved) = (installation.current().await?, installation.resolved());
    if let Some((name, key)) = &answers.secret {
        current.set_secret(name, key).await?;
    }

    if checks {
        note("Asking the model for a word...");
        let provider = resolved.providers.get_default().context("no model is configured")?;
        let answer = doctor::probe(&gateway, provider).await;
        let model = answer.map_err(|error| {
            anyhow!("{error:#}. No config was written; try again, or add --no-check")
        })?;
        note(&format!("{model} answers."));
    }
    home.write_config(&text)?;
    for provider in resolved.provider_listings() {
        note(&format!("It may be shown data up to {}.", provider.classification));
    }
    for warning in doctor::warnings(current).await {
        note(&format!("warning: {warning}"));
    }
    let recovery_key = current.recovery_key().await?;
    installation.close_storage().await?;
    writeln!(
        stdout(),
        "Wrote {}.\nWhat is stored is sealed with the key in {}. Keep this copy of it somewhere safe, as no \
         backup can be restored without it:\n\n  Recovery key: {}\n\nNext: triggerfish chat",
        file.display(),
        installation.secrets.key_source(),
        *recovery_key
    )?;
    Ok(Outcome::Clean)
}

fn interview(components: &[Package], options: InitOptions) -> Result<Answers> {
    let manifest = choose_provider(components, options.provider)?;
    let is_scripted = options.model.is_some();
    let model = options.model.map_or_else(|| ask("The model's name", None, "--model"), Ok)?;
    let usual_url =
        manifest.settings.get("base_url").and_then(|setting| setting.default.as_ref()?.as_str());
    let base_url = match (options.base_url, usual_url) {
        (Some(url), _) => url,
        (None, Some(url)) if is_scripted => url.to_owned(),
        (None, _) => ask("The address of its API", usual_url, "--base-url")?,
    };

    let is_remote = url::Url::parse(&base_url).is_ok_and(|url| url.has_host() && !is_local(&url));
    let asks_for_key =
        options.api_key.is_none() && is_remote && (!is_scripted || stdin().is_terminal());
    let typed =
        asks_for_key.then(|| ask_secret("Its API key (not shown; empty for none)")).transpose()?;
    let secret =
        typed.filter(|key| !key.trim().is_empty()).map(|key| (manifest.name.to_string(), key));

    let mut settings =
        vec![("component", manifest.name.to_string()), ("model", model), ("base_url", base_url)];
    let reference =
        options.api_key.or_else(|| secret.as_ref().map(|(name, _)| format!("secret:{name}")));
    settings.extend(reference.map(|reference| ("api_key", reference)));
    Ok(Answers { settings, secret })
}

fn choose_provider(components: &[Package], given: Option<String>) -> Result<&Manifest> {
    let manifests = components.iter().map(|package| &package.manifest);
    let providers: Vec<_> = manifests
        .filter(|manifest| {
            manifest.kind == Kind::Provider && manifest.settings.contains_key("model")
        })
        .collect();
    let names = || providers.iter().map(|manifest| manifest.name.as_str());
    let choice = match given {
        Some(choice) => choice,
        None => {
            note("Where is your model?");
            providers.iter().for_each(|manifest| {
                note(&format!("  {:10}  {}", manifest.name, manifest.description))
            });
            ask("Provider", names().next(), "--provider")?
        }
    };
    let chosen = providers
        .iter()
        .copied()
        .find(|manifest| manifest.name.as_str().eq_ignore_ascii_case(&choice));
    chosen.with_context(|| {
        format!("`{choice}` is not a provider; {}", did_you_mean(&choice, names()))
    })
}

fn config_text(settings: &[(&str, String)]) -> String {
    let line =
        |(key, value): &(&str, String)| format!("{key} = {}\n", toml::Value::from(value.as_str()));
    let section: String = settings.iter().map(line).collect();
    format!(
        "default_provider = \"main\"\n\n# `triggerfish provider list` shows the most that this model may be shown; `classification` sets it.\n[providers.main]\n{section}"
    )
}
