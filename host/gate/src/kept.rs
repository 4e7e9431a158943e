//! A copy in memory of something stored, read again whenever it may be out of date.

use std::ops::{Deref, DerefMut};

use tokio::sync::{Mutex, MutexGuard};

use crate::{Gate, Lease, StoreError, Write};

/// What can be [`Kept`].
pub trait Stored: Default {
    /// Names it among a cluster's leases and stamps.
    const TOPIC: &str;

    /// Reads it.
    fn load(gate: &Gate) -> impl Future<Output = Result<Self, StoreError>> + Send;
}

/// Loaded when it is first needed.
#[derive(Default)]
pub struct Kept<T>(Mutex<Copy<T>>);

#[derive(Default)]
struct Copy<T> {
    value: T,
    /// False at first, and from the start of a commit until it is known to have been made.
    is_sound: bool,
    stamp: Option<String>,
}

/// The copy, which nothing else in this process can use meanwhile.
pub struct Reading<'a, T>(MutexGuard<'a, Copy<T>>);

/// Likewise, and no other node can change it.
pub struct Changing<'a, T> {
    copy: MutexGuard<'a, Copy<T>>,
    gate: &'a Gate,
    _lease: Option<Lease>,
}

impl<T: Stored> Kept<T> {
    /// As storage has it now.
    pub async fn read(&self, gate: &Gate) -> Result<Reading<'_, T>, StoreError> {
        // Asked for first, so that a change during the load shows the next time.
        let stamp = match gate.cluster() {
            Some(cluster) => cluster.stamp(T::TOPIC).await?,
            None => None,
        };
        let mut copy = self.0.lock().await;
        if !copy.is_sound || copy.stamp != stamp {
            gate.settle().await?;
            *copy = Copy { value: T::load(gate).await?, is_sound: true, stamp };
        }
        Ok(Reading(copy))
    }

    /// Likewise, to change it.
    pub async fn change<'a>(&'a self, gate: &'a Gate) -> Result<Changing<'a, T>, StoreError> {
        let _lease = gate.lease(T::TOPIC).await?;
        Ok(Changing { copy: self.read(gate).await?.0, gate, _lease })
    }
}

impl<T: Stored> Changing<'_, T> {
    /// Makes `writes` durable. The caller then changes the copy to match.
    pub async fn commit(&mut self, mut writes: Vec<Write>) -> Result<(), StoreError> {
        let stamp = self.gate.cluster().map(|cluster| cluster.new_stamp(T::TOPIC)).transpose()?;
        writes.extend(stamp.clone());
        self.copy.is_sound = false;
        self.gate.commit(None, writes).await?;
        (self.copy.is_sound, self.copy.stamp) = (true, stamp.and_then(|stamp| stamp.value));
        Ok(())
    }
}

impl<T> Deref for Reading<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

/// For one that is loaded a piece at a time.
impl<T> DerefMut for Reading<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}

impl<T> Deref for Changing<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.copy.value
    }
}

impl<T> DerefMut for Changing<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.copy.value
    }
}
