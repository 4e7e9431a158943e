//! A backend in memory, which a test can read, change and break.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use triggerfish_store::{
    Backend, Header, Joining, MasterKey, Member, Store, StoreError, Write, lock,
};

#[derive(Default)]
pub struct Memory {
    pub records: Mutex<BTreeMap<String, String>>,
    pub is_failing: AtomicBool,
}

impl Memory {
    /// With a `node`, as a member of a cluster.
    pub async fn open(self: &Arc<Memory>, node: Option<&str>) -> Result<Store, StoreError> {
        let member = node.map(|name| Member { name: name.to_owned(), lease_seconds: 60 });
        let joining = member.map(|member| Joining { member, monitor: self.clone() });
        let key = MasterKey::from_text(&"ab".repeat(32))?;
        Store::open(self.clone(), Header::read(&**self).await?, &key, None, joining).await
    }
}

#[async_trait::async_trait]
impl Backend for Memory {
    async fn get(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(lock(&self.records).get(key).cloned())
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, StoreError> {
        Ok(lock(&self.records).keys().filter(|key| key.starts_with(prefix)).cloned().collect())
    }

    async fn scan(
        &self,
        _: &str,
        _: Option<&str>,
    ) -> Result<Option<Vec<(String, String)>>, StoreError> {
        Ok(None)
    }

    async fn commit(&self, expected: Vec<Write>, writes: Vec<Write>) -> Result<(), StoreError> {
        let mut records = lock(&self.records);
        if self.is_failing.load(Ordering::SeqCst) {
            return Err(StoreError::Backend("it is down".to_owned()));
        } else if expected.iter().any(|one| records.get(&one.key) != one.value.as_ref()) {
            return Err(StoreError::Contended);
        }
        for Write { key, value, .. } in writes {
            records.remove(&key);
            records.extend(value.map(|value| (key, value)));
        }
        Ok(())
    }

    async fn close(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
