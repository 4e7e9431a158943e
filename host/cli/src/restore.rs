//! `triggerfish restore` and `storage import`, which need the home to themselves.

use std::path::Path;

use anyhow::Result;
use triggerfish_registry::{Config, Home, Installation, Restore};

use crate::output::{Output, note};
use crate::progress::{copy_channel, show_copy};
use crate::prompts::ask_secret;
use crate::{bundled, runner};

pub async fn storage(home: &Home, file: &Path, overwrite: bool) -> Result<Output> {
    let lock = runner::lock_exclusively(home)?;
    let config = Config::read(home, None)?;
    let installation = Installation::open(lock, config, bundled::components()?).await?;
    let (report, passes) = copy_channel();
    let work = installation.import(file, overwrite, || ask_secret("The recovery key"), &report);
    let restored = show_copy(|text| async { note(text) }, passes, work).await?;
    let (records, key) = (restored.records, installation.secrets.key_source());
    let text = format!("All {records} records are restored and verified. The key is in {key}.");
    Ok(Output::new(&restored, text))
}

pub async fn installation(home: &Home, file: &Path, overwrite: bool) -> Result<Output> {
    let lock = runner::lock_exclusively(home)?;
    let (report, passes) = copy_channel();
    let restore =
        Restore { lock, bundled: bundled::components, file, overwrite, progress: &report };
    let work = restore.run(|| ask_secret("The recovery key"));
    let restored = show_copy(|text| async { note(text) }, passes, work).await?;
    let mut text = match restored.records {
        Some(records) => format!("Restored the installation, with all {records} records verified."),
        None => "Restored the installation. Its storage was left as it is; `triggerfish storage \
                 import FILE --overwrite` would take that back to the backup too."
            .to_owned(),
    };
    if let Some(old) = &restored.set_aside {
        text += &format!("\nWhat this home held is in {}.", old.display());
    }
    text += "\nStop the gateway that it came from. Next: triggerfish doctor";
    Ok(Output::new(&restored, text))
}
