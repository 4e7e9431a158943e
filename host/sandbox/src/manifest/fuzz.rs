//! The bundled components' manifests, mistyped and crossed with one another at random.

use std::path::Path;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use toml::{Table, Value};

use super::*;

static BUNDLED: LazyLock<Vec<String>> = LazyLock::new(|| {
    let components = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../components");
    let files = components.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut texts: Vec<_> =
        files.flat_map(|path| std::fs::read_to_string(path.join("component.toml"))).collect();
    texts.sort();
    texts
});

fn parse(text: &str) -> Result<Manifest, String> {
    Manifest::parse(&TomlFile::new("file", text)).map_err(|error| error.to_string())
}

/// The paths of the keys that the host gives a meaning, and not those that an author names.
fn known_keys(table: &Table, within: &[String]) -> Vec<Vec<String>> {
    let paths = table.iter().flat_map(|(key, value)| {
        let path = [within, std::slice::from_ref(key)].concat();
        let is_name = within.len() == 1 && within[0] != "route";
        let is_opened = within.len() < 2 || ["auth", "oauth", "query"].contains(&key.as_str());
        let inner = value.as_table().filter(|_| is_opened).map(|inner| known_keys(inner, &path));
        inner.into_iter().flatten().chain((!is_name).then_some(path))
    });
    paths.collect()
}

/// The table that holds `path`, made if need be, and the last key.
fn holder<'a, 'b>(table: &'a mut Table, path: &'b [String]) -> (&'a mut Table, &'b String) {
    let (key, within) = path.split_last().unwrap();
    let enter = |table: &'a mut Table, key: &String| {
        table.entry(key).or_insert(Table::new().into()).as_table_mut().unwrap()
    };
    (within.iter().fold(table, enter), key)
}

/// One key of a manifest, taken out of it with its value.
fn take(table: &mut Table, pick: Index) -> (Vec<String>, Value) {
    let path = pick.get(&known_keys(table, &[])).clone();
    let (table, key) = holder(table, &path);
    let value = table.remove(key).unwrap();
    (path, value)
}

/// What `docs/components.md` says that each kind may ask for.
fn keeps_to_its_kind(manifest: &Manifest) -> bool {
    let kind = manifest.kind;
    let may_have = |device: &Capability| match device {
        Capability::Directory | Capability::DataDirectory => kind == Kind::Storage,
        Capability::Terminal => kind == Kind::Channel,
        _ => kind == Kind::Plugin,
    };
    let reveals = manifest.settings.values().any(|setting| setting.revealed);
    let is_secret =
        |name| manifest.settings.get(name).is_some_and(|found| found.kind == SettingType::Secret);
    let mut secrets = manifest.services.values().flat_map(|service| &service.secret);
    manifest.grants.iter().all(may_have)
        && (matches!(kind, Kind::Storage | Kind::Channel)
            || manifest.streams.is_empty() && !reveals)
        && (kind == Kind::Channel || manifest.route.is_none() && manifest.senders.is_none())
        && (kind == Kind::Plugin || manifest.services.values().all(|service| service.url != "*"))
        && (kind == Kind::Plugin || manifest.tools.is_empty())
        && (kind != Kind::Policy || manifest.services.is_empty())
        && secrets.all(|name| kind != Kind::Plugin && is_secret(name))
        && manifest.settings.iter().all(|(name, found)| !is_secret(name) || found.default.is_none())
}

proptest! {
    #[test]
    fn a_misspelt_key_is_refused_at_its_line(manifest: Index, pick: Index) {
        let mut table: Table = manifest.get(&BUNDLED).parse().unwrap();
        let (path, value) = take(&mut table, pick);
        let (holder, key) = holder(&mut table, &path);
        let misspelt = format!("{key}qq");
        holder.insert(misspelt.clone(), value);

        let text = table.to_string();
        let line = 1 + text.lines().position(|line| line.contains(&misspelt)).unwrap();
        let expected =
            format!("file, line {line}: unknown key `{misspelt}`; did you mean `{key}`?");
        prop_assert_eq!(parse(&text).err(), Some(expected));
    }

    #[test]
    fn no_cross_of_manifests_is_given_what_its_kind_may_not_have(
        manifest: Index,
        kind in prop::option::of(select(&["plugin", "storage", "provider", "channel", "policy"])),
        grafts in prop::collection::vec(any::<(Index, Index)>(), 0..3),
    ) {
        let mut table: Table = manifest.get(&BUNDLED).parse().unwrap();
        table.extend(kind.map(|kind| ("kind".to_owned(), kind.into())));
        for (donor, pick) in grafts {
            let (path, value) = take(&mut donor.get(&BUNDLED).parse().unwrap(), pick);
            let (holder, key) = holder(&mut table, &path);
            holder.insert(key.clone(), value);
        }
        if let Ok(manifest) = parse(&table.to_string()) {
            prop_assert!(keeps_to_its_kind(&manifest), "{}", table);
        }
    }

    #[test]
    fn a_damaged_manifest_meets_the_same_fate_when_windows_saves_it(
        manifest: Index,
        damage in prop::collection::vec((any::<Index>(), 0..3_usize, "[]\\[{}\"'=.,# \né“]?"), 0..3),
    ) {
        let mut characters: Vec<_> = manifest.get(&BUNDLED).chars().collect();
        for (at, lost, gained) in &damage {
            let at = at.index(characters.len() - lost);
            characters.splice(at..at + lost, gained.chars());
        }
        let text = String::from_iter(characters);
        let fate = |text: &str| parse(text).map(|manifest| (manifest.name, manifest.entry));
        let (unix, windows) =
            (fate(&text), fate(&format!("\u{feff}{}", text.replace('\n', "\r\n"))));
        prop_assert!(unix.is_ok() || !damage.is_empty());
        prop_assert_eq!(unix.ok(), windows.ok());
    }

    #[test]
    fn a_name_is_one_plain_part_of_a_path(text in "[aZ0_./\\\\ é\0-]{0,4}|a{62,66}") {
        let is_plain =
            text.starts_with(['a', 'Z']) && !text.contains(['.', '/', '\\', ' ', 'é', '\0']);
        prop_assert_eq!(Name::try_from(text.clone()).is_ok(), is_plain && text.len() <= 64);
    }
}
