//! The operating system's keychain.

use anyhow::{Context, Result, anyhow, bail};
use keyring::Entry;
use zeroize::Zeroizing;

use crate::home::variable;

const SERVICE: &str = "triggerfish";

pub(crate) async fn get(name: String) -> Result<Option<Zeroizing<String>>> {
    with_entry(name, |entry| match entry.get_password() {
        Err(keyring::Error::NoEntry) => Ok(None),
        found => found.map(|text| Some(Zeroizing::new(text))),
    })
    .await
}

pub(crate) async fn set(name: String, text: Zeroizing<String>) -> Result<()> {
    with_entry(name, move |entry| entry.set_password(&text)).await
}

pub(crate) async fn delete(name: String) -> Result<()> {
    with_entry(name, |entry| entry.delete_credential()).await
}

/// The names of all of this program's entries.
pub(crate) async fn names() -> Result<Vec<String>> {
    // Making an entry is what connects to the keychain.
    with_entry(SERVICE.to_owned(), |_| {
        let entries = keyring_core::Entry::search(&[("service", SERVICE)].into())?;
        Ok(entries.iter().filter_map(|entry| Some(entry.get_specifiers()?.1)).collect())
    })
    .await
}

/// A keychain may block for as long as a person takes to unlock it.
async fn with_entry<T: Send + 'static>(
    name: String,
    act: impl FnOnce(Entry) -> keyring::Result<T> + Send + 'static,
) -> Result<T> {
    if variable("TRIGGERFISH_KEYCHAIN").is_some_and(|value| value == "off") {
        bail!("the keychain is not used while TRIGGERFISH_KEYCHAIN=off");
    }
    let result = tokio::task::spawn_blocking(move || act(Entry::new(SERVICE, &name)?)).await?;
    result.map_err(|error| anyhow!("{error}")).context("the keychain is locked or not running")
}
