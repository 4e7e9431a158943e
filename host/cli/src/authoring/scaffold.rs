//! `triggerfish component new`: a component that works as it is, with its SDK beside it.

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use include_dir::{Dir, File, include_dir};
use triggerfish_policy::Name;

use crate::args::authoring::{Language, NewKind};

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
    let name =
        std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let name = Name::try_from(name)
        .map_err(|problem| anyhow!("the folder names the {word}, and {problem}"))?;
    let is_new = folder.read_dir().map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_new, "{} is not empty, and was left alone; choose a new folder", folder.display());
    write_project(folder, &name, language, TEMPLATES.get_dir(word))
        .with_context(|| format!("could not write to {}", folder.display()))?;

    let place = folder.display();
    let build = match language {
        Language::Rust => {
            format!("  (cd {place} && cargo build --release --target wasm32-wasip2)\n")
        }
        Language::Ts | Language::Python => String::new(),
    };
    let try_it = match kind {
        NewKind::Plugin => format!("triggerfish component dev {place}"),
        NewKind::Channel => {
            format!("see the top of {place}/platform.py, for `triggerfish component test`")
        }
        NewKind::Storage | NewKind::Provider | NewKind::Policy => {
            format!("triggerfish component test {place}")
        }
    };
    Ok(writeln!(
        stdout(),
        "Made {place}. To try it, and then to use it:\n{build}  {try_it}\n  triggerfish component add {place}"
    )?)
}

/// `adapter` holds the files of a kind that is no plugin, which replace a plugin's.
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
    let plugin = files
        .iter()
        .chain(&[("component.toml.in", "component.toml")])
        .map(|(template, path)| (TEMPLATES.get_file(template), Some(*path)));
    let own = adapter.into_iter().flat_map(|dir| {
        files_in(dir).into_iter().map(|file| {
            (Some(file), file.path().strip_prefix(dir.path()).ok().and_then(Path::to_str))
        })
    });
    for (template, path) in plugin.chain(own) {
        let (text, path) =
            template.and_then(File::contents_utf8).zip(path).context("a template is missing")?;
        write(
            path.trim_end_matches(".in"),
            &text.replace("@NAME@", name.as_str()).replace("@ENTRY@", &entry),
        )?;
    }
    Ok(())
}

fn files_in<'a>(dir: &'a Dir<'static>) -> Vec<&'a File<'static>> {
    dir.files()
        .chain(dir.dirs().filter(|below| !below.path().ends_with("__pycache__")).flat_map(files_in))
        .collect()
}
