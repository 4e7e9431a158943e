//! What is stored, as the owner reads it from the command line.

use std::sync::Arc;

use anyhow::{Result, bail};
use triggerfish_gate::{AuditEvent, AuditRecord, Message, Refusal, SessionKey, SessionRecord};
use triggerfish_policy::UserId;

use crate::Gateway;
use crate::config::TERMINAL;
use crate::sessions::owner;
use crate::terminal::terminal_key;

/// A shorter start of an id could too easily be a conversation's name.
const SHORTEST_ID: usize = 8;
const AUDIT_PAGE: usize = 1000;

impl Gateway {
    /// Every session that can be read, oldest first.
    pub async fn session_records(&self) -> Result<Vec<SessionRecord>> {
        let mut records = Vec::new();
        for record in self.gate.sessions().await? {
            records
                .extend(record.inspect_err(|error| tracing::warn!("left out a session: {error}")));
        }
        records.sort_by_key(|record| record.session.created());
        Ok(records)
    }

    /// The session that `name` picks: a conversation at the terminal, or the start of an id.
    async fn find_session(&self, name: &str) -> Result<Option<(SessionKey, UserId)>> {
        let key = terminal_key(name);
        let ids = self.gate.session_ids().await?;
        if ids.contains(&self.gate.session_id(&key, &owner())) {
            return Ok(Some((key, owner())));
        }
        let mut matching =
            ids.iter().filter(|id| name.len() >= SHORTEST_ID && id.as_str().starts_with(name));
        match (matching.next(), matching.next()) {
            (None, _) => Ok(None),
            (Some(id), None) => {
                let record = self.gate.session_record(id).await?;
                Ok(record.map(|record| (record.key, record.session.user().clone())))
            }
            (Some(_), Some(_)) => {
                bail!("several sessions' ids start with `{name}`; give more of it")
            }
        }
    }

    async fn existing_session(&self, name: &str) -> Result<(SessionKey, UserId)> {
        if let Some(found) = self.find_session(name).await? {
            return Ok(found);
        }
        let records = self.session_records().await?.into_iter();
        let mut named = records.filter(|record| record.key.conversation == name);
        match (named.next(), named.next()) {
            (Some(record), None) => Ok((record.key, record.session.user().clone())),
            (Some(_), Some(_)) => bail!("several sessions are called `{name}`; give one's id"),
            (None, _) => {
                bail!("there is no session `{name}`; `triggerfish session list` shows them")
            }
        }
    }

    pub async fn session_named(&self, name: &str) -> Result<SessionRecord> {
        let (key, user) = self.existing_session(name).await?;
        Ok(self.sessions.slot(key, user).live().await?.record())
    }

    /// The conversation that `--session name` means: an existing one, or a new one so called.
    pub async fn terminal_conversation(&self, name: &str) -> Result<String> {
        if name.trim().is_empty() || name.len() > 200 {
            bail!("a session's name must have between 1 and 200 bytes");
        }
        match self.find_session(name).await? {
            None => Ok(name.to_owned()),
            Some((key, _)) if key.channel.as_str() == TERMINAL => Ok(key.conversation),
            Some((key, _)) => bail!(
                "that session is on channel `{}`, and can only be continued there",
                key.channel
            ),
        }
    }

    /// A session, and its conversation if PRE_OUTPUT lets that go to the terminal.
    pub async fn transcript(
        &self,
        name: &str,
    ) -> Result<(SessionRecord, Result<Vec<Message>, Refusal>)> {
        let (key, user) = self.existing_session(name).await?;
        let slot = self.sessions.slot(key, user);
        let live = slot.live().await?;
        let guard = live.guard(self.terminal_scope()?);
        let messages: Vec<_> = live
            .with_entries(|entries| entries.iter().map(|entry| entry.message.clone()).collect());
        let record = live.record();
        let messages = match guard
            .output("the transcript", None, &self.terminal_sink()?, messages)
            .for_the_owner()
        {
            Ok(cleared) => Ok(cleared.commit().await?.into_inner()),
            Err(refusal) => Err(refusal),
        };
        live.commit().await?;
        Ok((record, messages))
    }

    /// Drops a session's taint and conversation, stopping its turn if one is running.
    pub async fn reset_session(self: &Arc<Gateway>, name: &str) -> Result<()> {
        let (key, user) = self.existing_session(name).await?;
        Ok(self.sessions.slot(key, user).reset(self.clone()).await.map(drop)?)
    }

    /// The last `count` records before number `end` that are wanted, oldest first, without any guest's
    /// words that are above the terminal's level.
    pub async fn audit_tail(
        &self,
        count: usize,
        mut end: u64,
        is_wanted: impl Fn(&AuditRecord) -> bool,
    ) -> Result<Vec<AuditRecord>> {
        let terminal = self.terminal_sink()?.accepts;
        let (mut found, mut page) = (Vec::new(), count.min(AUDIT_PAGE));
        while found.len() < count {
            let mut records = self.gate.audit_tail(page as u64, end).await?;
            let Some(first) = records.first() else { break };
            (end, page) = (first.sequence, AUDIT_PAGE);
            for AuditRecord { session, event, .. } in &mut records {
                if let (Some(session), AuditEvent::Hook { detail, .. }) = (session, event) {
                    detail.take_if(|_| !session.taint.level.flows_to(terminal));
                }
            }
            found.extend(records.into_iter().rev().filter(&is_wanted).take(count - found.len()));
        }
        found.reverse();
        Ok(found)
    }
}
