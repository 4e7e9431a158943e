//! Parses the `url` setting: whom to log in as, and the TLS requirements.

use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use triggerfish_sdk::Failure;
use url::Url;

use crate::errors::misconfigured;

const DEFAULT_USER: &str = "triggerfish";

pub struct Target {
    pub user: String,
    pub database: String,
    /// Settings for the session, which some hosted services also route by.
    pub options: Option<String>,
    pub is_loopback: bool,
    pub uses_tls: bool,
    pub requires_channel_binding: bool,
}

impl Target {
    pub fn parse(address: &str, has_ca_file: bool) -> Result<Target, Failure> {
        let scheme = if address.contains("://") { "" } else { "postgres://" };
        let url = Url::parse(&format!("{scheme}{address}"))
            .map_err(|error| misconfigured(format!("`url` is not a PostgreSQL URL: {error}")))?;
        let user = decoded(url.username()).unwrap_or_else(|| DEFAULT_USER.to_owned());
        let is_loopback = url.host_str().is_some_and(is_loopback);
        let mut target = Target {
            database: decoded(url.path().trim_start_matches('/')).unwrap_or_else(|| user.clone()),
            user,
            options: None,
            is_loopback,
            uses_tls: !is_loopback || has_ca_file,
            requires_channel_binding: false,
        };
        for (name, value) in url.query_pairs() {
            match (&*name, &*value) {
                ("sslmode", "disable") => target.uses_tls = false,
                ("sslmode", "allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                    target.uses_tls = true;
                }
                ("channel_binding", "prefer") => target.requires_channel_binding = false,
                ("channel_binding", "require") => target.requires_channel_binding = true,
                ("options", options) => target.options = Some(options.to_owned()),
                // The value is left out, in case it is a password.
                _ => {
                    return Err(misconfigured(format!(
                        "`{name}` in `url` is not understood. The URL may have `sslmode` (disable \
                         or verify-full), `channel_binding` (prefer or require) and `options`"
                    )));
                }
            }
        }
        Ok(target)
    }
}

fn decoded(part: &str) -> Option<String> {
    (!part.is_empty()).then(|| percent_decode_str(part).decode_utf8_lossy().into_owned())
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
