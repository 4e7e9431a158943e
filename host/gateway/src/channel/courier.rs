//! A channel's sending instance, on a task of its own so that stopping a turn never cuts a
//! send in half.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use triggerfish_gate::Permit;
use triggerfish_sandbox::{AdapterError, Envelope, Grants, Purpose, Sandbox, Sender, Terminal};

use crate::retry;
use crate::wiring::ChannelSetup;

/// A message did not go out.
pub(crate) struct Undelivered {
    /// Whether it is worth sending again at the next start.
    pub(crate) may_pass: bool,
}

struct Parcel {
    purpose: Purpose,
    envelope: Envelope,
    words: Option<Permit<String>>,
}

type Receipt = oneshot::Sender<Result<(), Undelivered>>;

pub(super) struct Courier(mpsc::UnboundedSender<(Parcel, Receipt)>);

impl Courier {
    pub(super) fn start(
        sandbox: Sandbox,
        setup: Arc<ChannelSetup>,
        grants: Grants,
        terminal: Option<Arc<dyn Terminal>>,
    ) -> Courier {
        let (parcels, mut queue) = mpsc::unbounded_channel::<(Parcel, Receipt)>();
        let mut route = Route { sandbox, setup, grants, terminal, sender: None };
        tokio::spawn(async move {
            while let Some((parcel, receipt)) = queue.recv().await {
                // A closed receipt means that the turn was stopped, or the channel withdrawn.
                if !receipt.is_closed() {
                    let result = route.deliver(&parcel, &receipt).await;
                    receipt.send(result).ok();
                }
            }
        });
        Courier(parcels)
    }

    pub(super) async fn carry(
        &self,
        purpose: Purpose,
        envelope: Envelope,
        words: Option<Permit<String>>,
    ) -> Result<(), Undelivered> {
        let (receipt, answer) = oneshot::channel();
        self.0.send((Parcel { purpose, envelope, words }, receipt)).ok();
        answer.await.unwrap_or(Err(Undelivered { may_pass: true }))
    }
}

struct Route {
    sandbox: Sandbox,
    setup: Arc<ChannelSetup>,
    grants: Grants,
    terminal: Option<Arc<dyn Terminal>>,
    /// None at first and after any failure.
    sender: Option<Sender>,
}

impl Route {
    async fn deliver(&mut self, parcel: &Parcel, receipt: &Receipt) -> Result<(), Undelivered> {
        let is_fleeting =
            matches!(parcel.purpose, Purpose::Chunk | Purpose::Activity | Purpose::Idle);
        let mut retries = 0;
        loop {
            let Err(error) = self.send(parcel).await else { return Ok(()) };
            // The adapter has seen the message, so its own words stay out of the log.
            let (cause, may_pass, asked_to_wait) = match &error {
                AdapterError::Failed(failure) => {
                    (format!("{:?}", failure.kind), failure.retryable, failure.retry_after_ms)
                }
                other => (other.to_string(), true, None),
            };
            match retry::delay(retries, asked_to_wait.map(Duration::from_millis)) {
                Some(delay) if may_pass && !is_fleeting && !receipt.is_closed() => {
                    tokio::time::sleep(delay).await
                }
                _ => {
                    tracing::warn!("channel `{}` could not send a message: {cause}", self.setup.id);
                    return Err(Undelivered { may_pass });
                }
            }
            retries += 1;
        }
    }

    async fn send(
        &mut self,
        Parcel { purpose, envelope, words }: &Parcel,
    ) -> Result<(), AdapterError> {
        let mut sender = match self.sender.take() {
            Some(sender) => sender,
            None => {
                self.sandbox
                    .sender(&self.setup.configured, self.grants.clone(), self.terminal.clone())
                    .await?
            }
        };
        sender.send(*purpose, envelope.clone(), words.as_ref()).await?;
        self.sender = Some(sender);
        Ok(())
    }
}
