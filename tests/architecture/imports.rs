//! Which of a crate's top-level modules import which.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use syn::{Item, UseTree};

use crate::source::{Crate, File};

pub type Imports = BTreeMap<String, BTreeSet<String>>;

/// Stands for the crate's root, which imports every module.
const ROOT: &str = "the root";

/// A name that the root passes on counts as an import of the module that it comes from.
pub fn between_modules(source: &Crate) -> Imports {
    let modules = BTreeSet::from_iter(source.files.iter().map(|file| file.module.clone()));
    let root = source.files.iter().find(|file| file.module.is_empty()).unwrap();
    let passed_on = BTreeMap::from_iter(
        uses(root).into_iter().map(|path| (path[path.len() - 1].clone(), path[0].clone())),
    );
    let origin = |name: &str| match passed_on.get(name) {
        _ if modules.contains(name) => Some(name.to_owned()),
        Some(from) => modules.get(from).cloned(),
        None => Some(ROOT.to_owned()),
    };

    let (inline, mut imports) = (Regex::new(r"\bcrate :: (\w+)").unwrap(), Imports::new());
    for file in source.files.iter().filter(|file| !file.module.is_empty()) {
        let is_top = file.path.ends_with(&format!("src/{}.rs", file.module));
        let is_from_root =
            |path: &Vec<String>| path[0] == "crate" || (is_top && path[0] == "super");
        let declared = uses(file).into_iter().filter(is_from_root).map(|path| path[1].clone());
        let named = inline.captures_iter(&file.code).map(|found| found[1].to_owned());
        let used = declared.chain(named).filter_map(|name| origin(&name));
        imports
            .entry(file.module.clone())
            .or_default()
            .extend(used.filter(|other| *other != file.module));
    }
    imports
}

/// One circle, if there is any.
pub fn circle(imports: &Imports) -> Option<Vec<&str>> {
    imports.keys().find_map(|start| {
        let (mut paths, mut seen) = (vec![vec![start.as_str()]], BTreeSet::new());
        while !paths.is_empty() {
            let path = paths.remove(0);
            for next in imports.get(path[path.len() - 1]).into_iter().flatten() {
                let longer = [path.as_slice(), &[next]].concat();
                if next == start || next == ROOT {
                    return Some(longer);
                }
                paths.extend(seen.insert(next).then_some(longer));
            }
        }
        None
    })
}

fn uses(file: &File) -> Vec<Vec<String>> {
    let items = syn::parse_file(&file.text).unwrap().items;
    items
        .iter()
        .flat_map(|item| {
            if let Item::Use(declaration) = item { paths(&declaration.tree) } else { Vec::new() }
        })
        .collect()
}

fn paths(tree: &UseTree) -> Vec<Vec<String>> {
    match tree {
        UseTree::Path(path) => Vec::from_iter(
            paths(&path.tree).into_iter().map(|rest| [vec![path.ident.to_string()], rest].concat()),
        ),
        UseTree::Name(name) => vec![vec![name.ident.to_string()]],
        UseTree::Rename(rename) => vec![vec![rename.ident.to_string()]],
        UseTree::Glob(_) => vec![vec!["*".to_owned()]],
        UseTree::Group(group) => group.items.iter().flat_map(paths).collect(),
    }
}

#[test]
fn a_circle_is_found_and_a_diamond_is_not_one() {
    let graph = |edges: &[(&str, &str)]| {
        let mut imports = Imports::new();
        edges.iter().for_each(|(from, to)| {
            _ = imports.entry(from.to_string()).or_default().insert(to.to_string())
        });
        imports
    };
    assert_eq!(circle(&graph(&[("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")])), None);
    assert_eq!(circle(&graph(&[("a", "b"), ("b", "c"), ("c", "b")])), Some(vec!["b", "c", "b"]));
}
