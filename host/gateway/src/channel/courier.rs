//! A channel's sending instance, on a task of its own so that stopping a turn never cuts a
//! send in half.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use triggerfish_gate::Permit;
use triggerfish_sandbox::{AdapterError, Envelope, Fittings, Purpose, Sandbox, Sender};

use super::Board;
use crate::wiring::ChannelSetup;
use crate::{Gateway, retry};

/// A long reply in many parts may be told to wait before each of them.
const ASKED_WAITS: u32 = 20;

/// A message did not go out.
pub(crate) struct Undelivered {
    /// Whether it is worth sending again later.
    pub(crate) may_pass: bool,
}

struct Parcel {
    purpose: Purpose,
    envelope: Envelope,
    words: Option<Permit<String>>,
}

type Receipt = oneshot::Sender<Result<(), AdapterError>>;

pub(super) struct Courier {
    parcels: mpsc::UnboundedSender<(Arc<Parcel>, Receipt)>,
    setup: Arc<ChannelSetup>,
    board: Board,
}

impl Courier {
    pub(super) fn start(
        gateway: &Gateway,
        setup: Arc<ChannelSetup>,
        fittings: Fittings,
    ) -> Courier {
        let (parcels, mut queue) = mpsc::unbounded_channel::<(Arc<Parcel>, Receipt)>();
        let mut round = Round {
            sandbox: gateway.installation.sandbox.clone(),
            setup: setup.clone(),
            fittings,
            sender: None,
        };
        tokio::spawn(async move {
            while let Some((parcel, receipt)) = queue.recv().await {
                // A closed receipt means that the turn was stopped, or the channel withdrawn.
                if !receipt.is_closed() {
                    receipt.send(round.send(&parcel).await).ok();
                }
            }
        });
        Courier { parcels, setup, board: gateway.board.clone() }
    }

    /// One that sends nothing. Once it is dropped, the task gives the replies, refusals and errors.
    pub(super) fn keeping(
        gateway: &Gateway,
        setup: Arc<ChannelSetup>,
    ) -> (Courier, JoinHandle<Vec<String>>) {
        let (parcels, mut queue) = mpsc::unbounded_channel::<(Arc<Parcel>, Receipt)>();
        let kept = tokio::spawn(async move {
            let mut kept = Vec::new();
            while let Some((parcel, receipt)) = queue.recv().await {
                if matches!(parcel.purpose, Purpose::Reply | Purpose::Refusal | Purpose::Error) {
                    kept.extend(parcel.words.as_ref().map(Permit::get).cloned());
                }
                receipt.send(Ok(())).ok();
            }
            kept
        });
        (Courier { parcels, setup, board: gateway.board.clone() }, kept)
    }

    /// Other conversations' messages go on while this waits to try again.
    pub(super) async fn carry(
        &self,
        purpose: Purpose,
        envelope: Envelope,
        words: Option<Permit<String>>,
    ) -> Result<(), Undelivered> {
        let is_fleeting = matches!(
            purpose,
            Purpose::Chunk | Purpose::Activity | Purpose::Typing | Purpose::Done | Purpose::Idle
        );
        let (parcel, mut retries, mut waits) =
            (Arc::new(Parcel { purpose, envelope, words }), 0, 0);
        loop {
            let (receipt, answer) = oneshot::channel();
            self.parcels.send((parcel.clone(), receipt)).ok();
            let Err(error) = answer.await.map_err(|_| Undelivered { may_pass: true })? else {
                return Ok(());
            };
            // The adapter has seen the message, so its own words stay out of the log.
            let (cause, may_pass, asked) = match &error {
                AdapterError::Failed(failure) => {
                    (failure.kind.to_string(), failure.retryable, failure.retry_after_ms)
                }
                other => (other.to_string(), true, None),
            };
            match retry::delay(retries, asked.map(Duration::from_millis)) {
                Some(delay) if may_pass && !is_fleeting => tokio::time::sleep(delay).await,
                _ => {
                    tracing::warn!("channel `{}` could not send a message: {cause}", self.setup.id);
                    self.board
                        .note_error(&self.setup.id, &format!("could not send a message: {error}"));
                    return Err(Undelivered { may_pass });
                }
            }
            if asked.is_some() && waits < ASKED_WAITS { waits += 1 } else { retries += 1 }
        }
    }
}

struct Round {
    sandbox: Sandbox,
    setup: Arc<ChannelSetup>,
    fittings: Fittings,
    /// None at first and after a trap.
    sender: Option<Sender>,
}

impl Round {
    async fn send(
        &mut self,
        Parcel { purpose, envelope, words }: &Parcel,
    ) -> Result<(), AdapterError> {
        let mut sender = match self.sender.take() {
            Some(sender) => sender,
            None => self.sandbox.sender(&self.setup.configured, self.fittings.clone()).await?,
        };
        let sent = sender.send(*purpose, envelope.clone(), words.as_ref()).await;
        if matches!(sent, Ok(()) | Err(AdapterError::Failed(_))) {
            self.sender = Some(sender);
        }
        sent
    }
}
