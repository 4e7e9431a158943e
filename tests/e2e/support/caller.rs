//! Calling the gateway over HTTP, as rudely as a test likes.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};

use url::{Position, Url};

/// Below the ports that the system hands out, so nothing takes it before the gateway does.
pub fn free_address() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let port =
            20_000 + (std::process::id() * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000;
        let address = format!("127.0.0.1:{port}");
        if TcpListener::bind(&address).is_ok() {
            return address;
        }
    }
}

pub struct Call {
    url: Url,
    headers: Vec<(&'static str, String)>,
}

impl Call {
    pub fn to(url: &str) -> Call {
        let url = Url::parse(url).unwrap();
        Call { headers: vec![("Host", url.authority().to_owned())], url }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Call {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.to_string()));
        self
    }

    /// The whole answer, head and all.
    pub fn get(self) -> String {
        self.send("GET", "")
    }

    pub fn post(self, body: impl ToString) -> String {
        let body = body.to_string();
        self.with("Content-Length", body.len()).send("POST", &body)
    }

    pub fn send(self, method: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(self.url.authority()).unwrap();
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let target = &self.url[Position::BeforePath..Position::AfterQuery];
        // It may be refused before it has all been sent.
        stream
            .write_all(format!("{method} {target} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes())
            .ok();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok();
        answer
    }
}
