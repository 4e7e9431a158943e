//! A crate's source, without its tests.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub struct Crate {
    manifest: toml::Table,
    pub files: Vec<File>,
}

pub struct File {
    pub path: String,
    /// The top-level module that it is part of. Empty for the crate's root.
    pub module: String,
    /// As it is written, up to its inline tests.
    pub text: String,
    /// Its tokens with a space between each, and no comment or literal.
    pub code: String,
}

fn host() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../host")
}

pub fn crate_names() -> Vec<String> {
    let mut names = Vec::from_iter(
        fs::read_dir(host())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap()),
    );
    names.sort();
    names
}

impl Crate {
    pub fn read(name: &str) -> Crate {
        let manifest = fs::read_to_string(host().join(name).join("Cargo.toml")).unwrap();
        let source = host().join(name).join("src");
        let (mut waiting, mut files) = (vec![source.clone()], Vec::new());
        while let Some(path) = waiting.pop() {
            if path.file_stem().unwrap() == "fuzz" {
                continue;
            } else if path.is_dir() {
                waiting.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                files.push(File::read(name, &path, path.strip_prefix(&source).unwrap()));
            }
        }
        Crate { manifest: manifest.parse().unwrap(), files }
    }

    pub fn depends_on(&self, other: &str) -> bool {
        self.manifest["dependencies"].get(other).is_some()
    }
}

impl File {
    fn read(name: &str, path: &Path, within: &Path) -> File {
        let text = fs::read_to_string(path).unwrap();
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
        let module = within.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        File {
            path: format!("host/{name}/src/{}", within.display()),
            module: if matches!(module, "lib" | "main") {
                String::new()
            } else {
                module.to_owned()
            },
            code: spaced(text.parse().unwrap()).replace(": :", "::"),
            text,
        }
    }
}

fn spaced(tokens: TokenStream) -> String {
    let word = |token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis => {
            format!("( {} )", spaced(group.stream()))
        }
        TokenTree::Group(group) => format!("{{ {} }}", spaced(group.stream())),
        TokenTree::Literal(_) => "_".to_owned(),
        word => word.to_string(),
    };
    Vec::from_iter(tokens.into_iter().map(word)).join(" ")
}
