//! Where in a request a service wants its secret.

use std::fmt;

use http::header::{AUTHORIZATION, HeaderName};
use serde::Deserialize;
use serde_json::Value;

pub(super) const PATH_PLACEHOLDER: &str = "{secret}";

/// Unstated, it is a bearer token.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Written")]
pub enum Auth {
    Header {
        name: HeaderName,
        prefix: String,
    },
    /// As the password of this user. With none, the secret is `USER:PASSWORD`.
    Basic(Option<String>),
    /// As this query field.
    Query(String),
    /// In this segment, which is put right after the base URL.
    Path(String),
    /// Never sent. The secret is `KEY_ID:SECRET_KEY`, and then perhaps `:SESSION_TOKEN`.
    SigV4 {
        service: String,
        region: String,
    },
}

impl Default for Auth {
    fn default() -> Auth {
        Auth::Header { name: AUTHORIZATION, prefix: "Bearer ".to_owned() }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    header: Option<String>,
    prefix: Option<String>,
    basic: Option<Value>,
    query: Option<String>,
    path: Option<String>,
    sigv4: Option<String>,
    region: Option<String>,
}

impl TryFrom<Written> for Auth {
    type Error = &'static str;

    fn try_from(auth: Written) -> Result<Auth, Self::Error> {
        match (
            (auth.header, auth.prefix),
            auth.basic,
            auth.query,
            auth.path,
            (auth.sigv4, auth.region),
        ) {
            ((Some(name), prefix), None, None, None, (None, None)) => Ok(Auth::Header {
                name: name.parse().map_err(|_| "`header` is not the name of a header")?,
                prefix: prefix.unwrap_or_default(),
            }),
            (
                (None, None),
                Some(user @ (Value::String(_) | Value::Bool(true))),
                None,
                None,
                (None, None),
            ) => Ok(Auth::Basic(user.as_str().map(str::to_owned))),
            ((None, None), None, Some(field), None, (None, None)) => Ok(Auth::Query(field)),
            ((None, None), None, None, Some(segment), (None, None))
                if segment.contains(PATH_PLACEHOLDER) =>
            {
                Ok(Auth::Path(segment))
            }
            ((None, None), None, None, None, (Some(service), Some(region))) => {
                Ok(Auth::SigV4 { service, region })
            }
            _ => Err(
                "`auth` takes one of: `header` (and a `prefix`), `basic`, `query`, a `path` that holds \
                      {secret}, or `sigv4` and `region`",
            ),
        }
    }
}

impl Auth {
    /// What the secret looks like, where it is more than a token.
    pub fn form(&self) -> Option<&'static str> {
        match self {
            Auth::Basic(None) => Some("USER:PASSWORD"),
            Auth::SigV4 { .. } => Some("KEY_ID:SECRET_KEY"),
            _ => None,
        }
    }
}

/// Connections are stored under these words, so they cannot change.
impl fmt::Display for Auth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Auth::Header { name, .. } => write!(formatter, "the `{name}` header"),
            Auth::Basic(_) => formatter.write_str("Basic authentication"),
            Auth::Query(field) => write!(formatter, "the `{field}` query field"),
            Auth::Path(segment) => write!(formatter, "the path, as `{segment}`"),
            Auth::SigV4 { service, .. } => write!(formatter, "a signature for `{service}`"),
        }
    }
}
