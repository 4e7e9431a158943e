//! Cuts text into parts that a platform accepts.

use unicode_segmentation::UnicodeSegmentation;

use super::Text;

/// Preferred split points, best first.
const BREAKS: [&[&str]; 4] =
    [&["\n\n"], &["\n"], &[". ", "! ", "? ", "。", "！", "？"], &[" ", "\t"]];

impl Text {
    /// Parts whose `length` is at most `limit`, each with the styles that its text had.
    ///
    /// `length` measures a part as the platform will, so it should render the part if markup
    /// counts. Only whitespace at a cut is dropped, and blank text has no parts. A grapheme is
    /// cut only if it would not fit in a part of its own.
    pub fn split(&self, limit: usize, length: impl Fn(&Text) -> usize) -> Vec<Text> {
        let mut parts = Vec::new();
        let mut start = 0;
        while start < self.content.len() {
            let part_of = |bytes: usize| self.trimmed_slice(start, start + bytes);
            let rest = self.content_in(start..self.content.len());
            let bytes = first_cut(rest, limit, |bytes| length(&part_of(bytes)) <= limit);
            parts.extend(Some(part_of(bytes)).filter(|part| !part.content.is_empty()));
            start += bytes;
        }
        parts
    }

    /// Keeps the indentation of the first line, which matters in code.
    fn trimmed_slice(&self, start: usize, end: usize) -> Text {
        let kept = self.content_in(start..end).trim_end();
        let end = start + kept.len();
        self.slice(end - kept.trim_start_matches(['\r', '\n']).len()..end)
    }
}

/// How many bytes of `text` go in its first part. Never zero, so that splitting terminates.
fn first_cut(text: &str, limit: usize, fits: impl Fn(usize) -> bool) -> usize {
    // No unit is larger than a character, so looking no further keeps the whole split linear.
    let character_ends: Vec<usize> = text
        .char_indices()
        .take(limit.saturating_add(1))
        .map(|(start, character)| start + character.len_utf8())
        .collect();
    if character_ends.len() <= limit && fits(text.len()) {
        return text.len();
    }
    let window = character_ends.last().and_then(|end| text.get(..*end)).unwrap_or(text);
    let grapheme_ends: Vec<usize> =
        window.grapheme_indices(true).skip(1).map(|(start, _)| start).collect();

    let Some(longest) = last_fitting(&grapheme_ends, &fits) else {
        let shortest = character_ends.first().copied().unwrap_or(text.len());
        return last_fitting(&character_ends, &fits).unwrap_or(shortest);
    };
    let candidates =
        grapheme_ends.iter().copied().filter(|end| (longest / 2..=longest).contains(end));
    let last_break = |endings: &&[&str]| {
        candidates.clone().rfind(|end| {
            let part = text.get(..*end).unwrap_or_default();
            endings.iter().any(|ending| part.ends_with(ending))
        })
    };
    BREAKS.iter().filter_map(last_break).find(|end| fits(*end)).unwrap_or(longest)
}

fn last_fitting(ends: &[usize], fits: impl Fn(usize) -> bool) -> Option<usize> {
    // A part can get shorter as text is added, as when a label becomes equal to its address.
    let fitting = ends.get(..ends.partition_point(|end| fits(*end)))?;
    fitting.iter().copied().rfind(|end| fits(*end))
}
