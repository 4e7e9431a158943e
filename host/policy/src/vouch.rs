//! Whether every significant value in a call came from the user.
//!
//! Outside content may have steered the model. But if it chose neither where a call goes nor any
//! value in it but its prose, put no link there, and has read nothing private to put there, the call
//! is still the one that was asked for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::number::Number;

/// What may stand around a word in a sentence.
const EDGE_PUNCTUATION: &str = "\"'`‘’“”«»()[]<>.,;:!?*#@$€£";

/// Anything that a chat or mail program might make a link of.
static LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\w:/|\w@\w|\w[.。．｡]\p{L}{2}|\d\.\d+\.\d|\]\(|<\w|&#?\w+;").ok()
});

/// What each of a tool's arguments is for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Arguments {
    /// All that its schema names. Any other name counts as model-written text.
    pub declared: Vec<String>,
    /// Those that say where a call goes. With none, no call is vouched for.
    pub destination: Vec<String>,
    /// Those whose text the model may write.
    pub free: Vec<String>,
    /// The owner's list of values for each. A leading `*` matches any prefix.
    pub trusted: BTreeMap<String, Vec<String>>,
}

impl Arguments {
    pub(crate) fn are_vouched_for(&self, arguments: &Value, typed: &str, has_free: bool) -> bool {
        let places = self.places(arguments);
        let Some(arguments) = arguments.as_object() else { return false };
        let typed: Vec<_> = typed.split_whitespace().collect();
        let has_text =
            |name| arguments.get(name).is_some_and(|it| leaves(it).iter().any(Value::is_string));
        // With several to choose from, the model would decide which words go to whom.
        let has_free = has_free && !(self.free.iter().any(has_text) && has_rival(&places, &typed));
        let is_vouched = |(name, value): (&String, &Value)| {
            let ignores_case = self.destination.contains(name);
            let is_free = has_free && !ignores_case && self.free.contains(name);
            let is_known =
                |text: &str| self.trusts(name, text) || occurs(text, &typed, ignores_case);
            self.declared.contains(name)
                && leaves(value).iter().all(|leaf| match leaf {
                    Value::String(text) if is_free => links(text)
                        .all(|link| self.trusts(name, link) || occurs(link, &typed, true)),
                    _ if is_free => true,
                    Value::String(text) => is_known(text),
                    Value::Number(number) => {
                        self.trusts(name, &number.to_string())
                            || typed.iter().any(|word| number_in(word) == Number::of(leaf))
                    }
                    other => self.trusts(name, &other.to_string()),
                })
        };
        let has_destination =
            |name| arguments.get(name).is_some_and(|value| !leaves(value).is_empty());
        self.destination.iter().any(has_destination) && arguments.iter().all(is_vouched)
    }

    /// The call's destinations, normalised.
    pub fn places(&self, arguments: &Value) -> Vec<String> {
        let normalised = |leaf: Value| match leaf {
            Value::String(text) => without_scheme(text.trim()).to_lowercase(),
            other => other.to_string(),
        };
        let values = self.destination.iter().filter_map(|name| arguments.get(name));
        values.flat_map(leaves).map(normalised).collect()
    }

    fn trusts(&self, name: &str, text: &str) -> bool {
        let text = folded(text);
        // What `*` stands for could otherwise be a second address, or another site's URL.
        let is_plain =
            |start: &str| start.chars().all(|c| c.is_alphanumeric() || ".-_+".contains(c));
        self.trusted.get(name).into_iter().flatten().map(|listed| folded(listed)).any(|listed| {
            match listed.strip_prefix('*') {
                Some(end) => text.strip_suffix(end).is_some_and(is_plain),
                None => text == listed,
            }
        })
    }
}

