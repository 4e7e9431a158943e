//! A command's connection over the home's socket, as one JSON value a line.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::codec::{Framed, LinesCodec};
use triggerfish_registry::Home;

use crate::protocol::{ClientEnd, Endpoint, Frame, Request, connection};

/// The longest socket address that every Unix accepts.
const ADDRESS_BYTES: usize = 103;

pub(super) struct Socket(Framed<UnixStream, LinesCodec>);

impl Socket {
    /// None unless the other end is this same user.
    pub(super) fn new(stream: UnixStream) -> Option<Socket> {
        let is_owner = stream.peer_cred().ok()?.uid() == rustix::process::geteuid().as_raw();
        is_owner.then(|| Socket(Framed::new(stream, LinesCodec::new())))
    }

    /// None once the other end has gone.
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> Option<serde_json::Result<T>> {
        Some(serde_json::from_str(&self.0.next().await?.ok()?))
    }

    /// Forwards messages both ways, until either side closes.
    pub(super) async fn relay<Out: Serialize, In: DeserializeOwned>(self, end: Endpoint<In, Out>) {
        let (sender, mut receiver) = end;
        let (mut outgoing, mut incoming) = self.0.split::<String>();
        let send = async {
            while let Some(Ok(line)) = receiver.recv().await.map(|out| serde_json::to_string(&out))
            {
                // What the other end sent before it left is still to be read.
                outgoing.send(line).await.ok();
            }
        };
        let receive = async {
            while let Some(Ok(line)) = incoming.next().await {
                let Ok(value) = serde_json::from_str(&line) else { break };
                sender.send(value).await.ok();
            }
        };
        tokio::select! {
            () = send => {}
            () = receive => {}
        }
    }
}

/// The caller must have the home's lock, so any socket already there is stale.
pub(super) fn listen(home: &Home) -> Result<UnixListener> {
    let path = home.socket()?;
    let bind = || {
        std::fs::remove_file(&path).ok();
        let (address, _alias) = short_address(&path)?;
        let listener = UnixListener::bind(address)?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).map(|()| listener)
    };
    bind().with_context(|| format!("could not listen on {}", path.display()))
}

/// `None` if the server is starting, stopping or unable to take `request`: try again.
pub(super) async fn submit(home: &Home, request: &Request) -> Result<Option<ClientEnd>> {
    let (address, _alias) = short_address(&home.socket()?)?;
    let Ok(stream) = UnixStream::connect(address).await else { return Ok(None) };
    let mut socket = Socket::new(stream)
        .context("another user is running triggerfish in this home; run this as them")?;
    let Ok(line) = serde_json::to_string(request) else { return Ok(None) };
    let is_sent = socket.0.send(line).await.is_ok();
    if !is_sent || !matches!(socket.receive().await, Some(Ok(Frame::Accepted))) {
        return Ok(None);
    }
    let (client, server) = connection();
    tokio::spawn(socket.relay(server));
    Ok(Some(client))
}

/// `path`, or a short alias for it that lasts as long as the returned folder.
fn short_address(path: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    let is_too_long = path.as_os_str().len() > ADDRESS_BYTES;
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| is_too_long) else {
        return Ok((path.to_owned(), None));
    };
    let alias = tempfile::tempdir_in("/tmp")?;
    std::os::unix::fs::symlink(folder, alias.path().join("run"))?;
    Ok((alias.path().join("run").join(name), Some(alias)))
}
