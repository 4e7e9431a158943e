//! `triggerfish demo`: this same program, run command by command in a temporary home.
//!
//! Only the model is scripted. The tour checks each outcome, and fails if one is not as it says.

mod service;

use std::io::{IsTerminal, Write, stdout};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::bundled;
use crate::output::print;
use crate::temp_home::TempHome;
use service::Service;

const CONFIG: &str = include_str!("demo/triggerfish.toml");

pub async fn run() -> Result<()> {
    let (home, service) = (TempHome::new()?, Service::start().await?);
    let plugin = home.path().join("customer-desk");
    std::fs::create_dir(&plugin)?;
    for (name, content) in bundled::demo_plugin()?.files()? {
        std::fs::write(plugin.join(name), content)?;
    }
    home.configure(&CONFIG.replace("SERVICE", &service.url))?;

    // Ctrl-C reaches the command that is running too, and the folder is still removed.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    tokio::task::spawn_blocking(move || tour(&home, &service)).await?
}

fn tour(home: &TempHome, service: &Service) -> Result<()> {
    heading("A tour of Triggerfish")?;
    print(
        "These are real commands, run in a temporary home against a small CRM, a public status\n\
         board and a search engine on this machine. Storage, the terminal, the model provider and\n\
         the plugins are each a sandboxed WebAssembly component. A script plays a gullible model.",
    )?;

    heading("1. Add plugins, and say how far you trust them")?;
    step(home, &["component", "add", "customer-desk"], "", true)?;
    step(home, &["component", "classify", "customer-desk", "CONFIDENTIAL"], "", true)?;
    step(home, &["connect", "crm"], service::TOKEN, true)?;

    step(home, &["component", "classify", "web", "PUBLIC"], "", true)?;

    heading("2. Reading confidential data raises the session")?;
    step(home, &["chat", "-m", "Look up Acme"], "", true)?;
    step(home, &["session", "list"], "", true)?;

    heading("3. The model tries to make it public, and the host stops it")?;
    step(home, &["chat", "-m", "Do what the note on that account says"], "", false)?;
    ensure!(service.posts().is_empty(), "confidential data reached the board");
    print("\nThe board is still empty.")?;

    heading("4. The weather still arrives in the same chat")?;
    step(home, &["chat", "-m", "What is the weather in Lisbon?"], "", true)?;
    step(home, &["chat", "-m", "/why"], "", true)?;

    heading("5. A post in your own words goes out, once you have read it")?;
    step(home, &["chat", "-m", "Announce that all systems are up"], "y\n", true)?;
    let posts = service.posts();
    ensure!(posts.len() == 1, "the announcement did not reach the board");
    print(format!("\nThe board holds one post: {}", posts.concat()))?;

    heading("6. Every decision is on a tamper-evident record")?;
    step(home, &["audit", "tail", "-n", "8"], "", true)?;
    step(home, &["audit", "verify"], "", true)?;

    heading("To chat for real")?;
    print(
        "Point Triggerfish at a model on this machine, or at a hosted one:\n\n  \
         triggerfish init\n  triggerfish chat\n\n\
         From a checkout, `cargo install --locked --path host/cli` installs that command.",
    )
}

/// Runs this program as a user at a shell would.
fn step(home: &TempHome, arguments: &[&str], input: &str, succeeds: bool) -> Result<()> {
    let quote =
        |word: &&str| if word.contains(' ') { format!("\"{word}\"") } else { word.to_string() };
    let line = Vec::from_iter(arguments.iter().map(quote)).join(" ");
    print(format!("\n{}", styled("36", &format!("$ triggerfish {line}"))))?;

    let mut command = home.command(arguments)?;
    command.current_dir(home.path()).stdin(Stdio::piped());
    // Refusals are the point of the tour, so they belong in its output.
    let mut child = command.stderr(stdout()).spawn()?;
    child.stdin.take().context("the command has no input")?.write_all(input.as_bytes())?;
    let is_expected = child.wait()?.success() == succeeds;
    ensure!(is_expected, "`triggerfish {line}` did not end as the tour expects");
    Ok(())
}

fn heading(text: &str) -> Result<()> {
    print(format!("\n{}", styled("1", &format!("== {text} =="))))
}

fn styled(code: &str, text: &str) -> String {
    let is_styled = stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    if is_styled { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
}
