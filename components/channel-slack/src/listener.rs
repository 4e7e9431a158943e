//! Hands Slack's events to the host, and only then acknowledges them.

use std::cell::RefCell;
use std::time::Duration;

use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::{ChannelStatus, Listener, deliver};

use crate::socket::{Envelope, News, Socket};
use crate::{Slack, api, events};

/// How long a socket that has been replaced is read, for what was on its way.
const LINGER: Duration = Duration::from_millis(250);

thread_local! {
    static LINK: RefCell<Option<Link>> = const { RefCell::new(None) };
}

struct Link {
    socket: Socket,
    bot_user: String,
}

impl Listener for Slack {
    fn connect(_: Option<String>) -> Result<(), Failure> {
        let bot_user = api::bot_user()?;
        LINK.set(Some(Link { socket: Socket::open()?, bot_user }));
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        let mut link = LINK.take().ok_or_else(|| Failure::other("not connected to Slack"))?;
        match link.socket.next()? {
            Some(News::Envelope(envelope)) => accept(&mut link.socket, &envelope, &link.bot_user)?,
            Some(News::Expiring) => link.renew()?,
            Some(News::Hello) | None => {}
        }
        LINK.set(Some(link));
        Ok(true)
    }

    fn status() -> ChannelStatus {
        let connected = LINK.with_borrow(Option::is_some);
        ChannelStatus { connected, channel_type: "slack".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {
        if let Some(link) = LINK.take() {
            link.socket.close();
        }
    }
}

impl Link {
    /// The two sockets overlap, because an event that finds none comes a minute late, and a
    /// click never.
    fn renew(&mut self) -> Result<(), Failure> {
        let mut old = std::mem::replace(&mut self.socket, Socket::open()?);
        while let Ok(Some(news)) = old.receive(LINGER) {
            if let News::Envelope(envelope) = news {
                accept(&mut old, &envelope, &self.bot_user)?;
            }
        }
        old.close();
        Ok(())
    }
}

fn accept(socket: &mut Socket, envelope: &Envelope, bot_user: &str) -> Result<(), Failure> {
    if let Some(message) = events::incoming(&envelope.payload, bot_user) {
        deliver(&[message], None)?;
    }
    socket.acknowledge(envelope)
}
