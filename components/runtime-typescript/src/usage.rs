//! Which of a plugin's files it uses.

use std::collections::{BTreeMap, BTreeSet};

use triggerfish_sdk::SourceFile;

use crate::program::resolve;
use crate::strip::strip;

/// What its entry reaches, types included, and what an editor needs to check that.
pub fn used_files(entry: &str, files: &[SourceFile]) -> Result<Vec<String>, String> {
    let sources: BTreeMap<&str, &[u8]> =
        files.iter().map(|file| (file.path.as_str(), file.content.as_slice())).collect();
    let (mut used, mut waiting) = (BTreeSet::new(), vec![entry.to_owned()]);
    while let Some(path) = waiting.pop() {
        let Some(source) = sources.get(path.as_str()).filter(|_| used.insert(path.clone())) else {
            continue;
        };
        let source = String::from_utf8_lossy(source);
        let specifiers = strip(&path, source.trim_start_matches('\u{feff}'))?.specifiers;
        let found =
            |specifier: &String| resolve(&path, specifier, |path| sources.contains_key(path));
        waiting.extend(specifiers.iter().flat_map(found));
    }
    let is_for_editors = |path: &&str| path.ends_with(".d.ts") || *path == "tsconfig.json";
    used.extend(sources.into_keys().filter(is_for_editors).map(str::to_owned));
    Ok(used.into_iter().collect())
}
