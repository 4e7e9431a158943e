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
use crate::{DeclaredService, Manifest, Name, QueryTemplate, did_you_mean};
use crate::{quote_long_integers, with_suggestion};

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
    let Some((grant, declared)) = exit.grant(service).zip(manifest.services.get(service)) else {
        let service = format!("{service:.64}");
        let names = manifest.services.keys().map(Name::as_str);
        let advice = did_you_mean(&service, names.filter(|name| exit.grant(name).is_some()));
        return Err(format!("this tool has no service `{service}`; {advice}"));
    };
    let parse = |text: &str| {
        serde_json::from_str::<Query>(text)
            .map_err(|error| format!("bad request: {:.300}", with_suggestion(&error.to_string())))
    };
    let query = match quote_long_integers(query) {
        Cow::Borrowed(same) => parse(same)?,
        Cow::Owned(quoted) => Query { body: parse(query)?.body, ..parse(&quoted)? },
    };
    let request = request(grant.service.url(), declared, query)?;
    let (_, answer) = fetch::send(exit, request, true).await?;

    let (status, text) = (answer.status(), String::from_utf8_lossy(answer.body()));
    let text = text.trim_start_matches('\u{feff}').trim();
    if status == StatusCode::UNAUTHORIZED {
        let (is_connected, connection) = (grant.secret.is_some(), &grant.service.connection);
        let problem =
            if is_connected { "its token was turned down" } else { "it is not connected" };
        let advice = format!("The user can run `triggerfish connect {connection}`");
        Err(format!("`{service}` answered {status}: {problem}. {advice}"))
    } else if !status.is_success() {
        Err(format!("`{service}` answered {status}: {text:.500}"))
    } else if text.is_empty() {
        Ok(Value::Null.to_string())
    } else {
        let not_json = |error| format!("`{service}` did not answer in JSON: {error}");
        serde_json::from_str::<IgnoredAny>(text).map(|_| text.to_owned()).map_err(not_json)
    }
}

fn request(base: &str, declared: &DeclaredService, mut query: Query) -> Result<Request, String> {
    if let Some(text) = query.query.take() {
        let missing = "the service has no `query` entry in the manifest to say how one is sent";
        query.fill(declared.query.as_ref().ok_or(missing)?, &text)?;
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
    let method = query.method.as_deref().unwrap_or("GET").to_ascii_uppercase();
    let method = method.parse().map_err(|_| "`method` is not valid")?;
    let body = query.body.map(|body| body.to_string()).unwrap_or_default();
    Ok(Request::new(method, url, headers, body.into()))
}

fn add_fields(url: &mut Url, params: Map<String, Value>) {
    for (name, value) in params {
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        for value in values.into_iter().filter(|value| !value.is_null()) {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            url.query_pairs_mut().append_pair(&name, &text);
        }
    }
}

impl Query {
    fn fill(&mut self, template: &QueryTemplate, query: &Value) -> Result<(), &'static str> {
        let fixed = "a request with `query` takes its endpoint, method and body from the manifest";
        if self.endpoint.is_some() || self.method.is_some() || self.body.is_some() {
            return Err(fixed);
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
        let body = template.body.as_ref().and_then(|body| filled(body, &mut value_of));
        self.body = body.and_then(|body| to_raw_value(&body).ok());
        self.endpoint = Some(template.endpoint.clone());
        self.method = Some(template.method().as_str().to_owned());
        if params.is_some() && !has_bound {
            return Err("the service's `query` entry in the manifest has no place for `params`");
        }
        Ok(())
    }
}

/// `template` with each text replaced, and omitted where there is nothing in its place.
fn filled(template: &Value, value_of: &mut impl FnMut(&str) -> Option<Value>) -> Option<Value> {
    match template {
        Value::String(text) => value_of(text),
        Value::Array(items) => Some(items.iter().filter_map(|it| filled(it, value_of)).collect()),
        Value::Object(fields) => {
            let fields = fields.iter().filter_map(|(name, it)| Some((name, filled(it, value_of)?)));
            Some(fields.collect())
        }
        other => Some(other.clone()),
    }
}
