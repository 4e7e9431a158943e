//! What someone has had remembered with `/remember`. No model wrote it, so it has the level of their
//! own words whatever their session has read. It is in their later prompts, but for those in chats
//! below the one that it was typed in.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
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
    /// The least that a chat must be able to carry. None if it was kept before this was noted.
    #[serde(default)]
    shown_from: Option<Level>,
}

impl Note {
    /// Whether some chats that may carry its level are not shown it.
    pub(crate) fn is_held_back(&self) -> bool {
        self.shown_from > Some(self.level)
    }

    fn is_for(&self, readers: Level) -> bool {
        self.level.flows_to(readers) && self.shown_from.is_some_and(|from| from.flows_to(readers))
    }
}

impl Gateway {
    /// Those for a chat that may carry `readers`.
    pub(crate) async fn notes_of(
        &self,
        party: &Party,
        readers: Level,
    ) -> Result<Vec<Note>, StoreError> {
        let mut notes =
            self.read_notes(&mut *self.notebooks.read(&self.gate).await?, party).await?;
        notes.retain(|note| note.is_for(readers));
        Ok(notes)
    }

    /// Keeps `text`, which was typed in a chat that may carry `readers`.
    pub(crate) async fn remember(
        &self,
        party: &Party,
        text: &str,
        level: Level,
        readers: Level,
    ) -> Result<()> {
        self.change_notes(party, |notes| {
            let text = one_line(text);
            let same = notes.extract_if(.., |other| other.text == text && other.level == level);
            let shown_from = same.filter_map(|same| same.shown_from).chain([readers]).min();
            notes.push(Note { text, level, shown_from });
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

    pub(crate) async fn forget(&self, party: &Party, number: usize, readers: Level) -> Result<()> {
        self.change_notes(party, |notes| {
            numbered(notes, number, readers).map(|at| _ = notes.remove(at))
        })
        .await
    }

    /// Lets every chat that may carry a note's level have it.
    pub(crate) async fn share(&self, party: &Party, number: usize, readers: Level) -> Result<()> {
        self.change_notes(party, |notes| {
            let at = numbered(notes, number, readers)?;
            if let Some(note) = notes.get_mut(at) {
                note.shown_from = Some(note.level);
            }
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
        let mut notes = self.read_notes(&mut notebooks, party).await?;
        change(&mut notes)?;
        notebooks.0.remove(&key);
        Ok(notebooks.commit(vec![self.gate.store().put(key, &notes)?]).await?)
    }

    async fn read_notes(
        &self,
        Notebooks(notebooks): &mut Notebooks,
        party: &Party,
    ) -> Result<Vec<Note>, StoreError> {
        let key = self.notes_key(party);
        if !notebooks.contains_key(&key) {
            notebooks.insert(key.clone(), self.gate.store().get(&key).await?.unwrap_or_default());
        }
        let mut notes = notebooks.get(&key).cloned().unwrap_or_default();
        for note in &mut notes {
            note.shown_from.get_or_insert_with(|| self.highest_chat(party));
        }
        Ok(notes)
    }

    /// The most that a note of theirs can have been typed under.
    fn highest_chat(&self, Party { slot, user, .. }: &Party) -> Level {
        let (wiring, users) = (self.installation.wiring(), &self.installation.users);
        let theirs = wiring.channels.iter().filter(|setup| users.can_write_on(user, setup));
        let highest = theirs.map(|setup| setup.levels.channel).max();
        match (slot.key.audience, highest, users.level_of(user.as_str())) {
            (Audience::Direct, Some(highest), Ok(limit)) => highest.min(limit),
            _ => Level::Public,
        }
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

/// The place of the note that a chat's list gives this number.
fn numbered(notes: &[Note], number: usize, readers: Level) -> Result<usize> {
    let places = notes.iter().enumerate().filter(|(_, note)| note.is_for(readers));
    let found = places.zip(1..).find(|(_, listed)| *listed == number);
    found.map(|((at, _), _)| at).context("nothing has that number; /remember lists them")
}
