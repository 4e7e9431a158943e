//! Records of one type under one key prefix.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sealed::Scan;
use crate::{Result, Store, StoreError, Write};

/// Records by id. An id is stored in the clear, so user text in one must be blinded.
pub struct Table<T> {
    pub(crate) store: Store,
    prefix: &'static str,
    value: PhantomData<fn() -> T>,
}

/// One record from a scan.
pub struct Row<T> {
    /// Its id.
    pub id: String,
    /// An error if it is damaged.
    pub value: Result<T>,
    /// Its stored size.
    pub bytes: usize,
}

/// A scan, which holds one page at a time.
pub struct Rows<'a, T>(&'a Table<T>, Scan<'a>);

/// Differs after each write of a record, even of an equal value.
#[derive(Clone, PartialEq)]
pub struct Version(String);

impl Store {
    /// The records whose keys start with `prefix`.
    pub fn table<T>(&self, prefix: &'static str) -> Table<T> {
        Table { store: self.clone(), prefix, value: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Table<T> {
    /// The record with this id.
    pub async fn get(&self, id: &str) -> Result<Option<T>> {
        self.store.sealed().get(&self.key(id)).await
    }

    /// Likewise, with its version.
    pub async fn get_versioned(&self, id: &str) -> Result<Option<(T, Version)>> {
        let (sealed, key) = (self.store.sealed(), self.key(id));
        let Some(text) = sealed.backend().get(&key).await? else { return Ok(None) };
        Ok(Some((sealed.open(&key, &text)?, Version(text))))
    }

    /// The write that stores `value`.
    pub fn put(&self, id: &str, value: &T) -> Result<Write> {
        self.store.sealed().put(self.key(id), value)
    }

    /// The write that stores `value`, or with none deletes the record.
    pub fn write(&self, id: &str, value: Option<&T>) -> Result<Write> {
        value.map_or_else(|| Ok(self.delete(id)), |value| self.put(id, value))
    }

    /// Commits that write.
    pub async fn set(&self, id: &str, value: Option<&T>) -> Result<()> {
        self.store.commit(vec![self.write(id, value)?]).await
    }

    /// The records whose ids start with `start` and sort after `after`, in order.
    pub fn scan(&self, start: &str, after: Option<&str>) -> Rows<'_, T> {
        Rows(self, self.store.sealed().scan(&self.key(start), after.map(|id| self.key(id))))
    }

    /// Every record whose id starts with `start`, in order.
    pub async fn rows(&self, start: &str) -> Result<Vec<Row<T>>> {
        let (mut scan, mut rows) = (self.scan(start, None), Vec::new());
        while let Some(row) = scan.next().await? {
            rows.push(row);
        }
        Ok(rows)
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Table<T> {
        self.store.table(self.prefix)
    }
}

impl<T> Table<T> {
    /// The ids that start with `start`, in order.
    pub async fn ids(&self, start: &str) -> Result<Vec<String>> {
        let keys = self.store.sealed().keys(&self.key(start)).await?;
        Ok(keys.into_iter().map(|mut key| key.split_off(self.prefix.len())).collect())
    }

    /// The version of the record with this id.
    pub async fn version(&self, id: &str) -> Result<Option<Version>> {
        Ok(self.store.sealed().backend().get(&self.key(id)).await?.map(Version))
    }

    /// The write that deletes a record.
    pub fn delete(&self, id: &str) -> Write {
        Write::delete(self.key(id))
    }

    /// The writes that delete the records whose ids start with `start`, last first.
    pub async fn delete_all(&self, start: &str) -> Result<Vec<Write>> {
        Ok(self.ids(start).await?.iter().rev().map(|id| self.delete(id)).collect())
    }

    /// Deletes the records whose ids sort before `first_kept`, and counts them.
    pub async fn delete_before(&self, first_kept: &str) -> Result<u64> {
        self.store.delete_before(self.prefix, &self.key(first_kept)).await
    }

    /// The error for a record that should exist and does not.
    pub fn missing(&self, id: &str) -> StoreError {
        StoreError::Damaged(self.key(id))
    }

    fn key(&self, id: &str) -> String {
        [self.prefix, id].concat()
    }
}

/// The type of a table's records if they are not JSON.
pub enum Blob {}

impl Table<Blob> {
    /// The record with this id, which must exist.
    pub async fn get_bytes(&self, id: &str) -> Result<Vec<u8>> {
        let (sealed, key) = (self.store.sealed(), self.key(id));
        let text = sealed.backend().get(&key).await?;
        text.and_then(|text| sealed.sealer.open(&key, &text)).ok_or(StoreError::Damaged(key))
    }

    /// The write that stores `bytes`.
    pub fn put_bytes(&self, id: &str, bytes: &[u8]) -> Result<Write> {
        self.store.sealed().put_bytes(self.key(id), bytes)
    }
}

impl<T: DeserializeOwned> Rows<'_, T> {
    /// None at the end.
    pub async fn next(&mut self) -> Result<Option<Row<T>>> {
        let Some((mut key, text)) = self.1.next().await? else { return Ok(None) };
        let value = self.0.store.sealed().open(&key, &text);
        Ok(Some(Row { id: key.split_off(self.0.prefix.len()), value, bytes: text.len() }))
    }
}

impl Write {
    /// Whether one of the two would undo the other.
    pub fn is_to_same_record(&self, other: &Write) -> bool {
        self.key == other.key
    }

    /// The version that the record will have. None for a deletion.
    pub fn version(&self) -> Option<Version> {
        self.value.clone().map(Version)
    }
}
