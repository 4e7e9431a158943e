//! Policy components: an extra check at the hooks. Implement [`Check`], and use
//! [`export_policy!`](crate::export_policy). There is no clock, randomness or printing, so use a
//! `BTreeMap` instead of a `HashMap`.

pub use crate::policy_world::exports::triggerfish::api::policy_check::{
    Action, Guest as Check, Question,
};

/// Exports a type that implements [`Check`] as this component's policy check.
#[macro_export]
macro_rules! export_policy {
    ($check:ident) => {
        $crate::policy_world::export_policy_world!($check with_types_in $crate::policy_world);
    };
}
