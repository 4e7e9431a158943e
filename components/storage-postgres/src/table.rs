//! The SQL. Keys and values are `bytea`, which holds NUL and sorts by bytes in any locale.

use postgres_protocol::escape::escape_literal;
use triggerfish_sdk::Failure;
use triggerfish_sdk::storage::{KeyRange, PAGE_BYTES, Slot, Writes};

use crate::errors::misconfigured;
use crate::statement::{STAGED, Statement, Transaction};

/// PostgreSQL would silently cut a longer name short.
const NAME_BYTES: usize = 63;
const SHAPE: &str = "key bytea PRIMARY KEY, value bytea";
pub const APPLIED: &str = "applied";

pub struct Table {
    quoted: String,
}

impl Table {
    pub fn named(name: &str) -> Result<Table, Failure> {
        if !(1..=NAME_BYTES).contains(&name.len()) || name.contains('\0') {
            return Err(misconfigured(format!(
                "`table` must be a name of 1 to {NAME_BYTES} bytes"
            )));
        }
        Ok(Table { quoted: format!("\"{}\"", name.replace('"', "\"\"")) })
    }

    /// Yields one row, for [`check_shape`](Table::check_shape), if anything has the table's name.
    pub fn describe(&self) -> Statement {
        Statement::new(
            "SELECT coalesce(string_agg(
                 attname || ' ' || format_type(atttypid, NULL)
                     || CASE WHEN conkey = ARRAY[attnum] THEN ' PRIMARY KEY' ELSE '' END,
                 ', ' ORDER BY attnum) FILTER (WHERE attnum > 0 AND NOT attisdropped), '')
             FROM pg_attribute LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'
             WHERE attrelid = to_regclass($1::text) GROUP BY attrelid",
        )
        .bind(self.quoted.as_str())
    }

    pub fn check_shape(&self, shape: &str) -> Result<(), Failure> {
        if shape == SHAPE {
            return Ok(());
        }
        Err(misconfigured(format!(
            "the table {} is another program's: it has ({shape:.200}). Set `table` to a new name, \
             or use another database",
            self.quoted
        )))
    }

    pub fn get(&self, key: &str) -> Statement {
        Statement::new(format!("SELECT value FROM {} WHERE key = $1", self.quoted)).bind(key)
    }

    pub fn list(&self, range: &KeyRange) -> Statement {
        Statement::new(format!("SELECT key FROM {} WHERE key >= $1 AND key < $2", self.quoted))
            .bind(range.start())
            .bind(range.end())
    }

    /// The server cuts the page. It knows a value's length without fetching the value.
    pub fn scan(&self, range: &KeyRange, limit: usize) -> Statement {
        Statement::new(format!(
            "SELECT key, value FROM (
                 SELECT key, value, sum(length(value)) OVER (ORDER BY key) - length(value) AS filled
                 FROM {} WHERE key >= $1 AND key < $2 ORDER BY key LIMIT {limit}
             ) AS page WHERE filled < {PAGE_BYTES} ORDER BY key",
            self.quoted
        ))
        .bind(range.start())
        .bind(range.end())
    }

    pub fn create(&self) -> Transaction {
        let sql = format!("CREATE TABLE IF NOT EXISTS {} ({SHAPE} NOT NULL)", self.quoted);
        self.in_turn(None, &sql)
    }

    /// The last row is [`APPLIED`] if `expected` held.
    pub fn commit(&self, expected: &[Slot], writes: &Writes) -> Result<Transaction, Failure> {
        let table = &self.quoted;
        let statement = Statement::new(format!(
            "WITH held AS (
                 SELECT WHERE NOT EXISTS (
                     SELECT FROM unnest($1::bytea[], $2::bytea[]) AS expected (key, value)
                     WHERE expected.value IS DISTINCT FROM
                         (SELECT value FROM {table} AS found WHERE found.key = expected.key))
             ), writes AS (
                 SELECT key, value FROM held, unnest($3::bytea[], $4::bytea[]) AS slot (key, value)
             ), deleted AS (
                 DELETE FROM {table}
                 WHERE key = ANY (ARRAY(SELECT key FROM writes WHERE value IS NULL))
             ), stored AS (
                 INSERT INTO {table} SELECT key, value FROM writes WHERE value IS NOT NULL
                 ON CONFLICT (key) DO UPDATE SET value = excluded.value
             ) SELECT coalesce((SELECT '{APPLIED}' FROM held), 'declined')"
        ))
        .bind_array(expected.iter().map(|slot| Some(slot.key.as_str())))?
        .bind_array(expected.iter().map(|slot| slot.value.as_deref()))?
        .bind_array(writes.keys().map(|key| Some(key.as_str())))?
        .bind_array(writes.values().map(Option::as_deref))?;
        // A portal with a `WITH` that writes takes its snapshot when it is fetched from, which is
        // under the lock. One that only reads would have taken it when it was bound.
        Ok(self.in_turn(Some(statement), &format!("FETCH ALL FROM {STAGED}")))
    }

    /// Writers take turns under one lock, because a key that is expected to be absent has no row
    /// to lock. At READ COMMITTED `work` then sees all that the writers before it did.
    ///
    /// The lock is taken and released within the script, so a client that stalls never holds it.
    fn in_turn(&self, staged: Option<Statement>, work: &str) -> Transaction {
        // The server gives up on the lock before the client gives up on the server, so a commit
        // that was reported as failed is not left waiting to happen.
        let script = format!(
            "SET LOCAL lock_timeout = '20s';
             SELECT set_config('synchronous_commit',
                     replace(current_setting('synchronous_commit'), 'off', 'on'), true),
                 pg_advisory_xact_lock(hashtext('triggerfish'), hashtext({}));
             {work}",
            escape_literal(&self.quoted)
        );
        Transaction { staged, script }
    }
}
