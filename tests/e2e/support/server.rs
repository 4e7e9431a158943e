//! An HTTP server that keeps what it is sent.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::Write;
use std::sync::{Arc, LazyLock, Mutex};

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, Response};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use super::eventually;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Debug, Clone)]
pub struct Received {
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// The decoded fields of its query, and of its body if that is a form.
    pub fn fields(&self) -> BTreeMap<String, String> {
        let query = self.target.split_once('?').unwrap_or_default().1;
        let form = if self.header("content-type").contains("form") { &self.body } else { "" };
        [query, form]
            .iter()
            .flat_map(|text| url::form_urlencoded::parse(text.as_bytes()).into_owned())
            .collect()
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub struct Reply(Response<Body>);

impl Reply {
    pub fn text(body: impl ToString) -> Reply {
        Reply(Response::new(body.to_string().into()))
    }

    pub fn gzip(text: &str) -> Reply {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(text.as_bytes()).unwrap();
        Reply(Response::new(packer.finish().unwrap().into())).header("content-encoding", "gzip")
    }

    pub fn json(body: Value) -> Reply {
        Reply::text(body).header("content-type", "application/json")
    }

    /// A body that is written piece by piece, and ends when the sender is dropped.
    pub fn stream() -> (mpsc::UnboundedSender<String>, Reply) {
        let (sender, mut pieces) = mpsc::unbounded_channel();
        let body = futures::stream::poll_fn(move |context| {
            pieces.poll_recv(context).map(|piece| piece.map(Ok::<String, Infallible>))
        });
        (
            sender,
            Reply(Response::new(Body::from_stream(body)))
                .header("content-type", "text/event-stream"),
        )
    }

    pub fn status(mut self, status: u16) -> Reply {
        *self.0.status_mut() = status.try_into().unwrap();
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Reply {
        self.0.headers_mut().insert(name, value.parse().unwrap());
        self
    }
}

pub struct Server {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    /// `answer` may block. The server lasts until the tests end, so its port is never reused.
    pub fn start(answer: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Server {
        let (answer, received) = (Arc::new(answer), Arc::<Mutex<Vec<Received>>>::default());
        let log = received.clone();
        let handle = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            let request = Received {
                method: head.method.to_string(),
                target: head.uri.to_string(),
                headers: head.headers,
                body: String::from_utf8_lossy(&body).into_owned(),
            };
            log.lock().unwrap().push(request.clone());
            tokio::task::spawn_blocking(move || answer(&request).0).await.unwrap()
        };
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Server { url, received }
    }

    /// It takes requests, and never answers one.
    pub fn silent() -> Server {
        Server::start(|_| {
            loop {
                std::thread::park();
            }
        })
    }

    /// A port that is held, so that nothing else can be there, and that refuses connections.
    pub fn down() -> (String, impl Sized) {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        (format!("http://{}", socket.local_addr().unwrap()), socket)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// Everything that it was sent, as one text.
    pub fn all(&self) -> String {
        format!("{:?}", self.received())
    }

    #[track_caller]
    pub fn wait_for(&self, is_it: impl Fn(&Received) -> bool) -> Received {
        eventually(|| self.all(), || self.received().into_iter().find(&is_it))
    }
}
