//! A turn's reads and commits on redb in its component, beside the same on native redb.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redb::{Builder, Database, ReadableDatabase, ReadableTable, TableDefinition};
use triggerfish_gate::Backend;
use triggerfish_sandbox::{Slot, Storage};

use crate::median_microseconds;

/// These two are as in `components/storage-redb`, which leaves all else at redb's defaults.
const TABLE: TableDefinition<&str, &str> = TableDefinition::new("kv");
const CACHE_BYTES: usize = 4 << 20;
/// As in the benchmark of whole turns.
const TURNS_A_SESSION: usize = 50;
const PAGE_RECORDS: u32 = 512;

/// A session's taint, and its conversation.
type Read = (Option<String>, Vec<(String, String)>);

/// What one turn asks of storage, with keys and values about as long as the gateway's.
struct Turn {
    taint: String,
    conversation: String,
    /// Each with the audit key that must still be free.
    commits: Vec<(String, Vec<Slot>)>,
}

impl Turn {
    fn new(number: usize) -> Turn {
        let id = |seed: usize| format!("{:032x}", fastrand::Rng::with_seed(seed as u64).u128(..));
        let (session, place) = (id(number / TURNS_A_SESSION), number % TURNS_A_SESSION * 2);
        let (taint, conversation) = (format!("taint:{session}"), format!("sessions:{session}:"));
        let inbox = |number: usize| format!("inbox:{0}:{0}:{number:020}", id(0));
        let audit = |offset: usize| format!("audit:{:020}", number * 4 + offset);
        let put = |key: String, bytes: usize| Slot { key, value: Some("v".repeat(bytes)) };
        let entry = |place: usize, bytes| put(format!("{conversation}{place:010}"), bytes);

        let mut prompt = vec![entry(place, 360)];
        prompt.extend((place == 0).then(|| put(taint.clone(), 420)));
        prompt.extend((0..4).map(|hook| put(audit(hook), 600)));
        prompt.push(put(format!("lineage:{session}:{place:010}:0000000000"), 500));
        let usage = put(format!("usage:2000-01-01:{number:020}"), 300);
        let commits = vec![
            (audit(0), vec![Slot { key: inbox(number), value: None }, put(inbox(number + 1), 340)]),
            (audit(0), prompt),
            (audit(4), vec![usage, entry(place + 1, 230)]),
        ];
        Turn { taint, conversation, commits }
    }
}

struct Native(Database);

impl Native {
    fn create(path: &Path) -> Result<Native> {
        let native = Native(Builder::new().set_cache_size(CACHE_BYTES).create(path)?);
        native.write(&[]).map(|()| native)
    }

    fn get(&self, key: &str) -> Result<Option<String>> {
        let table = self.0.begin_read()?.open_table(TABLE)?;
        Ok(table.get(key)?.map(|value| value.value().to_owned()))
    }

    fn write(&self, writes: &[Slot]) -> Result<()> {
        let transaction = self.0.begin_write()?;
        let mut table = transaction.open_table(TABLE)?;
        for Slot { key, value } in writes {
            match value {
                Some(value) => table.insert(key.as_str(), value.as_str())?,
                None => table.remove(key.as_str())?,
            };
        }
        drop(table);
        Ok(transaction.commit()?)
    }

    fn read(&self, turn: &Turn) -> Result<Read> {
        let (table, mut entries) = (self.0.begin_read()?.open_table(TABLE)?, Vec::new());
        for record in table.range(turn.conversation.as_str()..)? {
            let (key, value) = record?;
            if !key.value().starts_with(&turn.conversation) {
                break;
            }
            entries.push((key.value().to_owned(), value.value().to_owned()));
        }
        Ok((self.get(&turn.taint)?, entries))
    }

    fn commit(&self, turn: Turn) -> Result<()> {
        for (free, writes) in turn.commits {
            ensure!(self.get(&free)?.is_none(), "{free} is taken");
            self.write(&writes)?;
        }
        Ok(())
    }
}

async fn read(storage: &Storage, turn: &Turn) -> Result<Read> {
    let entries = storage.page(&turn.conversation, None, PAGE_RECORDS).await?;
    Ok((storage.get(&turn.taint).await?, entries.context("it cannot scan")?))
}

async fn commit(storage: &Storage, turn: Turn) -> Result<()> {
    for (key, writes) in turn.commits {
        let applied = storage.commit_batch(vec![Slot { key, value: None }], writes).await?;
        ensure!(applied == Some(true), "a commit was not applied");
    }
    Ok(())
}

/// What it read, and how long the reads, the commits and both took.
async fn take_turn(
    read: impl Future<Output = Result<Read>>,
    commit: impl Future<Output = Result<()>>,
) -> Result<(Read, [Duration; 3])> {
    let started = Instant::now();
    let (found, reading) = (read.await?, started.elapsed());
    commit.await?;
    let whole = started.elapsed();
    Ok((found, [reading, whole - reading, whole]))
}

/// `folder` is the component's, so that both files are on one disk.
pub async fn report(storage: Storage, folder: tempfile::TempDir, rounds: usize) -> Result<()> {
    let native = Native::create(&folder.path().join("native.redb"))?;
    let mut times: [(Vec<Duration>, Vec<Duration>); 3] = Default::default();
    for number in 0..rounds {
        let [turn, one, other] = [number; 3].map(Turn::new);
        let (expected, outside) =
            take_turn(async { native.read(&turn) }, async { native.commit(one) }).await?;
        let (found, inside) = take_turn(read(&storage, &turn), commit(&storage, other)).await?;
        ensure!(found == expected && found.1.len() == number % TURNS_A_SESSION * 2, "they differ");
        for ((times, outside), inside) in times.iter_mut().zip(outside).zip(inside) {
            times.0.push(outside);
            times.1.push(inside);
        }
    }

    println!("\n| A turn's | Native redb | In its component | Ratio |\n|---|---|---|---|");
    for (what, (outside, inside)) in ["Two reads", "Three commits", "Both"].iter().zip(times) {
        let [outside, inside] = [outside, inside].map(median_microseconds);
        println!("| {what} | {outside:.0} µs | {inside:.0} µs | {:.2} |", inside / outside);
    }
    Ok(storage.close().await?)
}