/// The values in `value` that are not null, an object's keys among them.
pub(crate) fn leaves(value: &Value) -> Vec<Value> {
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

/// What a typed word could name.
#[derive(PartialEq)]
enum Addressee {
    Mailbox,
    Site,
    Name,
}

/// Whether the user also typed something else of the same kind as one of `places`.
fn has_rival(places: &[String], typed: &[&str]) -> bool {
    let named = typed.iter().enumerate().filter_map(|(at, word)| {
        let earlier = at.checked_sub(1).and_then(|before| typed.get(before));
        let begins_sentence = earlier.is_none_or(|earlier| earlier.ends_with(['.', '!', '?']));
        let lowered = word.to_lowercase();
        let is_place =
            places.iter().flat_map(|it| it.split(' ')).any(|it| is_in(it, &lowered, true));
        let mut letters = word.trim_matches(is_edge).chars();
        let is_capitalised = letters.next().is_some_and(char::is_uppercase)
            && letters.next().is_some_and(char::is_alphabetic);
        match links(word).next() {
            Some(link) if link.contains('@') => Some((Addressee::Mailbox, is_place)),
            Some(_) => Some((Addressee::Site, is_place)),
            None if is_capitalised && (is_place || !begins_sentence) => {
                Some((Addressee::Name, is_place))
            }
            None => None,
        }
    });
    let (chosen, others): (Vec<_>, Vec<_>) = named.partition(|(_, is_place)| *is_place);
    [Addressee::Mailbox, Addressee::Site, Addressee::Name]
        .iter()
        .any(|kind| [&chosen, &others].iter().all(|words| words.iter().any(|(own, _)| own == kind)))
}

/// In lower case, except for a lookalike such as the kelvin sign, which would become a plain `k`.
fn folded(text: &str) -> String {
    let fold = |c: char| c.to_lowercase().find(|lower| lower.to_uppercase().eq([c])).unwrap_or(c);
    text.chars().map(fold).collect()
}

fn is_edge(character: char) -> bool {
    EDGE_PUNCTUATION.contains(character)
}

fn links(text: &str) -> impl Iterator<Item = &str> {
    // Markup and characters of no width vanish when it is shown.
    let is_shown = |c: &char| c.is_alphanumeric() || ".。．｡:/@]()<&#;".contains(*c);
    let is_link = move |word: &&str| {
        let shown: String = word.chars().filter(is_shown).collect();
        LINK.as_ref().is_none_or(|link| link.is_match(&shown))
    };
    text.split_whitespace().filter(is_link).map(|word| word.trim_matches(is_edge))
}

fn number_in(word: &str) -> Option<Number> {
    let digits = word.trim_start_matches(|c| c != '.' && is_edge(c)).trim_end_matches(is_edge);
    // "1,200" is twelve hundred only to some people, so a comma counts only beside a point.
    match digits.split_once('.') {
        Some((whole, fraction)) => Number::parse(&format!("{}.{fraction}", whole.replace(',', ""))),
        None => Number::parse(digits),
    }
}

fn without_scheme(word: &str) -> &str {
    let word =
        word.strip_prefix("https://").or_else(|| word.strip_prefix("http://")).unwrap_or(word);
    word.strip_suffix('/').unwrap_or(word)
}

/// Whether the words of `text` appear consecutively in `typed`.
fn occurs(text: &str, typed: &[&str], ignores_case: bool) -> bool {
    let words: Vec<_> = text.split(' ').collect();
    let is_same = |(word, typed_word): (&&str, &&str)| is_in(word, typed_word, ignores_case);
    typed.windows(words.len()).any(|row| words.iter().zip(row).all(is_same))
}

/// Whether `typed_word` is `word` with only punctuation around it.
fn is_in(word: &str, typed_word: &str, ignores_case: bool) -> bool {
    let is_downgraded = word.starts_with("http://") && typed_word.contains("https://");
    let word = if ignores_case { without_scheme(word) } else { word };
    if is_downgraded || !word.contains(char::is_alphanumeric) || word.len() > typed_word.len() {
        return false;
    }
    // A link's path keeps its case.
    let folds = ignores_case && !word.contains('/');
    let fold = |text: &str| if folds { folded(text) } else { text.to_owned() };
    fold(typed_word).split_once(&fold(word)).is_some_and(|(before, after)| {
        let (before, after) = (before.trim_start_matches(is_edge), after.trim_end_matches(is_edge));
        let is_link = ignores_case
            && matches!(before, "" | "http://" | "https://")
            && matches!(after, "" | "/");
        is_link || (before.is_empty() && matches!(after, "" | "'s" | "’s"))
    })
}
