//! `triggerfish component dev`: a plugin in a throwaway home, added afresh whenever it changes.

use std::io::stdin;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinHandle, block_in_place, spawn_blocking};
use triggerfish_registry::Home;
use triggerfish_sandbox::{Kind, Package};

use crate::args::authoring::DevOptions;
use crate::note;
use crate::scratch::Scratch;

const LOOK_EVERY: Duration = Duration::from_millis(300);
const SESSION: &str = "dev";

struct Bench {
    scratch: Scratch,
    options: DevOptions,
    /// The digest that was last tried, or why there was none.
    seen: Option<Result<String, String>>,
    /// The plugin's name, while the latest version is the one in the home.
    loaded: Option<String>,
    last_call: Option<(String, String)>,
}

pub async fn run(options: DevOptions) -> Result<()> {
    ensure!(
        options.path.exists(),
        "there is no {}; `triggerfish component new` makes a plugin",
        options.path.display()
    );
    let (mut interrupts, mut terminations) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut bench =
        Bench { scratch: Scratch::new()?, options, seen: None, loaded: None, last_call: None };
    note(
        "Type `TOOL [JSON]` to call a tool; it is called again after each change. `/connect SERVICE` \
          signs in, `/new` starts a clean session, and Ctrl-C leaves.",
    );

    // Input is read only between commands, which may want it themselves.
    let mut reading = Some(read_line());
    loop {
        block_in_place(|| bench.reload_if_changed())?;
        tokio::select! {
            Some(line) = futures::future::OptionFuture::from(reading.as_mut()) => {
                let line = line?;
                block_in_place(|| bench.obey(line.as_deref().unwrap_or_default().trim()))?;
                reading = line.map(|_| read_line());
            }
            () = tokio::time::sleep(LOOK_EVERY) => {}
            _ = interrupts.recv() => return Ok(()),
            _ = terminations.recv() => return Ok(()),
        }
    }
}

fn read_line() -> JoinHandle<Option<String>> {
    spawn_blocking(|| stdin().lines().next()?.ok())
}

impl Bench {
    fn reload_if_changed(&mut self) -> Result<()> {
        let package = Package::read(&self.options.path).map_err(|error| error.to_string());
        let now = package.as_ref().map(|package| package.digest.clone()).map_err(String::clone);
        if self.seen.replace(now.clone()) == Some(now) {
            return Ok(());
        }
        match package {
            Ok(package) => self.load(&package),
            Err(error) => {
                note(&format!("error: {error}"));
                Ok(())
            }
        }
    }

    fn load(&mut self, Package { manifest, .. }: &Package) -> Result<()> {
        let name = manifest.name.as_str();
        ensure!(
            manifest.kind == Kind::Plugin,
            "`component dev` runs plugins, and `{name}` is a {}",
            manifest.kind
        );
        self.scratch.configure("")?;
        if let Some(renamed) = self.loaded.take().filter(|earlier| earlier != name) {
            self.command(&["component", "remove", &renamed])?.stdout(Stdio::null()).status()?;
        }
        let settings: toml::Table = self
            .options
            .settings
            .iter()
            .map(|(key, value)| (key.clone(), value.as_str().into()))
            .collect();
        self.scratch.configure(&format!("[plugins.{name}]\n{settings}"))?;

        let path = self.options.path.to_str().context("the path is not UTF-8")?;
        for arguments in [
            &["component", "add", path][..],
            &["component", "classify", name, self.options.level.name()],
        ] {
            if !self
                .command(arguments)?
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .status()?
                .success()
            {
                return Ok(());
            }
        }
        self.loaded = Some(name.to_owned());
        let tools: Vec<_> = manifest.tools.keys().map(ToString::to_string).collect();
        note(&format!("Loaded `{name}`. Its tools: {}", tools.join(", ")));
        // In the old session the repeated call might need an approval that nobody is there to give.
        self.command(&["session", "reset", SESSION])?.output()?;
        self.call(Stdio::null())
    }

    fn obey(&mut self, line: &str) -> Result<()> {
        let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let arguments = match first {
            "" => return Ok(()),
            "/new" => vec!["session", "reset", SESSION],
            "/connect" => ["connect"].into_iter().chain(rest.split_whitespace()).collect(),
            tool => {
                self.last_call = Some((tool.to_owned(), rest.to_owned()));
                return self.call(Stdio::inherit());
            }
        };
        Ok(self.command(&arguments)?.status().map(drop)?)
    }

    fn call(&self, input: Stdio) -> Result<()> {
        match (&self.last_call, &self.loaded) {
            (Some((tool, json)), Some(_)) => {
                _ = self
                    .command(&["tool", "run", "--session", SESSION, "--", tool, json])?
                    .stdin(input)
                    .status()?
            }
            (Some(_), None) => note("It will be called once it loads."),
            (None, _) => {}
        }
        Ok(())
    }

    /// The real home's cache is shared, so that a runtime is not compiled for each throwaway one.
    fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.scratch.command(arguments)?;
        command.env("TRIGGERFISH_CACHE", Home::from_environment()?.cache());
        Ok(command)
    }
}
