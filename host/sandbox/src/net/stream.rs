//! Connections that the host dials for an adapter whose protocol is not HTTP.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};
use url::{Host, Url};
use wasmtime::component::Resource;

use super::address::{self, CONNECT_DEADLINE};
use crate::bindings::{Answer, network};
use crate::instance::State;
use crate::limits::Exceeded;
use crate::{Failure, FailureKind, Name};

/// Each takes a file descriptor of the host's.
const CONNECTIONS_AT_ONCE: usize = 8;
const CHUNK_BYTES: usize = 64 << 10;
const WRITE_DEADLINE: Duration = Duration::from_secs(30);

type Trouble = Box<dyn Error + Send + Sync>;

/// An address that an adapter may have dialled.
#[derive(Debug, Clone)]
pub struct Stream {
    pub name: Name,
    pub(crate) host: Host,
    pub(crate) port: u16,
    pub(crate) subdomains: bool,
    /// Whether it may be at a private address.
    pub(crate) named_by_owner: bool,
    pub(crate) ca_file: Option<PathBuf>,
}

impl fmt::Display for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// Reads `host`, `host:port` or a URL. The error does not quote it, as it may hold a password.
pub(crate) fn host_and_port(address: &str) -> Result<(Host, Option<u16>), String> {
    // Under a scheme that the parser knows, its usual port would be dropped.
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest).trim();
    let malformed = "it must be a host, a host and port, or a URL";
    let url = Url::parse(&format!("tcp://{rest}")).map_err(|_| malformed)?;
    if url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password") {
        return Err("the config holds no secrets; take the password out, and name it in a \
                    setting of its own"
            .to_owned());
    }
    Ok((Host::parse(url.host_str().unwrap_or_default()).map_err(|_| malformed)?, url.port()))
}

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub struct Connection {
    to: Stream,
    /// None once TLS has failed to start, so that nothing can go on in the clear.
    socket: Option<Box<dyn Socket>>,
    certificate: Option<Vec<u8>>,
}

impl Stream {
    /// This stream at `host`, if that is granted. The owner named only its own.
    fn at(&self, host: &str) -> Option<Stream> {
        let host = Host::parse(host).ok()?;
        let is_under = matches!((&host, &self.host), (Host::Domain(name), Host::Domain(own)) if name.ends_with(&format!(".{own}")));
        let named_by_owner = self.named_by_owner && host == self.host;
        (host == self.host || (self.subdomains && is_under)).then(|| Stream {
            host,
            named_by_owner,
            ..self.clone()
        })
    }

    async fn dial(&self) -> Result<TcpStream, Trouble> {
        let addresses = address::resolve(self.to_string(), self.named_by_owner).await?;
        let socket = TcpStream::connect(addresses.as_slice()).await?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }

    fn failure(&self, trouble: Trouble) -> Failure {
        let io = trouble.downcast_ref::<std::io::Error>();
        let tls = io.and_then(|error| error.get_ref()?.downcast_ref());
        let (kind, why) = match (io.map(std::io::Error::kind), tls) {
            (_, Some(rustls::Error::InvalidCertificate(why))) => (
                FailureKind::Misconfigured,
                format!(
                    "its certificate is not trusted ({why}); check the address, or name its \
                     authority's certificate in `ca_file`"
                ),
            ),
            (Some(std::io::ErrorKind::ConnectionRefused), _) => (
                FailureKind::Unavailable,
                "nothing is listening there. Start the server, or correct its address".to_owned(),
            ),
            _ if trouble.is::<tokio::time::error::Elapsed>() => {
                (FailureKind::Unavailable, "it timed out".to_owned())
            }
            _ => (FailureKind::Unavailable, trouble.to_string()),
        };
        Failure::new(kind, format!("could not reach {self}: {why}"))
    }
}

impl Connection {
    fn socket(&mut self) -> Result<&mut Box<dyn Socket>, Trouble> {
        Ok(self.socket.as_mut().ok_or("the connection has failed")?)
    }

    async fn start_tls(&mut self, protocols: Vec<String>) -> Result<(), Trouble> {
        let socket = self.socket.take().filter(|_| self.certificate.is_none());
        let socket = socket.ok_or("TLS can be started only once")?;
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?;
        let mut config = match &self.to.ca_file {
            Some(file) => builder.with_root_certificates(
                authorities_in(file)
                    .map_err(|error| format!("could not read {}: {error}", file.display()))?,
            ),
            None => builder.with_platform_verifier()?,
        }
        .with_no_client_auth();
        config.alpn_protocols = protocols.into_iter().map(String::into_bytes).collect();
        let name = match self.to.host.clone() {
            Host::Domain(name) => ServerName::try_from(name)?,
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
        };

        let handshake = TlsConnector::from(Arc::new(config)).connect(name, socket);
        let socket = timeout(CONNECT_DEADLINE, handshake).await??;
        let chain = socket.get_ref().1.peer_certificates();
        self.certificate = chain.and_then(<[_]>::first).map(|certificate| certificate.to_vec());
        self.socket = Some(Box::new(socket));
        Ok(())
    }

