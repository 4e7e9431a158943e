//! Secrets, and the one place in a request where each is put.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;
use zeroize::Zeroizing;

use crate::{Name, Service};

const PATH_PLACEHOLDER: &str = "{secret}";
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Tokens that go in paths often hold a colon, which servers expect unencoded.
const PATH_SEGMENT: &AsciiSet = &UNRESERVED.remove(b':');

/// A token or password. Only this module reads it.
#[derive(Clone)]
pub struct Secret(Arc<Zeroizing<String>>);

impl Secret {
    /// Trims `text`, since a pasted token often brings its newline along.
    pub fn new(text: &str) -> Result<Secret, &'static str> {
        match text.trim() {
            "" => Err("it is empty"),
            text if text.len() > 16 << 10 => Err("it is longer than 16 KiB"),
            text if text.contains(char::is_control) => Err("it must be one line of text"),
            text => Ok(Secret(Arc::new(Zeroizing::new(text.to_owned())))),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// How the config names a secret without holding it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SecretRef {
    /// `secret:NAME`, as given to `triggerfish secret set`.
    Stored(Name),
    /// `env:NAME`.
    Environment(Name),
}

impl FromStr for SecretRef {
    type Err = String;

    fn from_str(text: &str) -> Result<SecretRef, String> {
        let named =
            |prefix| Name::try_from(text.trim().strip_prefix(prefix)?.trim().to_owned()).ok();
        (named("secret:").map(SecretRef::Stored))
            .or_else(|| named("env:").map(SecretRef::Environment))
            .ok_or_else(|| {
                "the config holds no secrets. Run `triggerfish secret set NAME` and write \
                 \"secret:NAME\", or write \"env:NAME\""
                    .to_owned()
            })
    }
}

impl fmt::Display for SecretRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SecretRef::Stored(name) => write!(formatter, "secret:{name}"),
            SecretRef::Environment(name) => write!(formatter, "env:{name}"),
        }
    }
}

/// Where a service wants its secret. Unstated, it is a bearer token.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "WrittenAuth")]
pub enum Auth {
    Header {
        name: HeaderName,
        prefix: String,
    },
    /// As the password of this user.
    Basic(String),
    /// As this query field.
    Query(String),
    /// In this segment, which is put right after the base URL.
    Path(String),
}

impl Default for Auth {
    fn default() -> Auth {
        Auth::Header { name: AUTHORIZATION, prefix: "Bearer ".to_owned() }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenAuth {
    header: Option<String>,
    prefix: Option<String>,
    basic: Option<String>,
    query: Option<String>,
    path: Option<String>,
}

impl TryFrom<WrittenAuth> for Auth {
    type Error = &'static str;

    fn try_from(auth: WrittenAuth) -> Result<Auth, Self::Error> {
        match (auth.header, auth.prefix, auth.basic, auth.query, auth.path) {
            (Some(name), prefix, None, None, None) => Ok(Auth::Header {
                name: name.parse().map_err(|_| "`header` is not the name of a header")?,
                prefix: prefix.unwrap_or_default(),
            }),
            (None, None, Some(user), None, None) => Ok(Auth::Basic(user)),
            (None, None, None, Some(field), None) => Ok(Auth::Query(field)),
            (None, None, None, None, Some(segment)) if segment.contains(PATH_PLACEHOLDER) => {
                Ok(Auth::Path(segment))
            }
            _ => Err(
                "`auth` takes one of: `header` (and a `prefix`), `basic`, `query`, or a `path` \
                      that holds {secret}",
            ),
        }
    }
}

impl fmt::Display for Auth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Auth::Header { name, .. } => write!(formatter, "the `{name}` header"),
            Auth::Basic(_) => formatter.write_str("Basic authentication"),
            Auth::Query(field) => write!(formatter, "the `{field}` query field"),
            Auth::Path(_) => formatter.write_str("the path"),
        }
    }
}

impl Secret {
    /// Puts the secret in its declared place, replacing whatever the guest put there.
    pub(super) fn add_to(
        &self,
        service: &Service,
        url: &mut Url,
        headers: &mut HeaderMap,
    ) -> Result<(), http::header::InvalidHeaderValue> {
        let secret = self.0.as_str();
        let (name, value) = match &service.auth {
            Auth::Header { name, prefix } => (name.clone(), format!("{prefix}{secret}")),
            Auth::Basic(user) => (AUTHORIZATION, format!("Basic {}", basic(user, secret))),
            Auth::Query(field) => {
                let others: Vec<_> =
                    url.query_pairs().into_owned().filter(|(key, _)| key != field).collect();
                url.query_pairs_mut().clear().extend_pairs(others).append_pair(field, secret);
                return Ok(());
            }
            Auth::Path(segment) => {
                let encoded = utf8_percent_encode(secret, PATH_SEGMENT).to_string();
                let segment = segment.replace(PATH_PLACEHOLDER, &encoded);
                let mut path: Vec<&str> = url.path().split('/').collect();
                let depth = service.base.path().trim_end_matches('/').split('/').count();
                path.insert(depth.min(path.len()), &segment);
                url.set_path(&path.join("/"));
                return Ok(());
            }
        };
        let mut value = HeaderValue::try_from(value)?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok(())
    }

    /// The forms in which a service is likely to echo the secret.
    pub(super) fn spellings(&self, auth: &Auth) -> Vec<String> {
        let secret = self.0.as_str();
        let in_json = secret.replace('\\', "\\\\").replace('"', "\\\"");
        let mut spellings = vec![
            secret.to_owned(),
            in_json.replace('/', "\\/"),
            in_json,
            utf8_percent_encode(secret, UNRESERVED).to_string(),
            utf8_percent_encode(secret, PATH_SEGMENT).to_string(),
            url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
            BASE64.encode(secret),
        ];
        if let Auth::Basic(user) = auth {
            spellings.push(basic(user, secret));
        }
        spellings
    }

    /// Local servers are given keys such as "ollama" or "none", which are ordinary words too.
    pub(super) fn is_placeholder(&self) -> bool {
        self.0.len() < 8
    }
}

fn basic(user: &str, password: &str) -> String {
    BASE64.encode(format!("{user}:{password}"))
}
