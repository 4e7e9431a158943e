//! Asking the user for a value, before any gateway runs.

use std::io::{IsTerminal, Read, Write, stderr, stdin};

use anyhow::{Context, Result, bail};
use triggerfish_policy::did_you_mean;
use triggerfish_sandbox::Manifest;

/// Above the gateway's limit on a secret, so that the gateway reports that error.
const PIPED_BYTES: u64 = 64 << 10;

/// One line. If it is empty or input has ended, `default`.
pub fn ask(question: &str, default: Option<&str>, flag: &str) -> Result<String> {
    loop {
        let hint = default.map(|default| format!(" [{default}]")).unwrap_or_default();
        write!(stderr(), "{question}{hint}: ")?;
        let mut line = String::new();
        let has_ended = stdin().read_line(&mut line).context("could not read the answer")? == 0;
        if has_ended || !stdin().is_terminal() {
            writeln!(stderr())?;
        }
        match (line.trim(), default) {
            ("", None) if has_ended => bail!("there was no answer; give it with {flag}"),
            ("", None) => {}
            ("", Some(answer)) | (answer, _) => return Ok(answer.to_owned()),
        }
    }
}

/// The component that the user named, or an error that says it is not `what`.
pub fn choose<'a>(choices: &[&'a Manifest], name: &str, what: &str) -> Result<&'a Manifest> {
    let names = choices.iter().map(|manifest| manifest.name.as_str());
    let chosen = choices.iter().find(|manifest| manifest.name.as_str().eq_ignore_ascii_case(name));
    chosen
        .copied()
        .with_context(|| format!("`{name}` is not {what}; {}", did_you_mean(name, names)))
}

/// Typed without echo, or one line of standard input.
pub fn ask_secret_line(question: &str) -> Result<String> {
    if stdin().is_terminal() {
        return ask_secret(question);
    }
    Ok(stdin().lines().next().transpose().context("could not read the secret")?.unwrap_or_default())
}

/// Typed without echo, or all of standard input.
pub fn ask_secret(question: &str) -> Result<String> {
    let read = if stdin().is_terminal() {
        rpassword::prompt_password(format!("{question}: "))
    } else {
        std::io::read_to_string(stdin().take(PIPED_BYTES))
    };
    read.context("could not read the secret")
}
