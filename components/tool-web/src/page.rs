//! From a URL to one part of its text.

use std::time::Duration;

use mime::Mime;
use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::http::{Method, Request, Response};
use triggerfish_sdk::plugin::PluginResult;
use url::Url;

use crate::html::{self, Document, PAGE_BYTES, URL_BYTES};
use crate::{charset, start_of};

/// JSON can make text six times as long, and a tool's result may be 256 KiB.
const PART_BYTES: usize = 32 << 10;
pub const TITLE_BYTES: usize = 300;
/// Half of the time that a call has.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
pub struct Arguments {
    url: String,
    #[serde(default)]
    offset: usize,
}

pub fn fetch(Arguments { url, offset }: Arguments) -> PluginResult<Value> {
    let response = get(&url)?;
    let url = response.url.clone();
    let Document { title, text, is_cut } = read(response)?;
    if offset > text.len() {
        return Err(format!("`offset` is past the end; the text has {} bytes", text.len()).into());
    }
    let (before, rest) = text.split_at(text.floor_char_boundary(offset));
    let part = start_of(rest, PART_BYTES);
    let note = if is_cut {
        Some(format!("The page is too large, and only its first {} MiB is read.", PAGE_BYTES >> 20))
    } else {
        text.is_empty().then(|| "The page has no text. It may need JavaScript.".to_owned())
    };
    Ok(json!({
        "url": start_of(url.as_str(), URL_BYTES),
        "title": start_of(&title, TITLE_BYTES),
        "text": part,
        "total_bytes": text.len(),
        "next_offset": (part.len() < rest.len()).then_some(before.len() + part.len()),
        "note": note,
    }))
}

fn get(url: &str) -> PluginResult<Response> {
    if !Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err("`url` must be a whole address, starting with https:// or http://".into());
    }
    let request = Request::new(Method::GET, url)?.timeout(PATIENCE);
    let response = request.header("accept", "text/html, text/*;q=0.9, */*;q=0.5").send()?;
    if !response.status.is_success() {
        return Err(format!("the site answered {}", response.status).into());
    }
    Ok(response)
}

fn read(mut response: Response) -> PluginResult<Document> {
    let media_type = response.header("content-type").and_then(|value| value.parse::<Mime>().ok());
    if let Some(other) = media_type.as_ref().filter(|media_type| !is_text(media_type)) {
        return Err(
            format!("this is {:.100}, and only text can be read", other.essence_str()).into()
        );
    }

    let mut body = Vec::new();
    while body.len() <= PAGE_BYTES
        && let Some(chunk) = response.next()
    {
        body.extend(chunk?);
    }
    let is_cut = body.len() > PAGE_BYTES;
    body.truncate(PAGE_BYTES);

    let is_html = match &media_type {
        Some(media_type) => matches!(media_type.subtype().as_str(), "html" | "xhtml"),
        None => body.trim_ascii_start().starts_with(b"<"),
    };
    let text = charset::decode(&body, media_type.as_ref(), is_html);
    if is_html {
        let document = html::read(&text, Some(response.url));
        Ok(Document { is_cut: is_cut || document.is_cut, ..document })
    } else if text.contains('\0') {
        Err("this is binary data, and only text can be read".into())
    } else {
        Ok(Document { title: String::new(), text: text.into_owned(), is_cut })
    }
}

fn is_text(media_type: &Mime) -> bool {
    let format = media_type.suffix().unwrap_or(media_type.subtype());
    media_type.type_() == mime::TEXT
        || matches!(format.as_str(), "json" | "xml" | "javascript" | "yaml" | "toml")
}
