//! The record that marks a store as Triggerfish's, and says which format it is in.

use serde::{Deserialize, Serialize};

use crate::sealed::Sealed;
use crate::{Backend, Result, Sealer, StoreError, Write, random_id};

pub(crate) const KEY: &str = "meta:format";
const VERSION: u32 = 1;

/// The one value that is stored in the clear, so that it can be read without a key.
#[derive(Serialize, Deserialize)]
pub struct Header {
    triggerfish_format: u32,
    /// The store's random id, encrypted. Opening it shows that the key is the right one.
    #[serde(default)]
    sealed_id: String,
    /// While a store is being copied into this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) incomplete: bool,
}

impl Header {
    /// The header, or none if the store is empty. Changes nothing.
    pub async fn read(backend: &dyn Backend) -> Result<Option<Header>> {
        let mut text = backend.get(KEY).await?;
        if text.is_none() {
            let is_empty = match backend.scan("", None).await? {
                Some(page) => page.is_empty(),
                None => backend.list("").await?.is_empty(),
            };
            if is_empty {
                return Ok(None);
            }
            // Another node of a cluster may have just marked it.
            text = backend.get(KEY).await?;
        }
        Header::parse(&text.ok_or(StoreError::Foreign)?).map(Some)
    }

    pub(crate) fn parse(text: &str) -> Result<Header> {
        #[derive(Deserialize)]
        struct AnyVersion {
            triggerfish_format: u32,
        }
        match serde_json::from_str(text) {
            Ok(AnyVersion { triggerfish_format: newer }) if newer > VERSION => {
                Err(StoreError::NewerFormat(newer))
            }
            _ => serde_json::from_str(text).map_err(|_| StoreError::Foreign),
        }
    }

    pub(crate) fn new(store: &Sealed, id: &str) -> Result<Header> {
        let sealed_id = store.sealer.seal(KEY, id.as_bytes())?;
        Ok(Header { triggerfish_format: VERSION, sealed_id, incomplete: false })
    }

    /// Marks an empty store, unless another node is first, and returns its id.
    pub(crate) async fn create(store: &Sealed) -> Result<String> {
        let id = random_id::<16>()?;
        let header = Header::new(store, &id)?.write();
        if store.commit_if(vec![Write::absent(KEY.to_owned())], vec![header]).await? {
            return Ok(id);
        }
        Header::read(&*store.backend()).await?.ok_or(StoreError::Contended)?.store_id(&store.sealer)
    }

    /// Each copy encrypts its id with a new nonce, so equal ciphertexts mean the same store.
    pub(crate) fn is_same_as(&self, other: &Header) -> bool {
        self.sealed_id == other.sealed_id
    }

    pub(crate) fn write(&self) -> Write {
        Write { key: KEY.to_owned(), value: Some(serde_json::json!(self).to_string()) }
    }

    pub(crate) fn store_id(&self, sealer: &Sealer) -> Result<String> {
        let id = sealer.open(KEY, &self.sealed_id).ok_or(StoreError::WrongKey)?;
        String::from_utf8(id).map_err(|_| StoreError::WrongKey)
    }
}
