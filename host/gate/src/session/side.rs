//! What a conversation keeps of its side sessions, which are not stored themselves.

use triggerfish_policy::{Session, SessionId, SideReason};
use triggerfish_store::{Result, random_id};

use super::{LiveSession, Persistence, SessionRecord, State};
use crate::AuditEvent;
use crate::lineage::{Flow, SideSession};

/// How many `/why` lists. Lineage has them all.
const RECENT: usize = 5;

impl LiveSession {
    /// This session, or the one that it is a side session of.
    pub(crate) fn conversation(&self) -> &LiveSession {
        match &self.0.persistence {
            Persistence::Within(conversation) => conversation,
            _ => self,
        }
    }

    /// An empty session, or `resumed`. It can act only while this one can.
    pub(crate) fn side_session(
        &self,
        reason: SideReason,
        tool: &str,
        resumed: Option<Session>,
    ) -> Result<LiveSession> {
        let conversation = self.conversation();
        let (key, user) = (self.key().clone(), self.user().clone());
        let mut record = SessionRecord::new(SessionId::new(random_id::<16>()?), key, user);
        record.session = resumed.unwrap_or(record.session);
        let side = SideSession {
            id: record.session.id().clone(),
            started: record.session.created(),
            reason,
            tool: tool.to_owned(),
            label: record.session.taint(),
            sent_to: Vec::new(),
        };
        conversation.update(|state| {
            state.audit(AuditEvent::SideSession {
                id: side.id.clone(),
                reason,
                tool: side.tool.clone(),
            });
            state.record_side(side.clone());
        });
        let state = State { side: Some(side), ..State::new(record, false) };
        Ok(LiveSession::new(self.gate(), state, Persistence::Within(conversation.clone())))
    }
}

impl State {
    /// For a side session: what its conversation has yet to learn of it.
    pub(super) fn side_news(&mut self) -> Option<SideSession> {
        let label = self.taint();
        let side = self.side.as_mut()?;
        let mut has_changed = std::mem::replace(&mut side.label, label) != label;
        for step in &self.steps {
            if let Flow::Out { sink } = &step.flow
                && !side.sent_to.contains(sink)
            {
                side.sent_to.push(sink.clone());
                has_changed = true;
            }
        }
        has_changed.then(|| side.clone())
    }

    pub(super) fn record_side(&mut self, side: SideSession) {
        let is_earlier = |flow: &Flow| matches!(flow, Flow::Side(other) if other.id == side.id);
        self.steps.retain(|step| !is_earlier(&step.flow));
        self.trace(Flow::Side(side.clone()));

        let SessionRecord { recent_sides, side_count, .. } = &mut self.record;
        if let Some(earlier) = recent_sides.iter_mut().find(|other| other.id == side.id) {
            *earlier = side;
        } else {
            *side_count += 1;
            recent_sides.push(side);
            recent_sides.drain(..recent_sides.len().saturating_sub(RECENT));
        }
        self.record_changed = true;
    }

    /// A call that a side session makes was not stopped after all.
    pub(crate) fn withdraw_refusal(&mut self, reason: SideReason) {
        if reason == SideReason::WriteDown {
            self.record.last_refusal = None;
            self.record_changed = true;
        }
    }
}
