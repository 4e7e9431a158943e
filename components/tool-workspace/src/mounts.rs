//! The owner's folders. Paths go to the host as they came, and it keeps them within the mount.

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::plugin::PluginResult;
use triggerfish_sdk::plugin::folders::{self, Entry, Mount};

use crate::{check_size, parts};

/// The most that the host lists of one folder.
const ENTRIES: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    mount: String,
    path: String,
    text: String,
    offset: u64,
}

pub fn list(Place { mount, path, offset, .. }: Place) -> PluginResult<Value> {
    let items: Vec<_> = if mount.is_empty() {
        folders::mounts().iter().map(describe_mount).collect()
    } else {
        folders::entries(&mount, &path)?.iter().map(describe_entry).collect()
    };
    let mut part = parts::of_list(&items, offset.try_into()?);
    if let Some(fields) = part.as_object_mut().filter(|_| items.len() >= ENTRIES) {
        let note = format!("At most {ENTRIES} of a folder's entries are listed.");
        fields.insert("note".to_owned(), note.into());
    }
    Ok(part)
}

pub fn read(Place { mount, path, offset, .. }: Place) -> PluginResult<Value> {
    parts::of_text(&folders::read(&mount, &path, offset, parts::WINDOW_BYTES)?, offset)
}

pub fn write(Place { mount, path, text, .. }: Place) -> PluginResult<Value> {
    check_size(&text)?;
    folders::write(&mount, &path, text.as_bytes())?;
    Ok(json!({ "written_bytes": text.len() }))
}

fn describe_mount(Mount { name, level, writable, .. }: &Mount) -> Value {
    json!({ "mount": name, "level": level.name(), "writable": writable })
}

fn describe_entry(Entry { name, is_folder, bytes, .. }: &Entry) -> Value {
    if *is_folder { json!({ "folder": name }) } else { json!({ "file": name, "bytes": bytes }) }
}
