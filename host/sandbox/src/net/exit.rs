//! The path of every request that a guest makes: grant, hook, secret, address, label.

use std::error::Error as StdError;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HeaderValue};
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use tokio::sync::Semaphore;
use triggerfish_gate::{Cleared, Guard, Refusal, lock};
use triggerfish_policy::{Credential, FixedRule, Hook, Label, Reach, Sink, ToolProfile, Verdict};
use url::Url;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::address::{self, Clients, PrivateAddress};
use super::grant::{self, Grant};
use super::request::Request;
use super::scrub::Scrubber;
use crate::limits::Limits;

/// Each body is held whole, so this bounds the memory that a guest's requests take.
const REQUESTS_AT_ONCE: usize = 8;
/// Each attempt leaves audit records, so this bounds what one call can make the host store.
const ATTEMPTS_A_CALL: usize = 200;
/// More than this in one call only repeat each other.
const REFUSALS_SHOWN: usize = 4;

/// On whose behalf a guest reaches out.
pub(crate) enum Authority {
    /// No session's. Its grants were judged and audited when it started.
    Adapter,
    /// A session's, under the PRE_OUTPUT verdict on the prompt.
    Provider { guard: Guard, sink: Sink },
    /// A session's, with each request judged at that moment's taint.
    Plugin { guard: Guard, tool: ToolProfile },
}

#[derive(Clone)]
pub(crate) struct Exit(Arc<Shared>);

struct Shared {
    clients: Arc<Clients>,
    grants: Vec<Grant>,
    authority: Authority,
    body_limit: usize,
    in_flight: Semaphore,
    attempts: AtomicUsize,
    refusals: Mutex<Vec<Refusal>>,
}

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Exit {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Done), Error>> + Send> {
        let exit = self.clone();
        let deadline = options.and_then(|options| options.first_byte_timeout);
        Box::new(async move {
            let sending = tokio::time::timeout(
                deadline.unwrap_or(std::time::Duration::MAX),
                exit.send(request),
            );
            let response = sending.await.map_err(|_| Error::HttpResponseTimeout)??;
            Ok((response, Box::new(async { Ok(()) }) as Done))
        })
    }
}

impl Exit {
    pub(crate) fn new(
        clients: Arc<Clients>,
        grants: Vec<Grant>,
        authority: Authority,
        limits: Limits,
    ) -> Exit {
        Exit(Arc::new(Shared {
            clients,
            grants,
            authority,
            body_limit: limits.transfer_bytes,
            in_flight: Semaphore::new(REQUESTS_AT_ONCE),
            attempts: AtomicUsize::new(0),
            refusals: Mutex::default(),
        }))
    }

    pub(crate) fn grant(&self, service: &str) -> Option<&Grant> {
        self.0.grants.iter().find(|grant| grant.service.name.as_str() == service)
    }

    /// What has been refused so far, oldest first.
    pub(crate) fn refusals(&self) -> Vec<Refusal> {
        lock(&self.0.refusals).clone()
    }

    pub(crate) fn refuse_system_credential(&self) {
        if let Authority::Plugin { guard, tool } = &self.0.authority
            && self.count_attempt().is_ok()
            && let Err(refusal) = guard.secret(Some(&tool.name), Credential::System)
        {
            self.refused(refusal);
        }
    }

