//! Finding, showing and resetting a session by the name that the owner gives.

use anyhow::{Result, bail};
use triggerfish_channels::terminal_key;
use triggerfish_gate::{LiveSession, Message, Refusal, SessionKey, SessionRecord};
use triggerfish_policy::UserId;

use super::Owner;

/// A shorter start of an id could too easily be a conversation's name.
const SHORTEST_ID: usize = 8;

impl Owner<'_> {
    /// Every session that can be read, oldest first.
    pub async fn session_records(&self) -> Result<Vec<SessionRecord>> {
        let mut records = Vec::new();
        for record in self.gateway.gate.sessions().await? {
            records
                .extend(record.inspect_err(|error| tracing::warn!("left out a session: {error}")));
        }
        records.sort_by_key(|record| record.session.created());
        Ok(records)
    }

    /// The session that `name` picks: a conversation at the terminal, or the start of an id.
    async fn find_session(&self, name: &str) -> Result<Option<(SessionKey, UserId)>> {
        let key = terminal_key(name);
        let ids = self.gateway.gate.session_ids().await?;
        if ids.contains(&self.gateway.gate.session_id(&key, &UserId::owner())) {
            return Ok(Some((key, UserId::owner())));
        }
        let mut matching =
            ids.iter().filter(|id| name.len() >= SHORTEST_ID && id.as_str().starts_with(name));
        match (matching.next(), matching.next()) {
            (None, _) => Ok(None),
            (Some(id), None) => {
                let record = self.gateway.gate.session_record(id).await?;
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

    pub async fn session(&self, name: &str) -> Result<LiveSession> {
        let (key, user) = self.existing_session(name).await?;
        Ok(self.gateway.channels.sessions.slot(key, user).live().await?)
    }

    /// The conversation that `--session name` means: an existing one, or a new one so called.
    pub async fn terminal_conversation(&self, name: &str) -> Result<String> {
        if name.trim().is_empty() || name.len() > 200 {
            bail!("a session's name must have between 1 and 200 bytes");
        }
        match self.find_session(name).await? {
            None => Ok(name.to_owned()),
            Some((key, _)) if key.channel.is_terminal() => Ok(key.conversation),
            Some((key, _)) => bail!(
                "that session is on channel `{}`, and can only be continued there",
                key.channel
            ),
        }
    }

    /// A session's conversation, unless PRE_OUTPUT refuses it.
    pub async fn transcript(&self, live: &LiveSession) -> Result<Result<Vec<Message>, Refusal>> {
        let messages = live.with_entries(|entries| {
            Vec::from_iter(entries.iter().map(|entry| entry.message.clone()))
        });
        let shown = self.show(&live.guard(self.scope), "the transcript", messages).await?;
        live.commit().await?;
        Ok(shown)
    }

    /// Drops a session's taint and conversation, stopping its turn if one is running.
    pub async fn reset_session(&self, name: &str) -> Result<()> {
        let ((key, user), channels) = (self.existing_session(name).await?, &self.gateway.channels);
        Ok(channels.inbox.reset(&channels.sessions.slot(key, user)).await.map(drop)?)
    }
}
