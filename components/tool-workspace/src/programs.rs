//! Runs the model's program, as the second file of a script plugin whose first is a launcher.

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::SourceFile;
use triggerfish_sdk::plugin::PluginResult;
use triggerfish_sdk::plugin::code::{self, Outcome};

use crate::{FILE_BYTES, files};

/// The host keeps the last 8 KiB and trims them, so output this long has likely lost its start.
const FULL_LOG_BYTES: usize = 8000;

#[derive(Deserialize)]
pub struct Program {
    language: Language,
    code: String,
    #[serde(default)]
    reads: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Language {
    Python,
    TypeScript,
}

pub fn run(Program { language, code, reads }: Program) -> PluginResult<Value> {
    // A script cannot read above the session's level, so raise the session first.
    for name in &reads {
        files::recall(name)?;
    }
    let (extension, launcher) = match language {
        Language::Python => ("py", include_str!("../launchers/launcher.py")),
        Language::TypeScript => ("ts", include_str!("../launchers/launcher.ts")),
    };
    let sources = [("launcher", launcher), ("program", &code)].map(|(stem, source)| SourceFile {
        path: format!("{stem}.{extension}"),
        content: source.into(),
    });
    let arguments = json!({ "file_bytes": FILE_BYTES }).to_string();
    let Outcome { log, error, .. } = code::run(&sources, &arguments)?;

    let output = match log.len() {
        ..FULL_LOG_BYTES => log,
        _ => format!("[Only the last 8 KiB is kept. Write more than that to a file.]\n{log}"),
    };
    match error {
        None => Ok(json!({ "output": output })),
        Some(error) if output.is_empty() => Err(format!("{error:.4000}").into()),
        Some(error) => Err(format!("{error:.4000}\nBefore that it printed:\n{output}").into()),
    }
}
