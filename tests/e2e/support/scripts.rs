//! The script runtimes, and the probe in each language.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use triggerfish_guest_build::{Guests, workspace};

use super::{Finished, Home, guest};

pub fn guests() -> Guests {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("guests");
    Guests { target_dir, profile: env!("GUEST_PROFILE") }
}

/// Builds the runtimes, puts them where the binary looks, and has it compile each once.
pub fn runtimes() {
    static READY: OnceLock<Result<(), String>> = OnceLock::new();
    let ready = READY.get_or_init(|| {
        let binary = Path::new(env!("CARGO_BIN_EXE_triggerfish"));
        let folder = binary.ancestors().nth(2).unwrap().join("lib/triggerfish");
        guests().install_runtimes(&folder, |_| {}).map_err(|error| error.to_string())?;
        let home = Home::with("");
        for language in [Language::TypeScript, Language::Python] {
            let add = home
                .command(&["component", "add", &home.probe_package(language, "probe", "")])
                .output()
                .unwrap();
            assert!(add.status.success(), "{}", String::from_utf8_lossy(&add.stderr));
        }
        Ok(())
    });
    ready.as_ref().unwrap_or_else(|error| panic!("{error}"));
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    TypeScript,
    Python,
}

impl Home {
    fn probe_package(&self, language: Language, name: &str, manifest: &str) -> String {
        let (entry, folder) = match language {
            Language::Rust => return self.package(name, guest("probe"), manifest),
            Language::TypeScript => ("plugin.ts", "probe-typescript"),
            Language::Python => ("plugin.py", "probe-python"),
        };
        let source = fs::read(workspace().join("tests/guests").join(folder).join(entry)).unwrap();
        self.folder_of(name, &[(entry, source)], manifest)
    }

    #[track_caller]
    pub fn install_probe(&self, language: Language, name: &str, level: &str, manifest: &str) {
        if language != Language::Rust {
            runtimes();
        }
        self.run(&["component", "add", &self.probe_package(language, name, manifest)]).ok();
        self.run(&["component", "classify", name, level]).ok();
    }

    /// Adds the plugin `script`, whose entry is the first file.
    pub fn add_script(&self, files: &[(&str, &str)]) -> Finished {
        runtimes();
        self.run(&["component", "add", &self.folder_of("script", files, "")])
    }

    /// Adds, classifies and runs it.
    #[track_caller]
    pub fn run_script(&self, files: &[(&str, &str)]) -> Finished {
        self.add_script(files).ok();
        self.run(&["component", "classify", "script", "PUBLIC"]).ok();
        self.run(&["tool", "run", "script"])
    }
}
