//! Long texts and lists, in parts that fit a tool's result.

use serde_json::{Value, json};
use triggerfish_sdk::plugin::PluginResult;

/// JSON can make text six times as long, and a tool's result may be 256 KiB.
const TEXT_BYTES: usize = 32 << 10;
/// A name may have 256 bytes, so the same goes for these.
const ITEMS: usize = 150;

/// One byte more than a part shows whether another follows.
pub const WINDOW_BYTES: u32 = TEXT_BYTES as u32 + 1;

/// The part at the start of `window`, which is a file's bytes from `offset` on.
pub fn of_text(window: &[u8], offset: u64) -> PluginResult<Value> {
    let has_more = window.len() > TEXT_BYTES;
    let part = window.get(..TEXT_BYTES).unwrap_or(window);
    let text = match str::from_utf8(part) {
        // The next part starts with the character that this one would split.
        Err(error) if has_more && error.error_len().is_none() => {
            str::from_utf8(part.split_at(error.valid_up_to()).0)
        }
        whole => whole,
    };
    let text = text.ok().filter(|text| !text.contains('\0')).ok_or(match offset {
        0 => "this is not UTF-8 text",
        _ => "this is not UTF-8 text, or `offset` is within a character",
    })?;
    Ok(json!({ "text": text, "next_offset": has_more.then(|| offset + text.len() as u64) }))
}

pub fn of_list(items: &[Value], offset: usize) -> Value {
    let part: Vec<_> = items.iter().skip(offset).take(ITEMS).collect();
    let end = offset + part.len();
    json!({ "items": part, "total": items.len(), "next_offset": (end < items.len()).then_some(end) })
}
