//! `triggerfish storage import`.

use std::io::{Write, stdout};
use std::path::Path;

use anyhow::{Context, Result};
use tokio::sync::watch;
use triggerfish_gate::Pass;
use triggerfish_gateway::{Config, Home, Installation};

use crate::questions::ask_secret;
use crate::{bundled, note, progress};

pub async fn run(home: &Home, file: &Path, overwrite: bool, json: bool) -> Result<()> {
    let lock = home
        .try_lock()?
        .context("triggerfish is running in this home; stop it, and run this again")?;
    let installation =
        Installation::open(lock, Config::read(home, None)?, bundled::components()?).await?;
    let (sender, passes) = watch::channel(Pass::default());
    let report = |pass| _ = sender.send_replace(pass);
    let importing =
        installation.import(file, overwrite, || ask_secret("The recovery key"), &report);
    let (gateway, restored) =
        progress::shown(passes, |text| async move { note(&text) }, importing).await?;
    gateway.close().await?;

    let text = if json {
        serde_json::to_string_pretty(&restored)?
    } else {
        format!(
            "All {} records are restored and verified. The key is in {}.",
            restored.records,
            gateway.key_source()
        )
    };
    Ok(writeln!(stdout(), "{text}")?)
}
