//! `triggerfish restore` and `storage import`, which need the home to themselves.

use std::io::{Write, stdout};
use std::path::Path;

use anyhow::{Context, Result};
use tokio::sync::watch;
use triggerfish_registry::{Config, Home, HomeLock, Installation, Restore, Restored};
use triggerfish_store::Pass;

use crate::questions::ask_secret;
use crate::{bundled, note, progress};

pub async fn run(home: &Home, file: &Path, overwrite: bool, json: bool) -> Result<()> {
    let lock = lock(home)?;
    let installation =
        Installation::open(lock, Config::read(home, None)?, bundled::components()?).await?;
    let (sender, passes) = watch::channel(Pass::default());
    let report = |pass| _ = sender.send_replace(pass);
    let importing =
        installation.import(file, overwrite, || ask_secret("The recovery key"), &report);
    let restored = progress::shown(passes, |text| async move { note(&text) }, importing).await?;

    let text = if json {
        serde_json::to_string_pretty(&restored)?
    } else {
        format!(
            "All {} records are restored and verified. The key is in {}.",
            restored.records,
            installation.secrets.key_source()
        )
    };
    Ok(writeln!(stdout(), "{text}")?)
}

pub async fn restore(home: &Home, file: &Path, overwrite: bool, json: bool) -> Result<()> {
    let (sender, passes) = watch::channel(Pass::default());
    let progress = &|pass| _ = sender.send_replace(pass);
    let restore =
        Restore { lock: lock(home)?, bundled: bundled::components, file, overwrite, progress };
    let restoring = restore.run(|| ask_secret("The recovery key"));
    let restored = progress::shown(passes, |text| async move { note(&text) }, restoring).await?;
    if json {
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&restored)?)?);
    }
    let Restored { records, set_aside } = restored;
    let mut text = match records {
        Some(records) => format!("Restored the installation, with all {records} records verified."),
        None => "Restored the installation. Its storage was left as it is; `triggerfish storage \
                 import FILE --overwrite` would take that back to the backup too."
            .to_owned(),
    };
    text.extend(set_aside.map(|old| format!("\nWhat this home held is in {}.", old.display())));
    Ok(writeln!(stdout(), "{text}\nStop the gateway that it came from. Next: triggerfish doctor")?)
}

fn lock(home: &Home) -> Result<HomeLock> {
    home.try_lock()?.context("triggerfish is running in this home; stop it, and run this again")
}
