//! The smallest whole backend: the five basic calls, over a map.

use std::cell::RefCell;
use std::collections::BTreeMap;

use triggerfish_sdk::Failure;
use triggerfish_sdk::storage::Storage;

thread_local! {
    static RECORDS: RefCell<BTreeMap<String, String>> = const { RefCell::new(BTreeMap::new()) };
}

struct Memory;

impl Storage for Memory {
    fn set(key: String, value: String) -> Result<(), Failure> {
        RECORDS.with_borrow_mut(|records| records.insert(key, value));
        Ok(())
    }

    fn get(key: String) -> Result<Option<String>, Failure> {
        Ok(RECORDS.with_borrow(|records| records.get(&key).cloned()))
    }

    fn delete(key: String) -> Result<(), Failure> {
        RECORDS.with_borrow_mut(|records| records.remove(&key));
        Ok(())
    }

    fn list(prefix: Option<String>) -> Result<Vec<String>, Failure> {
        let prefix = prefix.unwrap_or_default();
        Ok(RECORDS.with_borrow(|records| {
            let from_prefix = records.range(prefix.clone()..).map(|(key, _)| key);
            from_prefix.take_while(|key| key.starts_with(&prefix)).cloned().collect()
        }))
    }

    fn close() -> Result<(), Failure> {
        Ok(())
    }
}

triggerfish_sdk::export_storage!(Memory);
