//! Addresses that are safe to put in a header or an SMTP command.

use std::fmt;

use serde::Deserialize;

const MAX_BYTES: usize = 254;

/// ASCII, in lower case, with no quoting.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    pub fn parse(text: &str) -> Option<Address> {
        let (local, domain) = text.split_once('@')?;
        let is_made_of = |part: &str, marks: &[u8]| {
            !part.is_empty()
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
        };
        // `%` and `!` are left out because some servers route by them.
        let is_plain = is_made_of(local, b".#$&'*+-/=?^_`{|}~") && is_made_of(domain, b".-");
        (is_plain && text.len() <= MAX_BYTES).then(|| Address(text.to_ascii_lowercase()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn local_part(&self) -> &str {
        self.0.split_once('@').unwrap_or_default().0
    }

    pub fn domain(&self) -> &str {
        self.0.split_once('@').unwrap_or_default().1
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Address, &'static str> {
        Address::parse(text.trim()).ok_or("`address` must be a bare one, like agent@example.com")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
