//! A temporary home, and this same program run in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

/// Deleted when it is dropped.
pub struct TempHome(TempDir);

impl TempHome {
    pub fn new() -> Result<TempHome> {
        let temporary = TempHome(tempfile::Builder::new().prefix("triggerfish-").tempdir()?);
        std::fs::create_dir(temporary.home())?;
        Ok(temporary)
    }

    /// The home's parent folder.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    fn home(&self) -> PathBuf {
        self.path().join("home")
    }

    pub fn configure(&self, config: &str) -> Result<()> {
        Ok(std::fs::write(self.home().join("triggerfish.toml"), config)?)
    }

    /// It has a key of its own, and leaves the keychain alone.
    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments).env("TRIGGERFISH_HOME", self.home());
        command.env("TRIGGERFISH_KEYCHAIN", "off");
        command.env_remove("TRIGGERFISH_KEY").env_remove("TRIGGERFISH_KEY_FILE");
        Ok(command)
    }
}
