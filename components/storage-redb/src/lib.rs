//! Storage in a redb file. WASI has no file locks; the host's lock on the home stands in.

use std::cell::RefCell;
use std::ops::Bound;

use redb::{
    Database, Error, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, TableError,
};
use triggerfish_sdk::storage::{Batch, Scan, Slot, Storage};
use triggerfish_sdk::{Failure, FailureKind};

const FILE: &str = "triggerfish.redb";
const TABLE: TableDefinition<&str, &str> = TableDefinition::new("kv");
/// The system caches the file too, and a guest's memory never shrinks.
const CACHE_BYTES: usize = 4 << 20;
const PAGE_BYTES: usize = 4 << 20;

thread_local! {
    static DATABASE: RefCell<Option<Database>> = const { RefCell::new(None) };
}

fn with_database<T>(work: impl FnOnce(&Database) -> Result<T, Error>) -> Result<T, Failure> {
    let result = DATABASE.with_borrow_mut(|open| match open {
        Some(database) => work(database),
        None => {
            let database =
                Database::builder().set_cache_size(CACHE_BYTES).create(format!("/data/{FILE}"))?;
            work(open.insert(database))
        }
    });
    result.map_err(|error| match error {
        Error::Io(error) if error.kind() == std::io::ErrorKind::StorageFull => {
            Failure::new(FailureKind::Exhausted, "the disk is full; free some space")
        }
        error => Failure::other(format!("could not use {FILE} in the home's data folder: {error}")),
    })
}

/// A database that has never been written to has no table, and reads as empty.
fn read<T: Default>(
    work: impl FnOnce(ReadOnlyTable<&'static str, &'static str>) -> Result<T, Error>,
) -> Result<T, Failure> {
    with_database(|database| match database.begin_read()?.open_table(TABLE) {
        Ok(table) => work(table),
        Err(TableError::TableDoesNotExist(_)) => Ok(T::default()),
        Err(error) => Err(error.into()),
    })
}

/// Visits the records under `prefix` that sort after `after`, until `visit` returns false.
fn walk(
    prefix: &str,
    after: Option<&str>,
    mut visit: impl FnMut(&str, &str) -> bool,
) -> Result<(), Failure> {
    let start =
        after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
    read(|table| {
        for record in table.range((start, Bound::Unbounded))? {
            let (key, value) = record?;
            if !key.value().starts_with(prefix) || !visit(key.value(), value.value()) {
                break;
            }
        }
        Ok(())
    })
}

struct Redb;

impl Storage for Redb {
    fn set(key: String, value: String) -> Result<(), Failure> {
        Redb::commit(Vec::new(), vec![Slot { key, value: Some(value) }]).map(drop)
    }

    fn get(key: String) -> Result<Option<String>, Failure> {
        read(|table| Ok(table.get(key.as_str())?.map(|value| value.value().to_owned())))
    }

    fn delete(key: String) -> Result<(), Failure> {
        Redb::commit(Vec::new(), vec![Slot { key, value: None }]).map(drop)
    }

    fn list(prefix: Option<String>) -> Result<Vec<String>, Failure> {
        let mut keys = Vec::new();
        walk(&prefix.unwrap_or_default(), None, |key, _| {
            keys.push(key.to_owned());
            true
        })?;
        Ok(keys)
    }

    fn close() -> Result<(), Failure> {
        DATABASE.set(None);
        Ok(())
    }
}

impl Batch for Redb {
    fn commit(expected: Vec<Slot>, writes: Vec<Slot>) -> Result<bool, Failure> {
        with_database(|database| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(TABLE)?;
            for Slot { key, value } in &expected {
                if table.get(key.as_str())?.as_ref().map(|found| found.value()) != value.as_deref()
                {
                    return Ok(false);
                }
            }
            for Slot { key, value } in &writes {
                match value {
                    Some(value) => table.insert(key.as_str(), value.as_str())?,
                    None => table.remove(key.as_str())?,
                };
            }
            drop(table);
            transaction.commit()?;
            Ok(true)
        })
    }
}

impl Scan for Redb {
    fn scan(
        prefix: String,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<(String, String)>, Failure> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        walk(&prefix, after.as_deref(), |key, value| {
            let has_room = page.len() < limit as usize && bytes < PAGE_BYTES;
            if has_room {
                bytes += value.len();
                page.push((key.to_owned(), value.to_owned()));
            }
            has_room
        })?;
        Ok(page)
    }
}

triggerfish_sdk::export_storage!(Redb, Batch, Scan);
