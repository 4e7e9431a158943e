//! `triggerfish component new`: a plugin that works as it is, with its SDK beside it.

use std::fs;
use std::io::{Write, stdout};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use include_dir::{Dir, include_dir};
use triggerfish_sandbox::Name;

use crate::args::Language;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guests/templates");
static RUST_SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guests/rust");
static WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../wit");

const TYPESCRIPT_TYPES: &str = include_str!("../../../guests/typescript/triggerfish.d.ts");
const PYTHON_TYPES: [(&str, &str); 2] = [
    ("__init__.py", include_str!("../../../guests/python/triggerfish/__init__.py")),
    ("plugin.py", include_str!("../../../guests/python/triggerfish/plugin.py")),
];

pub fn run(folder: &Path, language: Language) -> Result<()> {
    let name =
        std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let name = Name::try_from(name)
        .map_err(|problem| anyhow!("the folder names the plugin, and {problem}"))?;
    let is_new = folder.read_dir().map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_new, "{} is not empty, and was left alone; choose a new folder", folder.display());
    write_project(folder, &name, language)
        .with_context(|| format!("could not write to {}", folder.display()))?;

    let place = folder.display();
    let build = match language {
        Language::Rust => {
            format!("  (cd {place} && cargo build --release --target wasm32-wasip2)\n")
        }
        Language::Ts | Language::Python => String::new(),
    };
    Ok(writeln!(
        stdout(),
        "Made {place}. To try it, and then to use it:\n{build}  triggerfish component dev {place}\n  triggerfish component add {place}"
    )?)
}

fn write_project(folder: &Path, name: &Name, language: Language) -> Result<()> {
    let write = |path: &str, text: &str| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(path, text))
    };
    let extract = |files: &Dir<'_>, to: &str| {
        fs::create_dir_all(folder.join(to)).and_then(|()| files.extract(folder.join(to)))
    };
    let crate_name = name.as_str().replace('-', "_");
    let (entry, files): (_, &[_]) = match language {
        Language::Ts => {
            write("triggerfish.d.ts", TYPESCRIPT_TYPES)?;
            (
                "plugin.ts".to_owned(),
                &[("plugin.ts", "plugin.ts"), ("tsconfig.json.in", "tsconfig.json")],
            )
        }
        Language::Python => {
            PYTHON_TYPES
                .iter()
                .try_for_each(|(file, text)| write(&format!("triggerfish/{file}"), text))?;
            ("plugin.py".to_owned(), &[("plugin.py", "plugin.py")])
        }
        Language::Rust => {
            // The SDK looks for the WIT two folders up.
            extract(&RUST_SDK, "triggerfish/sdk/rust")
                .and_then(|()| extract(&WIT, "triggerfish/wit"))?;
            write(".gitignore", "/target\n")?;
            (
                format!("target/wasm32-wasip2/release/{crate_name}.wasm"),
                &[("plugin.rs", "src/lib.rs"), ("Cargo.toml.in", "Cargo.toml")],
            )
        }
    };
    for (template, path) in files.iter().chain(&[("component.toml.in", "component.toml")]) {
        let text = TEMPLATES
            .get_file(template)
            .and_then(|file| file.contents_utf8())
            .context("a template is missing")?;
        write(path, &text.replace("@NAME@", name.as_str()).replace("@ENTRY@", &entry))?;
    }
    Ok(())
}
