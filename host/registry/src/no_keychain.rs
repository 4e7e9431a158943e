//! In place of the keychain, in a build for machines that have none.

use anyhow::{Result, anyhow};
use zeroize::Zeroizing;

fn absent<T>() -> Result<T> {
    Err(anyhow!("this build has no keychain"))
}

pub(crate) async fn get(_: String) -> Result<Option<Zeroizing<String>>> {
    absent()
}

pub(crate) async fn set(_: String, _: Zeroizing<String>) -> Result<()> {
    absent()
}

pub(crate) async fn delete(_: String) -> Result<()> {
    absent()
}

pub(crate) async fn names() -> Result<Vec<String>> {
    absent()
}
