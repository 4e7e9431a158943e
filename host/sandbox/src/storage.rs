//! A storage component as the gate's backend.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use triggerfish_store::{Backend, StoreError, Write};

use crate::bindings::{storage, storage_batch, storage_scan};
use crate::file_locks::FileLocks;
use crate::instance::{Instance, Role};
use crate::net::Authority;
use crate::{AdapterError, Configured, Failure, FailureKind, Grants, Sandbox, Slot};

const PAGE_RECORDS: u32 = 512;

struct Exports {
    basic: storage::Guest,
    batch: Option<storage_batch::Guest>,
    scan: Option<storage_scan::Guest>,
}

/// Work for the storage thread, which answers the caller itself.
type Job = Box<dyn for<'a> FnOnce(&'a mut Worker) -> BoxFuture<'a, ()> + Send>;

/// Owns the instance on a thread of its own, where it may block on the disk, and where a
/// caller that gives up cannot interrupt a commit.
struct Worker {
    sandbox: Sandbox,
    configured: Arc<Configured>,
    grants: Grants,
    directory: Option<PathBuf>,
    /// None at first and after any failure, so the next call starts afresh.
    instance: Option<Instance<Exports>>,
    locks: FileLocks,
}

/// What a call does to the store.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Reads,
    Writes,
}

impl Worker {
    /// A file that is yet to be made is locked from just before the first write.
    fn lock_files(&mut self, access: Access) -> Result<(), Failure> {
        let Some(folder) = &self.directory else { return Ok(()) };
        let names = &self.configured.package.manifest.locks;
        let locked = self.locks.take(folder, names, access == Access::Writes);
        locked.map_err(|why| Failure::new(FailureKind::Unavailable, why))
    }

    async fn take_instance(&mut self) -> Result<Instance<Exports>, AdapterError> {
        if let Some(instance) = self.instance.take() {
            return Ok(instance);
        }
        let role = Role::Storage { directory: self.directory.as_deref() };
        let grants = self.grants.clone();
        (self.sandbox)
            .instantiate(
                &self.configured,
                grants,
                Authority::Adapter,
                role,
                |linked, store, instance| {
                    let batch = storage_batch::GuestIndices::new(linked).ok();
                    let scan = storage_scan::GuestIndices::new(linked).ok();
                    Ok(Exports {
                        basic: storage::GuestIndices::new(linked)?.load(&mut *store, instance)?,
                        batch: batch.map(|batch| batch.load(&mut *store, instance)).transpose()?,
                        scan: scan.map(|scan| scan.load(&mut *store, instance)).transpose()?,
                    })
                },
            )
            .await
    }
}

impl Sandbox {
    /// Starts a storage component. `directory` is the folder that it was granted, if any.
    pub fn storage(
        &self,
        configured: Arc<Configured>,
        grants: Grants,
        directory: Option<PathBuf>,
    ) -> std::io::Result<Storage> {
        let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
        let mut worker = Worker {
            sandbox: self.clone(),
            configured,
            grants,
            directory,
            instance: None,
            locks: FileLocks::default(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("storage".into()).spawn(move || {
            runtime.block_on(async {
                while let Some(job) = queue.recv().await {
                    job(&mut worker).await;
                }
            });
        })?;
        Ok(Storage { jobs })
    }
}

/// A running storage component. Each call answers none if it lacks that interface.
pub struct Storage {
    jobs: mpsc::UnboundedSender<Job>,
}

impl Storage {
    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl for<'a> FnOnce(&'a mut Worker) -> BoxFuture<'a, Result<T, AdapterError>>
        + Send
        + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(|worker| {
            Box::pin(async {
                let result = work(worker).await.map_err(|error| match error {
                    // A backend has seen only sealed values, so its log is safe to show.
                    AdapterError::Stopped(stopped) => format!("{stopped} {}", stopped.log),
                    error => error.to_string(),
                });
                reply.send(result.map_err(|why| worker.grants.scrubbed(why))).ok();
            })
        });
        self.jobs.send(job).map_err(|_| StoreError::Closed)?;
        answer.await.map_err(|_| StoreError::Closed)?.map_err(StoreError::Backend)
    }

