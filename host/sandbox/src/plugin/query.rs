//! `query_as_user`: from a plugin's description of a request to the request, and back to JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};
use url::Url;

use super::fetch;
use crate::net::{Exit, Request};
use crate::{
    DeclaredService, Manifest, Name, QueryTemplate, did_you_mean, quote_long_integers,
    with_suggestion,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    endpoint: Option<String>,
    method: Option<String>,
    params: Option<Value>,
    /// Sent as the plugin wrote it.
    body: Option<Box<RawValue>>,
    query: Option<Value>,
    headers: Option<BTreeMap<String, String>>,
}

pub(super) async fn run(
    exit: &Exit,
    manifest: &Manifest,
    service: &str,
    query: &str,
) -> Result<String, String> {
    let (grant, declared) =
        exit.grant(service).zip(manifest.services.get(service)).ok_or_else(|| {
            let granted = manifest
                .services
                .keys()
                .map(Name::as_str)
                .filter(|name| exit.grant(name).is_some());
            format!(
                "this tool has no service `{service:.64}`; {}",
                did_you_mean(&format!("{service:.64}"), granted)
            )
        })?;
    let parse = |text: &str| {
        serde_json::from_str::<Query>(text)
            .map_err(|error| format!("bad request: {:.300}", with_suggestion(&error.to_string())))
    };
    let query = match quote_long_integers(query) {
        Cow::Borrowed(same) => parse(same)?,
        Cow::Owned(quoted) => Query { body: parse(query)?.body, ..parse(&quoted)? },
    };
    let (_, answer) =
        fetch::send(exit, request(grant.service.url(), declared, query)?, true).await?;

    let (status, text) = (answer.status(), String::from_utf8_lossy(answer.body()));
    let text = text.trim_start_matches('\u{feff}').trim();
    if status == StatusCode::UNAUTHORIZED {
        let problem = if grant.secret.is_some() {
            "its token was turned down"
        } else {
            "it is not connected"
        };
        Err(format!(
            "`{service}` answered {status}: {problem}. The user can run `triggerfish connect {}`",
            grant.service.connection
        ))
    } else if !status.is_success() {
        Err(format!("`{service}` answered {status}: {text:.500}"))
    } else if text.is_empty() {
        Ok(Value::Null.to_string())
    } else {
        let checked = serde_json::from_str::<IgnoredAny>(text);
        checked
            .map(|_| text.to_owned())
            .map_err(|error| format!("`{service}` did not answer in JSON: {error}"))
    }
}

fn request(base: &str, declared: &DeclaredService, mut query: Query) -> Result<Request, String> {
    if let Some(text) = query.query.take() {
        let template = declared
            .query
            .as_ref()
            .ok_or("the service has no `query` entry in the manifest to say how one is sent")?;
        query.fill(template, &text)?;
    }
    let endpoint = query.endpoint.ok_or("the request must hold `endpoint` or `query`")?;
    // An API's link to its next page is often a whole URL. The grant still has to cover it.
    let url = match endpoint.as_str() {
        whole if whole.starts_with("https://") || whole.starts_with("http://") => whole.to_owned(),
        "" => base.to_owned(),
        path => format!("{base}/{}", path.trim_start_matches('/')),
    };
    let mut url = Url::parse(&url).map_err(|error| format!("`endpoint` is not valid: {error}"))?;
    match query.params {
        Some(Value::Object(params)) => add_fields(&mut url, params),
        Some(_) => return Err("`params` must be an object".to_owned()),
        None => {}
    }

    let mut headers = fetch::header_map(declared.headers.clone())?;
    headers.extend(fetch::header_map(query.headers.unwrap_or_default())?);
    let json = HeaderValue::from_static("application/json");
    headers.entry(ACCEPT).or_insert(json.clone());
    if query.body.is_some() {
        headers.entry(CONTENT_TYPE).or_insert(json);
    }
    let method = query
        .method
        .as_deref()
        .unwrap_or("GET")
        .to_ascii_uppercase()
        .parse()
        .map_err(|_| "`method` is not valid")?;
    Ok(Request::new(
        method,
        url,
        headers,
        query.body.map(|body| body.to_string()).unwrap_or_default().into(),
    ))
}

fn add_fields(url: &mut Url, params: Map<String, Value>) {
    for (name, value) in params {
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        for value in values.into_iter().filter(|value| !value.is_null()) {
            url.query_pairs_mut().append_pair(
                &name,
                &value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            );
        }
    }
}

impl Query {
    fn fill(&mut self, template: &QueryTemplate, query: &Value) -> Result<(), String> {
        if self.endpoint.is_some() || self.method.is_some() || self.body.is_some() {
            return Err(
                "a request with `query` takes its endpoint, method and body from the manifest"
                    .to_owned(),
            );
        }
        let (params, mut has_bound) = (self.params.take(), false);
        let mut value_of = |text: &str| match text {
            "{query}" => Some(query.clone()),
            "{params}" => {
                has_bound = true;
                params.clone()
            }
            text => Some(text.into()),
        };
        self.params = filled(&Value::Object(template.params.clone()), &mut value_of);
        self.body = template
            .body
            .as_ref()
            .and_then(|body| to_raw_value(&filled(body, &mut value_of)?).ok());
        (self.endpoint, self.method) =
            (Some(template.endpoint.clone()), Some(template.method().as_str().to_owned()));
        if params.is_some() && !has_bound {
            return Err(
                "the service's `query` entry in the manifest has no place for `params`".to_owned()
            );
        }
        Ok(())
    }
}

/// `template` with each text replaced, and left out where there is nothing in its place.
fn filled(template: &Value, value_of: &mut impl FnMut(&str) -> Option<Value>) -> Option<Value> {
    match template {
        Value::String(text) => value_of(text),
        Value::Array(items) => {
            Some(items.iter().filter_map(|item| filled(item, value_of)).collect())
        }
        Value::Object(fields) => Some(
            fields
                .iter()
                .filter_map(|(name, item)| Some((name, filled(item, value_of)?)))
                .collect(),
        ),
        other => Some(other.clone()),
    }
}
