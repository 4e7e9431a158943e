//! The resident memory of a running gateway, before and after its script plugins are used.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{Places, Plugin};

pub fn report(places: &Places, scripts: &[Plugin]) -> Result<()> {
    let triggerfish = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_triggerfish"));
        command
            .args(arguments)
            .env_clear()
            .env("TRIGGERFISH_HOME", places.scratch.path().join("home"));
        command
            .env("TRIGGERFISH_KEYCHAIN", "off")
            .env("TRIGGERFISH_CACHE", &places.cache)
            .env("TRIGGERFISH_RUNTIMES", &places.runtimes);
        command
    };
    let run = |arguments: &[&str]| {
        let output = triggerfish(arguments).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    let megabytes_after = |called: &[Plugin]| {
        let mut serve = triggerfish(&["serve"]).stderr(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(serve.stderr.take().context("it has no log")?).lines();
        let measured = (log
            .find(|line| line.as_ref().is_ok_and(|line| line.starts_with("Serving")))
            .context("it did not start"))
        .and_then(|_| called.iter().try_for_each(|plugin| run(&["tool", "run", plugin.name])))
        .and_then(|()| resident_megabytes(serve.id()));
        serve.kill().and_then(|()| serve.wait())?;
        measured
    };

    run(&["session", "list"])?;
    let empty = megabytes_after(&[])?;
    for plugin in scripts {
        run(&["component", "add", plugin.folder.to_str().context("the path is not UTF-8")?])?;
        run(&["component", "classify", plugin.name, "PUBLIC"])?;
        run(&["tool", "run", plugin.name])?;
    }
    println!(
        "\n| `triggerfish serve` | Resident | Ratio |\n|---|---|---|\n| No plugins | {empty:.1} MB | 1.00 |"
    );
    for (what, called) in [
        ("Both script plugins classified, neither used", 0),
        ("After a TypeScript call", 1),
        ("After a Python call too", 2),
    ] {
        let resident = megabytes_after(scripts.split_at(called).0)?;
        println!("| {what} | {resident:.1} MB | {:.2} |", resident / empty);
    }
    Ok(())
}

fn resident_megabytes(process: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let line =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("there is no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}
