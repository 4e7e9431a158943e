//! The record that marks a store as Triggerfish's, and says which format it is in.

use serde::{Deserialize, Serialize};

use crate::{Backend, Store, StoreError, Write, random_id};

const KEY: &str = "meta:format";
const VERSION: u32 = 1;

/// The one value that is stored in the clear, so that it can be read without a key.
#[derive(Serialize, Deserialize)]
pub struct Header {
    triggerfish_format: u32,
    /// The store's random id, sealed. Opening it shows that the key is the right one.
    #[serde(default)]
    sealed_id: String,
}

impl Header {
    /// The header, or none if the store is empty. Changes nothing.
    pub async fn read(backend: &dyn Backend) -> Result<Option<Header>, StoreError> {
        let Some(text) = backend.get(KEY).await? else {
            let is_empty = match backend.scan("", None).await? {
                Some(page) => page.is_empty(),
                None => backend.list("").await?.is_empty(),
            };
            return if is_empty { Ok(None) } else { Err(StoreError::Foreign) };
        };
        let header: Header = serde_json::from_str(&text).map_err(|_| StoreError::Foreign)?;
        if header.triggerfish_format > VERSION {
            return Err(StoreError::NewerFormat(header.triggerfish_format));
        }
        Ok(Some(header))
    }

    /// Marks an empty store, and returns its new id.
    pub(crate) async fn create(store: &Store) -> Result<String, StoreError> {
        let id = random_id::<16>()?;
        let sealed_id = store.sealer.seal(KEY, id.as_bytes())?;
        let value = serde_json::to_string(&Header { triggerfish_format: VERSION, sealed_id }).ok();
        store.backend.commit(vec![Write { key: KEY.to_owned(), value }]).await?;
        Ok(id)
    }

    pub(crate) fn store_id(&self, store: &Store) -> Result<String, StoreError> {
        (store.sealer.open(KEY, &self.sealed_id))
            .and_then(|id| String::from_utf8(id).ok())
            .ok_or(StoreError::WrongKey)
    }
}
