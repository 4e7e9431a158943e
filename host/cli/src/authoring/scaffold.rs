//! `triggerfish component new`: a component that works as it is, with its SDK beside it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use include_dir::{Dir, File, include_dir};
use triggerfish_policy::Name;

use crate::args::authoring::{Language, NewKind};
use crate::output::print;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guests/templates");
static RUST_SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guests/rust");
static WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../wit");

const TYPESCRIPT_TYPES: &str = include_str!("../../../../guests/typescript/triggerfish.d.ts");
const PYTHON_TYPES: [(&str, &str); 2] = [
    ("__init__.py", include_str!("../../../../guests/python/triggerfish/__init__.py")),
    ("plugin.py", include_str!("../../../../guests/python/triggerfish/plugin.py")),
];

pub fn run(folder: Option<PathBuf>, kind: NewKind, language: Option<Language>) -> Result<()> {
    let word = kind.to_possible_value().unwrap_or_default();
    let (word, is_plugin) = (word.get_name(), kind == NewKind::Plugin);
    let folder = &folder.unwrap_or_else(|| format!("my-{word}").into());
    let language = language.unwrap_or(if is_plugin { Language::Ts } else { Language::Rust });
    ensure!(
        is_plugin || language == Language::Rust,
        "only a plugin can be a script; leave out --lang to write a {word} in Rust"
    );
    let absolute = std::path::absolute(folder)?;
    let name =
        Name::try_from(absolute.file_name().unwrap_or_default().to_string_lossy().into_owned());
    let name = name.map_err(|problem| anyhow!("the folder names the {word}, and {problem}"))?;
    let path = folder.display();
    let is_new = folder.read_dir().map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_new, "{path} is not empty, and was left alone; choose a new folder");
    write_project(folder, &name, language, TEMPLATES.get_dir(word))
        .with_context(|| format!("could not write to {path}"))?;

    let mut steps = Vec::new();
    if language == Language::Rust {
        steps.push(format!("(cd {path} && cargo build --release --target wasm32-wasip2)"));
    }
    steps.push(match kind {
        NewKind::Plugin => format!("triggerfish component dev {path}"),
        NewKind::Channel => {
            format!("see the top of {path}/platform.py, for `triggerfish component test`")
        }
        _ => format!("triggerfish component test {path}"),
    });
    steps.push(format!("triggerfish component add {path}"));
    print(format!("Made {path}. To try it, and then to use it:\n  {}", steps.join("\n  ")))
}

/// `adapter` holds the templates of any other kind than a plugin, which replace a plugin's.
fn write_project(
    folder: &Path,
    name: &Name,
    language: Language,
    adapter: Option<&Dir<'static>>,
) -> Result<()> {
    let write = |path: &str, text: &str| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(path, text))
    };
    let extract = |files: &Dir<'_>, to: &str| {
        fs::create_dir_all(folder.join(to)).and_then(|()| files.extract(folder.join(to)))
    };
    let wasm = format!("target/wasm32-wasip2/release/{}.wasm", name.as_str().replace('-', "_"));
    let (entry, files): (&str, &[_]) = match language {
        Language::Ts => {
            write("triggerfish.d.ts", TYPESCRIPT_TYPES)?;
            ("plugin.ts", &[("plugin.ts", "plugin.ts"), ("tsconfig.json.in", "tsconfig.json")])
        }
        Language::Python => {
            for (file, text) in PYTHON_TYPES {
                write(&format!("triggerfish/{file}"), text)?;
            }
            ("plugin.py", &[("plugin.py", "plugin.py")])
        }
        Language::Rust => {
            // The SDK looks for the WIT two folders up.
            extract(&RUST_SDK, "triggerfish/sdk/rust")?;
            extract(&WIT, "triggerfish/wit")?;
            write(".gitignore", "/target\n")?;
            (&wasm, &[("plugin.rs", "src/lib.rs"), ("Cargo.toml.in", "Cargo.toml")])
        }
    };
    let render = |template: Option<&File<'_>>, path: &str| {
        let text = template.and_then(File::contents_utf8).context("a template is missing")?;
        let text = text.replace("@NAME@", name.as_str()).replace("@ENTRY@", entry);
        anyhow::Ok(write(path.trim_end_matches(".in"), &text)?)
    };
    for (template, path) in files.iter().chain(&[("component.toml.in", "component.toml")]) {
        render(TEMPLATES.get_file(template), path)?;
    }
    let Some(adapter) = adapter else { return Ok(()) };
    for file in files_in(adapter) {
        render(Some(file), &file.path().strip_prefix(adapter.path())?.to_string_lossy())?;
    }
    Ok(())
}

fn files_in<'a>(dir: &'a Dir<'static>) -> Vec<&'a File<'static>> {
    let below = dir.dirs().filter(|below| !below.path().ends_with("__pycache__"));
    dir.files().chain(below.flat_map(files_in)).collect()
}