    async fn send(
        &self,
        request: http::Request<WasiBody>,
    ) -> Result<http::Response<WasiBody>, Error> {
        self.count_attempt()?;
        let _slot = self.0.in_flight.acquire().await.map_err(|_| Error::ConnectionLimitReached)?;

        // The whole body comes first. Otherwise a guest could have a request allowed, read
        // something higher, and only then write the body.
        let (head, body) = request.into_parts();
        let body = Limited::new(body, self.0.body_limit).collect().await;
        let body = body.map_err(|_| Error::HttpRequestBodySize(Some(self.0.body_limit as u64)))?;
        let request =
            Request::new(head, body.to_bytes()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let grant = self.find_grant(&request)?;

        match &self.0.authority {
            Authority::Adapter => self.transmit(grant, request).await,
            Authority::Provider { guard, sink } => {
                self.clear_secret(guard, None, sink, grant).await?;
                self.transmit(grant, request).await
            }
            Authority::Plugin { guard, tool } => {
                self.send_for_plugin(guard, tool, grant, request).await
            }
        }
    }

    async fn send_for_plugin(
        &self,
        guard: &Guard,
        tool: &ToolProfile,
        grant: &Grant,
        request: Request,
    ) -> Result<http::Response<WasiBody>, Error> {
        let name = grant.service.name.as_str();
        let reach = tool.services.iter().find(|reach| reach.sink.name == name);
        let Reach { sink, yields } = reach.ok_or(Error::HttpRequestDenied)?;

        let what = format!("a {} request from `{}`", request.method, tool.name);
        let cleared = guard.output(&what, Some(&tool.name), sink, request).without_waiting();
        let cleared = cleared.map_err(|refusal| self.refused(refusal))?;
        // A redaction in the path can move a request out of its grant.
        if !std::ptr::eq(self.find_grant(cleared.get())?, grant) {
            return Err(Error::HttpRequestDenied);
        }
        self.clear_secret(guard, Some(&tool.name), sink, grant).await?;
        let request = commit(cleared).await?;

        let response = self.transmit(grant, request).await;
        // Even how a service fails is something it said.
        if !matches!(response, Err(Error::HttpRequestDenied | Error::ConnectionRefused)) {
            let label = Label { level: *yields, outside_content: tool.outside_content };
            let source = format!("{sink} through `{}`", tool.name);
            guard.read(&source, label).await.map_err(|_| Error::HttpRequestDenied)?;
        }
        response
    }

    async fn clear_secret(
        &self,
        guard: &Guard,
        tool: Option<&str>,
        sink: &Sink,
        grant: &Grant,
    ) -> Result<(), Error> {
        if grant.secret.is_some() {
            let cleared = guard.secret(tool, Credential::BoundTo(sink));
            commit(cleared.map_err(|refusal| self.refused(refusal))?).await?;
        }
        Ok(())
    }

    fn find_grant(&self, request: &Request) -> Result<&Grant, Error> {
        grant::find(&self.0.grants, request.method.as_str(), &request.url)
            .map_err(|reason| self.ungranted(&request.url, reason))
    }

    async fn transmit(
        &self,
        grant: &Grant,
        request: Request,
    ) -> Result<http::Response<WasiBody>, Error> {
        let Grant { service, secret } = grant;
        let private = || {
            let reason =
                "its address is private, and `private_origins` in the config does not name it";
            self.ungranted(&service.base, reason)
        };
        address::check_literal(service).map_err(|PrivateAddress| private())?;

        let Request { method, mut url, mut headers, body } = request;
        if let Some(secret) = secret {
            secret.add_to(service, &mut url, &mut headers).map_err(|error| described(&error))?;
        }
        let client = self.0.clients.to(service).map_err(network_error)?;
        let response = match client.request(method, url).headers(headers).body(body).send().await {
            Ok(response) => response,
            Err(error) if root_cause(&error).is::<PrivateAddress>() => return Err(private()),
            Err(error) => return Err(network_error(error)),
        };

        // Scrubbing a placeholder key out of a model's reply would only garble the reply.
        let is_reply = matches!(self.0.authority, Authority::Provider { .. })
            && response.status().is_success();
        let secret = secret.as_ref().filter(|secret| !(is_reply && secret.is_placeholder()));
        let scrubber = secret.map(|secret| Scrubber::new(secret.spellings(&service.auth)));
        hand_over(response, scrubber.transpose().map_err(|error| described(&error))?)
    }

    fn count_attempt(&self) -> Result<(), Error> {
        let has_session = !matches!(self.0.authority, Authority::Adapter);
        if has_session && self.0.attempts.fetch_add(1, Ordering::Relaxed) >= ATTEMPTS_A_CALL {
            let message = format!("one call may make at most {ATTEMPTS_A_CALL} requests");
            return Err(Error::InternalError(Some(message)));
        }
        Ok(())
    }

    fn ungranted(&self, url: &Url, reason: &str) -> Error {
        let (guard, subject) = match &self.0.authority {
            Authority::Adapter => {
                tracing::warn!("refused an adapter's request: {reason}");
                return Error::HttpRequestDenied;
            }
            Authority::Provider { guard, sink } => (guard, format!("a request from {sink}")),
            Authority::Plugin { guard, tool } => (guard, format!("a request from `{}`", tool.name)),
        };
        let detail = format!("to {:.100}", url.origin().ascii_serialization());
        let verdict = Verdict::block(FixedRule::NetworkGrant, reason);
        self.refused(guard.refuse(Hook::PreOutput, &subject, &verdict, Some(detail)))
    }

    fn refused(&self, refusal: Refusal) -> Error {
        let mut refusals = lock(&self.0.refusals);
        refusals.truncate(REFUSALS_SHOWN - 1);
        refusals.push(refusal);
        Error::HttpRequestDenied
    }
}

/// The turn learns of a storage failure from its session, so the guest need only be denied.
async fn commit<T>(cleared: Cleared<T>) -> Result<T, Error> {
    Ok(cleared.commit().await.map_err(|_| Error::HttpRequestDenied)?.into_inner())
}

/// The response as the guest may see it. Trailers are dropped.
fn hand_over(
    response: reqwest::Response,
    scrubber: Option<Scrubber>,
) -> Result<http::Response<WasiBody>, Error> {
    let (status, mut headers) = (response.status(), response.headers().clone());
    if let Some(scrubber) = &scrubber {
        if headers.get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
            return Err(Error::HttpResponseContentCoding(None));
        }
        headers.remove(CONTENT_LENGTH);
        for value in headers.values_mut() {
            *value = HeaderValue::try_from(scrubber.whole(value.as_bytes()))
                .map_err(|error| described(&error))?;
        }
    }

    let chunks = futures::stream::try_unfold(Some((response, scrubber)), |state| async {
        let Some((mut response, mut scrubber)) = state else { return Ok(None) };
        Ok(match (response.chunk().await.map_err(network_error)?, &mut scrubber) {
            (Some(chunk), None) => Some((Frame::data(chunk), Some((response, scrubber)))),
            (Some(chunk), Some(scrub)) => {
                Some((Frame::data(Bytes::from(scrub.next(&chunk))), Some((response, scrubber))))
            }
            (None, Some(scrub)) => Some((Frame::data(Bytes::from(scrub.finish())), None)),
            (None, None) => None,
        })
    });
    let mut handed = http::Response::new(StreamBody::new(chunks).boxed_unsync());
    (*handed.status_mut(), *handed.headers_mut()) = (status, headers);
    Ok(handed)
}

/// The URL is dropped first, since by now it may hold a secret.
fn network_error(error: reqwest::Error) -> Error {
    let error = error.without_url();
    match root_cause(&error).downcast_ref().map(std::io::Error::kind) {
        Some(std::io::ErrorKind::ConnectionRefused) => Error::ConnectionRefused,
        _ if error.is_timeout() => Error::ConnectionTimeout,
        _ => described(&error),
    }
}

fn described(error: &(dyn StdError + 'static)) -> Error {
    Error::InternalError(Some(root_cause(error).to_string()))
}

fn root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}
