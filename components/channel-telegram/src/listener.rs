//! Long polling. Telegram redelivers an update until a later poll's `offset` passes it.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use serde_json::json;
use triggerfish_sdk::Failure;
use triggerfish_sdk::channel::{ChannelStatus, Listener, deliver};

use crate::updates::{Bot, Press, Update};
use crate::{Telegram, api};

const POLL_SECONDS: u64 = 30;
const TIMEOUT: Duration = Duration::from_secs(POLL_SECONDS + 15);
/// Keeps a server that does not hold a poll open from being called in a tight loop.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(250);

thread_local! {
    static POLLER: RefCell<Option<Poller>> = const { RefCell::new(None) };
}

/// Ids start again at random after an idle week, when an old offset could discard new updates.
/// So an offset is used for one poll, and never saved.
struct Poller {
    bot: Bot,
    offset: Option<i64>,
    /// The saved state: updates that the host has stored, and that may be redelivered after a
    /// restart.
    delivered: Option<RangeInclusive<i64>>,
}

impl Listener for Telegram {
    fn connect(state: Option<String>) -> Result<(), Failure> {
        let bot = api::call("getMe", &json!({}), TIMEOUT)?;
        let delivered = state.and_then(|state| serde_json::from_str(&state).ok());
        POLLER.set(Some(Poller { bot, offset: None, delivered }));
        Ok(())
    }

    fn listen() -> Result<bool, Failure> {
        let mut poller = POLLER.take().ok_or_else(|| Failure::other("not connected"))?;
        poller.poll()?;
        POLLER.set(Some(poller));
        Ok(true)
    }

    fn status() -> ChannelStatus {
        let connected = POLLER.with_borrow(Option::is_some);
        ChannelStatus { connected, channel_type: "telegram".to_owned(), extras: Vec::new() }
    }

    fn disconnect() {
        POLLER.set(None);
    }
}

impl Poller {
    fn poll(&mut self) -> Result<(), Failure> {
        let started = Instant::now();
        let parameters = json!({
            "offset": self.offset.take().unwrap_or(0),
            "timeout": POLL_SECONDS,
            "allowed_updates": ["message", "callback_query"],
        });
        let mut updates: Vec<Update> = api::call("getUpdates", &parameters, TIMEOUT)?;
        let (Some(first), Some(last)) = (updates.first(), updates.last()) else {
            std::thread::sleep(SHORTEST_EMPTY_POLL.saturating_sub(started.elapsed()));
            return Ok(());
        };
        let batch = first.update_id..=last.update_id;
        if let Some(delivered) = self.delivered.take() {
            updates.retain(|update| !delivered.contains(&update.update_id));
        }

        let messages: Vec<_> = updates.iter().filter_map(|update| update.read(&self.bot)).collect();
        if !messages.is_empty() {
            deliver(&messages, Some(&json!(batch).to_string()))?;
        }
        self.offset = Some(batch.end().saturating_add(1));
        updates.iter().filter_map(|update| update.callback_query.as_ref()).for_each(settle);
        Ok(())
    }
}

/// Stops the button's spinner, and takes the buttons away.
fn settle(press: &Press) {
    api::courtesy("answerCallbackQuery", &json!({ "callback_query_id": press.id }));
    // In a group, whoever pressed may not be allowed to answer.
    if let Some(question) = press.message.as_ref().filter(|message| message.chat.is_private()) {
        let message = json!({ "chat_id": question.chat.id, "message_id": question.message_id });
        api::courtesy("editMessageReplyMarkup", &message);
    }
}
