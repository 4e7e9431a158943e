//! A whole `search_memory` call on redb, as the number of memories grows.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::guarded::Guarded;
use crate::{median_microseconds, timed};

const WORDS_A_MEMORY: usize = 25;
const WORDS_A_QUERY: usize = 6;
const VOCABULARY: f64 = 20_000.0;

/// As in a language, a few words are in most texts and most words in few.
fn text(random: &mut fastrand::Rng, words: usize) -> String {
    (0..words).map(|_| format!("w{:.0} ", VOCABULARY.powf(random.f64()))).collect()
}

pub async fn report(host: Guarded, folder: PathBuf, rounds: usize) -> Result<()> {
    let (search, state, mut random) = (
        host.load(&folder, "search_memory").await?,
        host.state_of("memories"),
        fastrand::Rng::with_seed(1),
    );
    let (mut saved, mut with_few) = (0, None);
    println!("\n| Memories | Median search | Slowest | Ratio |\n|---|---|---|---|");
    for size in [10, rounds * 5] {
        for number in saved..size {
            state
                .set(
                    format!("memory {number}"),
                    Some(json!(text(&mut random, WORDS_A_MEMORY)).to_string()),
                    &triggerfish_gate::Indexes::new(|_, _| ()),
                )
                .await?;
        }
        saved = size;
        let found = search.call(&json!({ "query": (size - 1).to_string() }).to_string()).await?;
        ensure!(
            found.pointer("/0/key") == Some(&json!(format!("memory {}", size - 1))),
            "it found {found}"
        );

        let mut times = Vec::new();
        for _ in 0..rounds.min(200) {
            times.push(
                timed(
                    search.call(&json!({ "query": text(&mut random, WORDS_A_QUERY) }).to_string()),
                )
                .await?,
            );
        }
        let (slowest, median) =
            (times.iter().max().copied().unwrap_or_default(), median_microseconds(times) / 1e3);
        println!(
            "| {size} | {median:.1} ms | {:.1} ms | {:.1} |",
            slowest.as_secs_f64() * 1e3,
            median / *with_few.get_or_insert(median)
        );
    }
    Ok(())
}
