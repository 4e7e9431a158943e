//! Storage in a redb file. WASI has no file locks; the host's lock on the home stands in.

mod file;

use redb::ReadableTable;
use triggerfish_sdk::Failure;
use triggerfish_sdk::storage::{Backend, KeyRange, Page, Slot, Writes};

use file::{File, explain};

struct Redb(File);

impl Redb {
    /// Visits the records in `range`, until `visit` returns false.
    fn walk(
        &self,
        range: &KeyRange,
        mut visit: impl FnMut(&str, &str) -> bool,
    ) -> Result<(), Failure> {
        let Some(table) = self.0.table().map_err(explain)? else { return Ok(()) };
        for record in table.range(range.start().as_str()..).map_err(explain)? {
            let (key, value) = record.map_err(explain)?;
            if !range.contains(key.value()) || !visit(key.value(), value.value()) {
                break;
            }
        }
        Ok(())
    }
}

impl Backend for Redb {
    fn open() -> Result<Redb, Failure> {
        File::open().map(Redb)
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Failure> {
        let Some(table) = self.0.table().map_err(explain)? else { return Ok(None) };
        Ok(table.get(key).map_err(explain)?.map(|value| value.value().to_owned()))
    }

    fn list(&mut self, range: &KeyRange) -> Result<Vec<String>, Failure> {
        let mut keys = Vec::new();
        self.walk(range, |key, _| {
            keys.push(key.to_owned());
            true
        })?;
        Ok(keys)
    }

    fn scan(&mut self, range: &KeyRange, page: &mut Page) -> Result<(), Failure> {
        self.walk(range, |key, value| {
            let has_room = page.room() > 0;
            if has_room {
                page.push(key.to_owned(), value.to_owned());
            }
            has_room
        })
    }

    // Nothing else has the file open, so what was checked still holds at the write.
    fn commit(&mut self, expected: &[Slot], writes: Writes) -> Result<bool, Failure> {
        let holds = self.holds(expected)?;
        if holds && !writes.is_empty() {
            self.0.write(&writes).map_err(explain)?;
        }
        Ok(holds)
    }

    fn close(self: Box<Self>) -> Result<(), Failure> {
        match self.0 {
            File::Writable(database) => database.close().map_err(explain),
            File::Absent | File::ReadOnly(_) => Ok(()),
        }
    }
}

triggerfish_sdk::export_backend!(Redb);