    async fn call<T: Send + 'static>(
        &self,
        access: Access,
        call: impl for<'a> FnOnce(&'a mut Instance<Exports>) -> BoxFuture<'a, Result<T, AdapterError>>
        + Send
        + 'static,
    ) -> Result<T, StoreError> {
        self.on_thread(move |worker| {
            Box::pin(async move {
                worker.lock_files(access)?;
                let mut instance = worker.take_instance().await?;
                let value = call(&mut instance).await?;
                worker.instance = Some(instance);
                Ok(value)
            })
        })
        .await
    }

    /// Drops the instance with no `close`, as a crash would.
    pub async fn abandon(&self) -> Result<(), StoreError> {
        self.on_thread(|worker| {
            worker.instance = None;
            Box::pin(async { Ok(()) })
        })
        .await
    }

    /// `storage.set` or `storage.delete` for each, in order.
    pub async fn write_each(&self, writes: Vec<Slot>) -> Result<(), StoreError> {
        self.call(Access::Writes, |instance| Box::pin(write_each(instance, writes))).await
    }

    /// `storage-batch.commit`.
    pub async fn commit_batch(
        &self,
        expected: Vec<Slot>,
        writes: Vec<Slot>,
    ) -> Result<Option<bool>, StoreError> {
        self.call(Access::Writes, |Instance { store, exports, meter }| {
            Box::pin(async move {
                let Some(batch) = &exports.batch else { return Ok(None) };
                Ok(Some(meter.run(batch.call_commit(store, &expected, &writes)).await??))
            })
        })
        .await
    }

    /// `storage-scan.scan`.
    pub async fn page(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Option<Vec<(String, String)>>, StoreError> {
        let (prefix, after) = (prefix.to_owned(), after.map(str::to_owned));
        self.call(Access::Reads, move |Instance { store, exports, meter }| {
            Box::pin(async move {
                let Some(scan) = &exports.scan else { return Ok(None) };
                Ok(Some(meter.run(scan.call_scan(store, &prefix, after.as_deref(), limit)).await??))
            })
        })
        .await
    }
}

async fn write_each(
    Instance { store, exports, meter }: &mut Instance<Exports>,
    writes: Vec<Slot>,
) -> Result<(), AdapterError> {
    for Slot { key, value } in &writes {
        match value {
            Some(value) => meter.run(exports.basic.call_set(&mut *store, key, value)).await??,
            None => meter.run(exports.basic.call_delete(&mut *store, key)).await??,
        }
    }
    Ok(())
}

#[async_trait::async_trait]
impl Backend for Storage {
    async fn get(&self, key: &str) -> Result<Option<String>, StoreError> {
        let key = key.to_owned();
        self.call(Access::Reads, |Instance { store, exports, meter }| {
            Box::pin(async move { Ok(meter.run(exports.basic.call_get(store, &key)).await??) })
        })
        .await
    }

    async fn list(&self, prefix: &str) -> Result<Vec<String>, StoreError> {
        let prefix = Some(prefix.to_owned()).filter(|prefix| !prefix.is_empty());
        self.call(Access::Reads, |Instance { store, exports, meter }| {
            Box::pin(async move {
                Ok(meter.run(exports.basic.call_list(store, prefix.as_deref())).await??)
            })
        })
        .await
    }

    async fn scan(
        &self,
        prefix: &str,
        after: Option<&str>,
    ) -> Result<Option<Vec<(String, String)>>, StoreError> {
        self.page(prefix, after, PAGE_RECORDS).await
    }

    async fn commit(&self, expected: Vec<Write>, writes: Vec<Write>) -> Result<(), StoreError> {
        let slots = |writes: Vec<Write>| {
            Vec::from_iter(writes.into_iter().map(|Write { key, value, .. }| Slot { key, value }))
        };
        let (expected, writes) = (slots(expected), slots(writes));
        let applied = self.call(Access::Writes, |instance| {
            Box::pin(async move {
                let Instance { store, exports: Exports { batch: Some(batch), .. }, meter } =
                    instance
                else {
                    return write_each(instance, writes).await.map(|()| true);
                };
                Ok(meter.run(batch.call_commit(store, &expected, &writes)).await??)
            })
        });
        applied.await?.then_some(()).ok_or(StoreError::Contended)
    }

    /// Any later call gets a new instance.
    async fn close(&self) -> Result<(), StoreError> {
        self.on_thread(|worker| {
            Box::pin(async {
                let _locks = std::mem::take(&mut worker.locks);
                let Some(Instance { store, exports, meter }) = &mut worker.instance.take() else {
                    return Ok(());
                };
                Ok(meter.run(exports.basic.call_close(store)).await??)
            })
        })
        .await
    }
}
