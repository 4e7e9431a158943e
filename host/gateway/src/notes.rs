//! What someone has had remembered with `/remember`. No model wrote it, so it has the level of their
//! own words whatever their session has read, and is in every later prompt of theirs.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::{Gate, StoreError, Stored};
use triggerfish_policy::{Audience, Level};

use crate::Gateway;
use crate::channel::Party;
use crate::text::one_line;

/// For one person at one level.
const NOTES_BYTES: usize = 8 << 10;

/// By key, each read when it is first needed.
#[derive(Default)]
pub(crate) struct Notebooks(HashMap<String, Vec<Note>>);

impl Stored for Notebooks {
    const TOPIC: &str = "notes";

    async fn load(_: &Gate) -> Result<Notebooks, StoreError> {
        Ok(Notebooks::default())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) text: String,
    pub(crate) level: Level,
}

impl Gateway {
    pub(crate) async fn notes_of(&self, party: &Party) -> Result<Vec<Note>, StoreError> {
        self.read_notes(&mut *self.notebooks.read(&self.gate).await?, &self.notes_key(party)).await
    }

    pub(crate) async fn remember(&self, party: &Party, text: &str, level: Level) -> Result<()> {
        self.change_notes(party, |notes| {
            let note = Note { text: one_line(text), level };
            notes.retain(|other| *other != note);
            notes.push(note);
            let bytes: usize =
                notes.iter().filter(|note| note.level == level).map(|note| note.text.len()).sum();
            ensure!(
                bytes <= NOTES_BYTES,
                "that would pass the limit of {} KiB; /forget something first",
                NOTES_BYTES >> 10
            );
            Ok(())
        })
        .await
    }

    /// `number` counts from 1, among those up to `limit`.
    pub(crate) async fn forget(&self, party: &Party, number: usize, limit: Level) -> Result<()> {
        self.change_notes(party, |notes| {
            let mut counted = 1..;
            let dropped = notes
                .extract_if(.., |note| note.level.flows_to(limit) && counted.next() == Some(number))
                .count();
            ensure!(dropped > 0, "nothing has that number; /remember lists them");
            Ok(())
        })
        .await
    }

    async fn change_notes(
        &self,
        party: &Party,
        change: impl FnOnce(&mut Vec<Note>) -> Result<()>,
    ) -> Result<()> {
        let (mut notebooks, key) =
            (self.notebooks.change(&self.gate).await?, self.notes_key(party));
        let mut notes = self.read_notes(&mut notebooks, &key).await?;
        change(&mut notes)?;
        notebooks.0.remove(&key);
        Ok(notebooks.commit(vec![self.gate.store().put(key, &notes)?]).await?)
    }

    async fn read_notes(
        &self,
        Notebooks(notebooks): &mut Notebooks,
        key: &str,
    ) -> Result<Vec<Note>, StoreError> {
        if !notebooks.contains_key(key) {
            notebooks.insert(key.to_owned(), self.gate.store().get(key).await?.unwrap_or_default());
        }
        Ok(notebooks.get(key).cloned().unwrap_or_default())
    }

    /// A group has its own.
    fn notes_key(&self, Party { slot, user, .. }: &Party) -> String {
        let mut names = vec![user.as_str()];
        if slot.key.audience == Audience::Group {
            names.extend([slot.key.channel.as_str(), &slot.key.conversation]);
        }
        format!("notes:{}", self.gate.store().blind(&names))
    }
}
