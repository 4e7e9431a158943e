//! Ranking a plugin's state by the words of a query, with BM25.
//!
//! Storage holds only sealed values, so the words are kept in memory, for the shelves last searched.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::plugin_state::Record;
use crate::texts_of;

/// Of state, beyond the shelves of the last search.
const KEPT_BYTES: usize = 32 << 20;
const QUERY_TERMS: usize = 32;
/// Words that begin alike count as one, which stands in for stemming in any language.
const STEM_LETTERS: usize = 6;
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

/// The most recently used first.
#[derive(Default)]
pub(crate) struct Indexes(VecDeque<(String, Index)>);

#[derive(Default)]
pub(crate) struct Index {
    /// By key, each with its terms in order.
    records: BTreeMap<String, (Record, Vec<u64>)>,
    bytes: usize,
    /// The shelf's sealed quota when this was last true. Every write seals that afresh.
    pub(crate) stamp: Option<String>,
}

impl Indexes {
    /// None unless it is as new as `stamp`.
    pub(crate) fn take(&mut self, shelf: &str, stamp: &Option<String>) -> Option<Index> {
        let at = self.0.iter().position(|(name, _)| name == shelf)?;
        self.0.remove(at).map(|(_, index)| index).filter(|index| index.stamp == *stamp)
    }

    pub(crate) fn keep(&mut self, shelf: String, index: Index) {
        self.0.push_front((shelf, index));
        while self.0.len() > triggerfish_policy::Level::ALL.len()
            && self.0.iter().map(|(_, index)| index.bytes).sum::<usize>() > KEPT_BYTES
        {
            self.0.pop_back();
        }
    }
}

impl Index {
    pub(crate) fn set(&mut self, key: &str, record: Option<Record>) {
        self.bytes -= self.records.remove(key).map_or(0, |(old, _)| old.cost());
        if let Some(record) = record {
            let value: Value = serde_json::from_str(&record.value).unwrap_or_default();
            let mut found: Vec<_> =
                texts_of(&value).iter().chain([&record.key]).flat_map(|text| terms(text)).collect();
            found.sort_unstable();
            self.bytes += record.cost();
            self.records.insert(key.to_owned(), (record, found));
        }
    }
}

fn terms(text: &str) -> Vec<u64> {
    let hash = |term: &str| {
        let mut hasher = DefaultHasher::new();
        term.hash(&mut hasher);
        hasher.finish()
    };
    // Scripts that put no space between words are taken a character at a time.
    let stands_alone = |c: char| matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{9fff}');
    let text = text.to_lowercase();
    let words = text
        .split(|c: char| !c.is_alphanumeric() || stands_alone(c))
        .filter(|word| !word.is_empty());
    let stems = words.map(|word| match word.contains(char::is_numeric) {
        true => hash(word),
        false => hash(&format!(
            "{:.STEM_LETTERS$}",
            word.strip_suffix('s').filter(|rest| rest.len() > 2).unwrap_or(word)
        )),
    });
    stems.chain(text.matches(stands_alone).map(hash)).collect()
}

/// The best matches, each with the place of its index. Of two copies of a key, the first counts.
pub(crate) fn rank<'a>(
    indexes: &[&'a Index],
    query: &str,
    limit: usize,
) -> Vec<(usize, &'a Record)> {
    let mut seen = HashSet::new();
    let query: Vec<_> =
        terms(query).into_iter().filter(|term| seen.insert(*term)).take(QUERY_TERMS).collect();
    let mut all = Vec::new();
    for (place, index) in indexes.iter().enumerate() {
        let is_shadowed =
            |key: &str| indexes.iter().take(place).any(|higher| higher.records.contains_key(key));
        all.extend(
            index
                .records
                .values()
                .filter(|(record, _)| !is_shadowed(&record.key))
                .map(|(record, terms)| (place, record, terms, 0.0)),
        );
    }

    let total = all.len() as f64;
    let usual_length = all.iter().map(|(_, _, terms, _)| terms.len()).sum::<usize>() as f64 / total;
    for term in query {
        let count = |terms: &[u64]| {
            terms.partition_point(|other| *other <= term)
                - terms.partition_point(|other| *other < term)
        };
        let counts: Vec<_> = all.iter().map(|(_, _, terms, _)| count(terms) as f64).collect();
        let holding = counts.iter().filter(|count| **count > 0.0).count() as f64;
        let rarity = ((total - holding + 0.5) / (holding + 0.5)).ln_1p();
        for ((_, _, terms, score), count) in all.iter_mut().zip(counts) {
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * terms.len() as f64 / usual_length;
            *score += rarity * count / (count + SATURATION * length);
        }
    }
    all.retain(|(.., score)| *score > 0.0);
    all.sort_by(|(.., one), (.., other)| other.total_cmp(one));
    all.into_iter().take(limit).map(|(place, record, ..)| (place, record)).collect()
}
