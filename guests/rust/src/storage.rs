//! Storage backends.
//!
//! Implement [`Storage`] and use [`export_storage!`](crate::export_storage). For atomic
//! commits and paged reads, implement the three traits in [`full`] instead.

pub use crate::storage_world::exports::triggerfish::api::storage::Guest as Storage;

/// The world with both optional interfaces, for [`export_full_storage!`](crate::export_full_storage).
pub mod full {
    pub use crate::full_storage_world::exports::triggerfish::api::storage::Guest as Storage;
    pub use crate::full_storage_world::exports::triggerfish::api::storage_batch::{Guest as Batch, Slot};
    pub use crate::full_storage_world::exports::triggerfish::api::storage_scan::Guest as Scan;
}

/// Makes a type that implements [`Storage`] this component's backend.
#[macro_export]
macro_rules! export_storage {
    ($backend:ident) => {
        $crate::storage_world::export_storage_world!($backend with_types_in $crate::storage_world);
    };
}

/// Makes a type that implements the traits in [`full`] this component's backend.
#[macro_export]
macro_rules! export_full_storage {
    ($backend:ident) => {
        $crate::full_storage_world::export_full_storage_world!(
            $backend with_types_in $crate::full_storage_world
        );
    };
}
