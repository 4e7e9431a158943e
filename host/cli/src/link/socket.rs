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

use super::{End, Frame, Input, Request, pair};

/// The least that any Unix allows in a socket's address.
const ADDRESS_BYTES: usize = 103;

pub(super) struct Wire(Framed<UnixStream, LinesCodec>);

impl Wire {
    /// None unless the other end is this same user.
    pub(super) fn new(stream: UnixStream) -> Option<Wire> {
        let is_owner = stream.peer_cred().ok()?.uid() == rustix::process::geteuid().as_raw();
        is_owner.then(|| Wire(Framed::new(stream, LinesCodec::new())))
    }

    pub(super) async fn send(&mut self, value: &impl Serialize) -> Result<()> {
        Ok(self.0.send(serde_json::to_string(value)?).await?)
    }

    /// None once the other end has gone.
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> Option<serde_json::Result<T>> {
        Some(serde_json::from_str(&self.0.next().await?.ok()?))
    }

    /// Carries frames both ways, until there are no more to send or nobody to take them.
    pub(super) async fn carry<Out: Serialize, In: DeserializeOwned>(self, end: End<In, Out>) {
        let End { sender, mut receiver } = end;
        let (mut outgoing, mut incoming) = self.0.split::<String>();
        let send = async {
            while let Some(line) =
                receiver.recv().await.and_then(|value| serde_json::to_string(&value).ok())
            {
                // What the other end sent before it left is still to be read.
                outgoing.send(line).await.ok();
            }
        };
        let receive = async {
            while let Some(value) =
                incoming.next().await.and_then(|line| serde_json::from_str(&line.ok()?).ok())
            {
                sender.send(value).await.ok();
            }
        };
        tokio::select! {
            () = send => {}
            () = receive => {}
        }
    }
}

/// Only for the process that holds the home, so any socket already there is a dead one's.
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

/// None if the holder is starting, leaving or unable to take `request`: try again.
pub(super) async fn offer(home: &Home, request: &Request) -> Result<Option<End<Input, Frame>>> {
    let (address, _alias) = short_address(&home.socket()?)?;
    let Ok(stream) = UnixStream::connect(address).await else { return Ok(None) };
    let mut wire = Wire::new(stream)
        .context("another user is running triggerfish in this home; run this as them")?;
    if wire.send(request).await.is_err()
        || !matches!(wire.receive().await, Some(Ok(Frame::Accepted)))
    {
        return Ok(None);
    }
    let (near, far) = pair();
    tokio::spawn(wire.carry(far));
    Ok(Some(near))
}

/// `path`, or a short way to it that lasts as long as the folder returned with it.
fn short_address(path: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    let (Some(folder), Some(name), true) =
        (path.parent(), path.file_name(), path.as_os_str().len() > ADDRESS_BYTES)
    else {
        return Ok((path.to_owned(), None));
    };
    let alias = tempfile::tempdir_in("/tmp")?;
    std::os::unix::fs::symlink(folder, alias.path().join("run"))?;
    Ok((alias.path().join("run").join(name), Some(alias)))
}
