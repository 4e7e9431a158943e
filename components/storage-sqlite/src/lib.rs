//! Storage in a SQLite file. WASI has no file locks, so the host holds one.

mod file;

use rusqlite::{Connection, OptionalExtension};
use triggerfish_sdk::Failure;
use triggerfish_sdk::storage::{Backend, KeyRange, Page, Slot, Writes};

use file::{File, explain};

const GET: &str = "SELECT value FROM kv WHERE key = ?1";
// A range's end is not UTF-8, so it is bound as a blob, and every text sorts before any blob.
const LIST: &str = "SELECT key FROM kv WHERE key >= ?1 AND key < CAST(?2 AS TEXT)";
const SCAN: &str =
    "SELECT key, value FROM kv WHERE key >= ?1 AND key < CAST(?2 AS TEXT) ORDER BY key";
const SET: &str = "INSERT INTO kv VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET value = ?2";
const DELETE: &str = "DELETE FROM kv WHERE key = ?1";

struct Sqlite(File);

impl Sqlite {
    /// A database that has never been written to reads as empty.
    fn read<T: Default>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Failure> {
        self.0.for_reading().map_or_else(|| Ok(T::default()), work).map_err(explain)
    }

    fn write(&mut self, writes: &Writes) -> rusqlite::Result<()> {
        let transaction = self.0.for_writing(writes)?.transaction()?;
        for (key, value) in writes {
            match value {
                Some(value) => transaction.prepare_cached(SET)?.execute([key, value])?,
                None => transaction.prepare_cached(DELETE)?.execute([key])?,
            };
        }
        transaction.commit()
    }
}

impl Backend for Sqlite {
    fn open() -> Result<Sqlite, Failure> {
        File::open().map(Sqlite)
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Failure> {
        self.read(|database| {
            database.prepare_cached(GET)?.query_row([key], |row| row.get(0)).optional()
        })
    }

    fn list(&mut self, range: &KeyRange) -> Result<Vec<String>, Failure> {
        self.read(|database| {
            let mut statement = database.prepare_cached(LIST)?;
            statement.query_map((range.start(), range.end()), |row| row.get(0))?.collect()
        })
    }

    fn scan(&mut self, range: &KeyRange, page: &mut Page) -> Result<(), Failure> {
        self.read(|database| {
            let mut statement = database.prepare_cached(SCAN)?;
            let mut rows = statement.query((range.start(), range.end()))?;
            while page.room() > 0
                && let Some(row) = rows.next()?
            {
                page.push(row.get(0)?, row.get(1)?);
            }
            Ok(())
        })
    }

    // Nothing else has the file open, so what was checked still holds at the write.
    fn commit(&mut self, expected: &[Slot], writes: Writes) -> Result<bool, Failure> {
        let holds = self.holds(expected)?;
        if holds && !writes.is_empty() {
            self.write(&writes).map_err(explain)?;
        }
        Ok(holds)
    }

    fn close(self: Box<Self>) -> Result<(), Failure> {
        self.0.close()
    }
}

triggerfish_sdk::export_backend!(Sqlite);
