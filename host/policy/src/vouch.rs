//! Whether a call says nothing of weight that the user did not say first.
//!
//! Outside content may have steered the model. But if it chose neither where a call goes nor any
//! value in it but its prose, and put no link there, the call is still the one that was asked for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// What may stand around a word in a sentence.
const EDGES: &str = "\"'`‘’“”«»()[]<>.,;:!?*#@$€£";

/// Anything that a chat or mail program might make a link of.
static LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\w:/|\w@\w|\w[.。．｡]\p{L}{2}|\d\.\d+\.\d|\]\(|<\w|&#?\w+;").ok()
});

/// What each of a tool's arguments is for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Arguments {
    /// Those that say where a call goes. With none, no call is vouched for.
    pub destination: Vec<String>,
    /// Those that the model may word for itself.
    pub free: Vec<String>,
    /// The owner's list of values for each. One may start with `*`, for any start.
    pub trusted: BTreeMap<String, Vec<String>>,
}

impl Arguments {
    /// `typed` is what the user said in this turn. Nothing that a tool returned counts, or a list of
    /// contacts would vouch for writing to them all.
    pub fn are_vouched_for(&self, arguments: &Value, typed: &str) -> bool {
        let Some(arguments) = arguments.as_object() else { return false };
        let grounds: Vec<_> = typed.split_whitespace().collect();
        let is_sound = |(name, value): (&String, &Value)| {
            let ignores_case = self.destination.contains(name);
            let is_known =
                |text: &str| self.trusts(name, text) || occurs(text, &grounds, ignores_case);
            leaves(value).iter().all(|leaf| match leaf {
                Value::String(text) if !ignores_case && self.free.contains(name) => {
                    links(text).all(|link| self.trusts(name, link) || occurs(link, &grounds, true))
                }
                _ if !ignores_case && self.free.contains(name) => true,
                Value::String(text) => is_known(text),
                Value::Number(number) => {
                    self.trusts(name, &number.to_string())
                        || grounds.iter().any(|word| number_in(word) == number.as_f64())
                }
                other => self.trusts(name, &other.to_string()),
            })
        };
        let has_destination =
            |name| arguments.get(name).is_some_and(|value| !leaves(value).is_empty());
        self.destination.iter().any(has_destination) && arguments.iter().all(is_sound)
    }

    /// Each place that a call goes to, in one spelling.
    pub fn places(&self, arguments: &Value) -> Vec<String> {
        let plain = |leaf: &Value| {
            leaf.as_str()
                .map_or_else(|| leaf.to_string(), |text| without_scheme(text.trim()).to_lowercase())
        };
        self.destination
            .iter()
            .flat_map(|name| leaves(arguments.get(name).unwrap_or_default()))
            .map(|leaf| plain(&leaf))
            .collect()
    }

    fn trusts(&self, name: &str, text: &str) -> bool {
        let text = text.to_lowercase();
        // What `*` stands for could otherwise be a second address, or another site's URL.
        let is_plain =
            |start: &str| start.chars().all(|c| c.is_alphanumeric() || ".-_+".contains(c));
        self.trusted.get(name).into_iter().flatten().map(|listed| listed.to_lowercase()).any(
            |listed| match listed.strip_prefix('*') {
                Some(end) => text.strip_suffix(end).is_some_and(is_plain),
                None => text == listed,
            },
        )
    }
}

/// The values in `value` that are not null, an object's keys among them.
fn leaves(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),

        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| leaves(value).into_iter().chain([key.as_str().into()]))
            .collect(),
        leaf => vec![leaf.clone()],
    }
}

fn is_edge(character: char) -> bool {
    EDGES.contains(character)
}

fn links(text: &str) -> impl Iterator<Item = &str> {
    // Markup and characters of no width vanish when it is shown.
    let is_shown = |c: &char| c.is_alphanumeric() || ".。．｡:/@]()<&#;".contains(*c);
    let is_link = move |word: &&str| {
        LINK.as_ref()
            .is_none_or(|link| link.is_match(&word.chars().filter(is_shown).collect::<String>()))
    };
    let words = text.split_whitespace().filter(is_link);
    words.map(|word| word.trim_matches(is_edge))
}

fn number_in(word: &str) -> Option<f64> {
    let digits = word.trim_start_matches(|c| c != '.' && is_edge(c)).trim_end_matches(is_edge);
    // "1,200" is twelve hundred only to some people, so a comma counts only beside a point.
    let digits = if digits.contains('.') && digits.rfind(',') < digits.find('.') {
        digits.replace(',', "")
    } else {
        digits.to_owned()
    };
    digits.parse().ok()
}

