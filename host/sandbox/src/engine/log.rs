//! A guest's standard output and error. They may hold a session's data, so they never
//! reach the host's own log: they leave only as part of a result or an error.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use triggerfish_store::lock;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError};

use crate::limits::{Exceeded, LOG_BYTES};

/// Enough for a panic's message or a stack trace.
const TAIL_BYTES: usize = 8 << 10;

#[derive(Clone, Default)]
pub(crate) struct GuestLog(Arc<Mutex<Vec<u8>>>);

impl GuestLog {
    /// The end of what was logged since the last time.
    pub(super) fn take(&self) -> String {
        let log = std::mem::take(&mut *lock(&self.0));
        let (_, end) = log.split_at(log.len().saturating_sub(TAIL_BYTES));
        String::from_utf8_lossy(end).trim().to_owned()
    }
}

impl OutputStream for GuestLog {
    fn write(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        let mut log = lock(&self.0);
        if log.len() + bytes.len() > LOG_BYTES {
            return Err(StreamError::Trap(Exceeded::Log.into()));
        }
        log.extend_from_slice(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), StreamError> {
        Ok(())
    }

    fn check_write(&mut self) -> Result<usize, StreamError> {
        Ok(LOG_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for GuestLog {
    async fn ready(&mut self) {}
}

impl IsTerminal for GuestLog {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestLog {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 writes this way, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
