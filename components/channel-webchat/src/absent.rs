//! Buffers events for visitors whose page was reloaded or disconnected during a response.

use std::collections::VecDeque;

use crate::exchange::Exchange;

/// Anyone can be a visitor, so the oldest are evicted. The buffers total 32 MiB.
const MAX_VISITORS: usize = 256;
const MAX_MISSED_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Absentees(VecDeque<Absentee>);

struct Absentee {
    visitor: String,
    missed: Vec<String>,
    /// Where the rest of a running turn goes, once the page is back.
    stand_in: Option<Exchange>,
}

impl Absentees {
    /// Forwards an event whose own request has closed, or buffers it until the visitor is back.
    pub fn forward(&mut self, visitor: &str, event: String) {
        let mut absentee = self.take(visitor);
        let is_sent = absentee.stand_in.as_ref().is_some_and(|exchange| exchange.write(&event));
        let kept: usize = absentee.missed.iter().map(String::len).sum();
        if !is_sent && kept + event.len() <= MAX_MISSED_BYTES {
            absentee.missed.push(event);
        }
        self.keep(absentee);
    }

    /// Sends what the visitor missed on a later request of theirs.
    pub fn catch_up(&mut self, visitor: &str, exchange: &Exchange) {
        let mut absentee = self.take(visitor);
        absentee.missed.retain(|event| !exchange.write(event));
        self.keep(absentee);
    }

    /// Sets or clears the visitor's replacement request, and ends the previous one.
    pub fn replace_stand_in(&mut self, visitor: &str, exchange: Option<Exchange>) {
        let mut absentee = self.take(visitor);
        if let Some(previous) = std::mem::replace(&mut absentee.stand_in, exchange) {
            previous.finish();
        }
        self.keep(absentee);
    }

    fn take(&mut self, visitor: &str) -> Absentee {
        let position = self.0.iter().position(|absentee| absentee.visitor == visitor);
        position.and_then(|position| self.0.remove(position)).unwrap_or_else(|| Absentee {
            visitor: visitor.to_owned(),
            missed: Vec::new(),
            stand_in: None,
        })
    }

    fn keep(&mut self, absentee: Absentee) {
        if absentee.stand_in.is_some() || !absentee.missed.is_empty() {
            self.0.push_back(absentee);
        }
        if self.0.len() > MAX_VISITORS
            && let Some(exchange) = self.0.pop_front().and_then(|oldest| oldest.stand_in)
        {
            exchange.finish();
        }
    }
}
