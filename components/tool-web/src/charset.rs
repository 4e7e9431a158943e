//! Finds a page's encoding in a browser's order: byte order mark, header, `<meta>`, and a guess.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use mime::Mime;

use super::tokens::{Token, tokens};

/// How much is searched for a `<meta>`, or guessed from.
const SAMPLE_BYTES: usize = 32 << 10;

pub fn decode<'a>(body: &'a [u8], media_type: Option<&Mime>, is_html: bool) -> Cow<'a, str> {
    let declared = media_type.and_then(named_by).or_else(|| is_html.then(|| in_meta(body))?);
    // This lets a byte order mark overrule the encoding.
    declared.unwrap_or_else(|| guess(body)).decode(body).0
}

fn named_by(media_type: &Mime) -> Option<&'static Encoding> {
    Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

fn in_meta(body: &[u8]) -> Option<&'static Encoding> {
    let declared = tokens(sample(body)).find_map(|token| match token {
        Token::Start(tag) if tag.name == "meta" => match tag.attribute("charset") {
            Some(label) => Encoding::for_label(label.as_bytes()),
            None => named_by(&tag.attribute("content")?.parse().ok()?),
        },
        _ => None,
    });
    // A page whose tags could be read as ASCII is not UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

fn guess(body: &[u8]) -> &'static Encoding {
    // Leading ASCII tells nothing, and may be longer than the sample.
    let (_, telling) = body.split_at(Encoding::ascii_valid_up_to(body).saturating_sub(2));
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample(telling), telling.len() <= SAMPLE_BYTES);
    detector.guess(None, Utf8Detection::Allow)
}

fn sample(bytes: &[u8]) -> &[u8] {
    bytes.get(..SAMPLE_BYTES).unwrap_or(bytes)
}
