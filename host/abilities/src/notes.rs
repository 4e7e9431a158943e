//! What someone has saved with `/remember`. No plugin can reach it. No model wrote it, so it has the
//! level of their own messages, whatever their session has read. It is in their later prompts,
//! except in chats below the one that it was typed in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use triggerfish_gate::{Collection, Gate, Guard, Item, Labelled};
use triggerfish_policy::{Label, Level, ReadMode, one_line};
use triggerfish_registry::{Installation, SetupError};
use triggerfish_store::StoreError;

/// For one person at one level.
const NOTES_BYTES: usize = 8 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    level: Level,
    /// None if the first release stored it.
    #[serde(default)]
    shown_from: Option<Level>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoteError {
    #[error("that would pass the limit of {} KiB; /forget something first", NOTES_BYTES >> 10)]
    Full,
    #[error("nothing has that number; /remember lists them")]
    NoSuchNumber,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Setup(#[from] SetupError),
}

impl Item for Note {
    const COLLECTION: Collection = Collection::Notes;
    const QUOTA: usize = NOTES_BYTES;

    fn label(&self) -> Label {
        Label::trusted(self.level)
    }

    fn cost(&self) -> usize {
        self.text.len()
    }

    fn shown_from(&self) -> Level {
        self.shown_from.unwrap_or(Level::Restricted)
    }
}

pub struct Notes {
    installation: Arc<Installation>,
    gate: Gate,
    notebooks: Labelled<Note>,
}

impl Notes {
    pub(crate) fn new(installation: &Arc<Installation>, gate: &Gate) -> Notes {
        let notebooks = Labelled::new(gate);
        Notes { installation: installation.clone(), gate: gate.clone(), notebooks }
    }

    pub async fn list(&self, guard: &Guard, mode: ReadMode) -> Result<Vec<Note>, NoteError> {
        let stored = self.notebooks.get(&self.notebook(guard)).await?;
        let mut notes = self.upgraded(guard, stored).await?;
        notes.retain(|note| guard.may_load(mode, note));
        Ok(notes)
    }

    /// `label` is that of the message that `text` was typed in.
    pub async fn remember(&self, guard: &Guard, text: &str, label: Label) -> Result<(), NoteError> {
        let text = one_line(text);
        self.change(guard, |notes| {
            let same =
                notes.extract_if(.., |other| other.text == text && other.label() == label).last();
            let shown_from = guard.scope().note_shown_from(same.and_then(|same| same.shown_from));
            notes.push(Note { text, level: label.level, shown_from: Some(shown_from) });
            Some(())
        })
        .await
    }

    pub async fn forget(&self, guard: &Guard, number: usize) -> Result<(), NoteError> {
        self.change(guard, |notes| position(guard, notes, number).map(|at| _ = notes.remove(at)))
            .await
    }

    /// Lets every chat that accepts a note's level have it.
    pub async fn share(&self, guard: &Guard, number: usize) -> Result<(), NoteError> {
        self.change(guard, |notes| {
            let at = position(guard, notes, number)?;
            notes.get_mut(at).map(|note| note.shown_from = Some(note.level))
        })
        .await
    }

    async fn change(
        &self,
        guard: &Guard,
        change: impl FnOnce(&mut Vec<Note>) -> Option<()>,
    ) -> Result<(), NoteError> {
        let (mut edit, id) = (self.notebooks.edit().await?, self.notebook(guard));
        let mut notes = self.upgraded(guard, edit.get(&id)?).await?;
        change(&mut notes).ok_or(NoteError::NoSuchNumber)?;
        edit.set(&id, notes).map_err(|_| NoteError::Full)?;
        Ok(edit.commit(Vec::new()).await?)
    }

    /// A note from the first release is taken to have been typed in the highest chat that it could have been.
    async fn upgraded(&self, guard: &Guard, mut notes: Vec<Note>) -> Result<Vec<Note>, NoteError> {
        if notes.iter().any(|note| note.shown_from.is_none()) {
            let people = self.installation.current().await?.people();
            let (resolved, is_direct) = (self.installation.resolved(), guard.scope().is_direct());
            let direct = resolved.channels.iter().map(|setup| &***setup).filter(|_| is_direct);
            let highest = people.highest_chat(guard.live().user(), direct);
            notes.iter_mut().for_each(|note| _ = note.shown_from.get_or_insert(highest));
        }
        Ok(notes)
    }

    fn notebook(&self, guard: &Guard) -> String {
        self.gate.store().blind(&guard.owner_names())
    }
}

/// The position of the note that the chat's list gives this number.
fn position(guard: &Guard, notes: &[Note], number: usize) -> Option<usize> {
    let mut listed =
        notes.iter().enumerate().filter(|(_, note)| guard.may_load(ReadMode::Display, *note));
    Some(listed.nth(number.checked_sub(1)?)?.0)
}