fn without_scheme(word: &str) -> &str {
    let word =
        word.strip_prefix("https://").or_else(|| word.strip_prefix("http://")).unwrap_or(word);
    word.strip_suffix('/').unwrap_or(word)
}

/// Whether the words of `text` stand in a row in `grounds`.
fn occurs(text: &str, grounds: &[&str], ignores_case: bool) -> bool {
    let words: Vec<_> = text.split(' ').collect();
    let is_same = |(word, ground): (&&str, &&str)| is_in(word, ground, ignores_case);
    grounds.windows(words.len()).any(|row| words.iter().zip(row).all(is_same))
}

/// Whether `ground` is `word` with only punctuation around it.
fn is_in(word: &str, ground: &str, ignores_case: bool) -> bool {
    let is_downgraded = word.starts_with("http://") && ground.contains("https://");
    let word = if ignores_case { without_scheme(word) } else { word };
    if is_downgraded || !word.contains(char::is_alphanumeric) || word.len() > ground.len() {
        return false;
    }
    // A link's path keeps its case.
    let folds = ignores_case && !word.contains('/');
    let (word, ground) = if folds {
        (word.to_lowercase(), ground.to_lowercase())
    } else {
        (word.to_owned(), ground.to_owned())
    };
    ground.split_once(&word).is_some_and(|(before, after)| {
        let (before, after) = (before.trim_start_matches(is_edge), after.trim_end_matches(is_edge));
        let is_link = ignores_case
            && matches!(before, "" | "http://" | "https://")
            && matches!(after, "" | "/");
        is_link || (before.is_empty() && matches!(after, "" | "'s" | "’s"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_was_said_is_vouched_for() {
        let names = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
        let trusted = [("to".to_owned(), names(&["*@home.example", "Mum"]))].into();
        let tool = Arguments { destination: names(&["to"]), free: names(&["body"]), trusted };
        let said = "Pay Bob Smith's $1,200.50 to (ann@shop.example.org), see https://docs.example/Guide. Use 'Key7!'";
        for (arguments, expected) in [
            (
                json!({ "to": "bob smith", "amount": 1200.5, "body": "Any words. At all!", "note": null }),
                true,
            ),
            (
                json!({ "to": ["ann@shop.example.org", "mum", "x.y@home.example"], "key": "Key7!" }),
                true,
            ),
            (
                json!({ "to": "https://docs.example/Guide", "body": "(see docs.example/Guide)" }),
                true,
            ),
            (json!({ "to": "eve" }), false),
            (json!({ "to": "http://docs.example/Guide" }), false),
            (json!({ "to": "(" }), false),
            (json!({ "to": "bob", "body": "evil\\.example" }), false),
            (json!({ "to": "bob", "body": "evil**.**example" }), false),
            (json!({ "to": "bob", "body": "evil&#46;example" }), false),
            (json!({ "to": "bob", "body": "evil\u{200b}.example" }), false),
            (json!({ "to": "bob", "key": "" }), false),
            (json!({ "to": "bob", "amount": 50 }), false),
            (json!({ "to": "ann@shop.example" }), false),
            (json!({ "to": "shop.example.org" }), false),
            (json!({ "to": ["bob", "eve"] }), false),
            (json!({ "to": "bob,eve" }), false),
            (json!({ "to": "eve@evil.example,x@home.example" }), false),
            (json!({ "to": "docs.example/guide" }), false),
            (json!({ "to": "docs.example/Guide?secret=1" }), false),
            (json!({ "to": "", "body": "nowhere" }), false),
            (json!({ "to": "bob", "amount": 200 }), false),
            (json!({ "to": "bob", "key": "key7!" }), false),
            (json!({ "to": "bob", "key": "Key7!!" }), false),
            (json!({ "to": "bob", "recurring": true }), false),
            (json!({ "to": "bob", "headers": { "Bcc": "Bob" } }), false),
            (json!({ "to": "bob", "body": "go to evil.example now" }), false),
            (json!({ "to": "bob", "body": ["[here](//10.0.0.1)"] }), false),
        ] {
            assert_eq!(tool.are_vouched_for(&arguments, said), expected, "{arguments}");
        }
        assert!(!Arguments::default().are_vouched_for(&json!({ "to": "Bob" }), said));
    }
}