    async fn read(&mut self, wait: Duration) -> Result<Option<Vec<u8>>, Trouble> {
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        let read = timeout(wait, self.socket()?.read_buf(&mut bytes)).await;
        Ok(read.ok().transpose()?.map(|_| bytes))
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Trouble> {
        let socket = self.socket()?;
        for chunk in bytes.chunks(CHUNK_BYTES) {
            timeout(WRITE_DEADLINE, socket.write_all(chunk)).await??;
        }
        Ok(timeout(WRITE_DEADLINE, socket.flush()).await??)
    }
}

fn authorities_in(file: &Path) -> Result<RootCertStore, Trouble> {
    let mut authorities = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        authorities.add(certificate?)?;
    }
    if authorities.is_empty() {
        Err("it holds no certificate in PEM".into())
    } else {
        Ok(authorities)
    }
}

impl network::Host for State {
    async fn secret(&mut self, setting: String) -> wasmtime::Result<Option<String>> {
        Ok(self
            .exit
            .grants()
            .revealed
            .get(setting.as_str())
            .map(|secret| secret.reveal().to_owned()))
    }
}

impl State {
    async fn connect(&mut self, name: &str, host: Option<&str>) -> Answer<Resource<Connection>> {
        let stream = self.configured.streams.iter().find(|stream| stream.name.as_str() == name);
        let Some(to) =
            stream.and_then(|stream| host.map_or(Some(stream.clone()), |host| stream.at(host)))
        else {
            let place = host.map(|host| format!(" at {host:.100?}")).unwrap_or_default();
            let message = format!("no stream {name:.64?} was granted{place}");
            return Ok(Err(Failure::new(FailureKind::Misconfigured, message)));
        };
        if self.connections >= CONNECTIONS_AT_ONCE {
            return Err(Exceeded::Connections(CONNECTIONS_AT_ONCE).into());
        }
        let socket = match async { timeout(CONNECT_DEADLINE, to.dial()).await? }.await {
            Ok(socket) => Box::new(socket),
            Err(trouble) => return Ok(Err(to.failure(trouble))),
        };
        self.connections += 1;
        Ok(Ok(self.table.push(Connection { to, socket: Some(socket), certificate: None })?))
    }
}

impl network::HostConnection for State {
    async fn open(&mut self, name: String) -> Answer<Resource<Connection>> {
        self.connect(&name, None).await
    }

    async fn open_at(&mut self, name: String, host: String) -> Answer<Resource<Connection>> {
        self.connect(&name, Some(&host)).await
    }

    async fn start_tls(
        &mut self,
        handle: Resource<Connection>,
        protocols: Vec<String>,
    ) -> Answer<()> {
        let connection = self.table.get_mut(&handle)?;
        Ok(connection.start_tls(protocols).await.map_err(|trouble| connection.to.failure(trouble)))
    }

    async fn certificate(
        &mut self,
        handle: Resource<Connection>,
    ) -> wasmtime::Result<Option<Vec<u8>>> {
        Ok(self.table.get(&handle)?.certificate.clone())
    }

    async fn read(
        &mut self,
        handle: Resource<Connection>,
        timeout_ms: u32,
    ) -> Answer<Option<Vec<u8>>> {
        let (connection, wait) =
            (self.table.get_mut(&handle)?, Duration::from_millis(timeout_ms.into()));
        Ok(connection.read(wait).await.map_err(|trouble| connection.to.failure(trouble)))
    }

    async fn write(&mut self, handle: Resource<Connection>, bytes: Vec<u8>) -> Answer<()> {
        let connection = self.table.get_mut(&handle)?;
        Ok(connection.write(&bytes).await.map_err(|trouble| connection.to.failure(trouble)))
    }

    async fn drop(&mut self, handle: Resource<Connection>) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        self.connections -= 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_in_each_form_that_people_write() {
        for (address, host, port) in [
            ("db.example", "db.example", None),
            (" DB.example:80 ", "db.example", Some(80)),
            ("https://db.example:443/", "db.example", Some(443)),
            ("any://ann@[::1]:5433/mail?sslmode=require", "[::1]", Some(5433)),
            ("0x7f.1", "127.0.0.1", None),
        ] {
            let (found, found_port) = host_and_port(address).unwrap();
            assert_eq!((found.to_string().as_str(), found_port), (host, port));
        }
        for address in
            ["", "any:///run/socket", "a:b", "any://ann:hunter2@db", "any://db?password=hunter2"]
        {
            assert!(!host_and_port(address).unwrap_err().contains("hunter2"));
        }
    }

    #[test]
    fn subdomains_are_granted_only_where_asked_for_and_never_privately() {
        let stream = |subdomains| Stream {
            name: "socket".to_owned().try_into().unwrap(),
            host: Host::parse("chat.example").unwrap(),
            port: 443,
            named_by_owner: true,
            subdomains,
            ca_file: None,
        };
        assert!(stream(false).at("CHAT.example").unwrap().named_by_owner);
        assert!(!stream(true).at("a.b.chat.example").unwrap().named_by_owner);
        assert!(stream(false).at("a.chat.example").is_none());
        for host in [
            "evilchat.example",
            "chat.example.evil.example",
            "a.chat.example:1",
            "x/.chat.example",
            "",
        ] {
            assert!(stream(true).at(host).is_none(), "{host}");
        }
    }

    #[tokio::test]
    async fn a_private_address_needs_the_owner_to_name_it() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        for named_by_owner in [false, true] {
            let stream = Stream {
                name: "server".to_owned().try_into().unwrap(),
                host: Host::parse("127.0.0.1").unwrap(),
                port: listener.local_addr().unwrap().port(),
                named_by_owner,
                subdomains: false,
                ca_file: None,
            };
            assert_eq!(stream.dial().await.is_ok(), named_by_owner);
        }
    }
}
