//! JSON-RPC over Streamable HTTP: a POST for each message, answered in JSON or by a stream.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use triggerfish_sdk::http::{Method, Request, Response};
use triggerfish_sdk::llm::server_sent_events;
use triggerfish_sdk::{Failure, FailureKind};

const SESSION: &str = "mcp-session-id";
const METHOD_NOT_FOUND: i64 = -32601;
/// Ending a session is best-effort, and must not cost a finished call its result.
const FAREWELL: Duration = Duration::from_secs(2);

pub type Headers = Vec<(String, String)>;

pub enum Error {
    /// The server rejected the request, as a server on another revision would.
    Rejected(String),
    Failed(Failure),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        Error::Failed(failure)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Rejected(message) => Failure::other(message),
            Error::Failed(failure) => failure,
        }
    }
}

#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    method: Option<String>,
    result: Option<Value>,
    error: Option<RpcError>,
}

#[derive(Deserialize)]
struct RpcError {
    code: i64,
    message: String,
}

pub struct Transport {
    service: String,
    /// The revision that each message is sent under, once there is one.
    pub version: Option<String>,
    session: Option<String>,
    last_id: u64,
}

impl Transport {
    pub fn new(service: &str) -> Transport {
        Transport { service: service.to_owned(), version: None, session: None, last_id: 0 }
    }

    pub fn request(
        &mut self,
        method: &str,
        params: Value,
        headers: Headers,
    ) -> Result<Value, Error> {
        self.last_id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        let response = self.post(&request, headers)?;
        if method == "initialize" {
            self.session = response.header(SESSION);
        }
        let kind = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let answer = if kind.starts_with("text/event-stream") {
            self.await_answer(response)?
        } else {
            parse(&response.text()?)?
        };
        match answer {
            Message { error: Some(error), .. } => Err(error.into()),
            Message { result: Some(result), .. } => Ok(result),
            _ => Err(not_mcp()),
        }
    }

    pub fn notify(&self, method: &str) -> Result<(), Error> {
        self.post(&json!({ "jsonrpc": "2.0", "method": method }), Headers::new()).map(drop)
    }

    /// Reads past notifications, and answers the server's own requests so that it goes on.
    fn await_answer(&self, stream: Response) -> Result<Message, Error> {
        for data in server_sent_events(stream) {
            let data = data?;
            // An event with no data only marks a place to resume from.
            if data.trim().is_empty() {
                continue;
            }
            let message = parse(&data)?;
            match (&message.method, &message.id) {
                (Some(method), Some(id)) => drop(self.post(&reply(method, id), Headers::new())?),
                (Some(_), None) => {}
                (None, Some(id)) if *id != self.last_id => {}
                (None, _) => return Ok(message),
            }
        }
        let message = "the server ended its stream with no answer. It may have acted all the same";
        Err(Failure::other(message).into())
    }

    fn post(&self, message: &Value, headers: Headers) -> Result<Response, Error> {
        let request = self.start(Method::POST)?;
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let response =
            request.header("accept", "application/json, text/event-stream").json(message).send()?;
        if response.status.is_success() { Ok(response) } else { Err(self.refusal(response)) }
    }

    fn start(&self, method: Method) -> Result<Request, Failure> {
        let mut request = Request::to_service(method, &self.service, "")?;
        for (name, value) in [("mcp-protocol-version", &self.version), (SESSION, &self.session)] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        Ok(request)
    }

    fn refusal(&self, response: Response) -> Error {
        let (name, status) = (&self.service, response.status);
        let failed = |kind, advice: &str| {
            Failure::new(kind, format!("the server answered {status}. {advice}")).into()
        };
        let connect =
            format!("run `triggerfish connect {name}`, then `triggerfish mcp refresh {name}`");
        match status.as_u16() {
            401 => failed(FailureKind::Unauthorized, &format!("To give it a token, {connect}")),
            403 => failed(
                FailureKind::Unauthorized,
                &format!("If it needs a token with more rights, {connect}"),
            ),
            429 => failed(FailureKind::RateLimited, "Try again later"),
            code => match response.text().ok().and_then(|body| parse(&body).ok()?.error) {
                Some(error) => error.into(),
                None if code >= 500 => failed(FailureKind::Unavailable, "Its own log may say why"),
                None => Error::Rejected(format!("the server answered {status}. {CHECK_URL}")),
            },
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if self.session.is_some() {
            // A server may refuse this, and lets the session expire.
            self.start(Method::DELETE).and_then(|request| request.timeout(FAREWELL).send()).ok();
        }
    }
}

impl From<RpcError> for Error {
    fn from(RpcError { code, message }: RpcError) -> Error {
        Error::Rejected(format!("the server answered with error {code}: {message}"))
    }
}

const CHECK_URL: &str = "Check that the URL is its Streamable HTTP endpoint, which is often `/mcp`";

fn not_mcp() -> Error {
    Error::Rejected(format!("the server's answer is not MCP. {CHECK_URL}"))
}

fn parse(text: &str) -> Result<Message, Error> {
    serde_json::from_str(text).map_err(|_| not_mcp())
}

/// This client declares no capabilities, so a ping is all that a server may ask of it.
fn reply(method: &str, id: &Value) -> Value {
    if method == "ping" {
        return json!({ "jsonrpc": "2.0", "id": id, "result": {} });
    }
    let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
    json!({ "jsonrpc": "2.0", "id": id, "error": error })
}
