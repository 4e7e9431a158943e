//! What a model is shown beside the conversation: the owner's persona, what the user has asked it to
//! remember, and which skills there are.

use triggerfish_abilities::notes::NoteError;
use triggerfish_abilities::skills;
use triggerfish_policy::ReadMode;
use triggerfish_registry::{ActiveTool, Persona, SetupError};

use super::Turn;
use crate::Halt;

impl Turn<'_> {
    /// None of it is above the session, so it raises nothing. A part that a rule blocks is omitted.
    pub(super) async fn briefing(&self) -> Result<String, Halt> {
        if self.guard.scope().is_research() {
            return Ok(String::new());
        }
        let (guard, abilities) = (self.guard, &self.agent.abilities);
        let persona =
            if guard.scope().is_among_outsiders() { Persona::Public } else { Persona::Private };
        let mut parts = vec![("the persona", "", persona.read(self.agent.installation.home())?)];
        if !guard.scope().is_stranger() {
            let notes = match abilities.notes.list(guard, ReadMode::Current).await {
                Err(NoteError::Store(error)) => return Err(error.into()),
                notes => notes.map_err(SetupError::from)?,
            };
            let lines = notes.iter().map(|note| format!("- {}\n", note.text)).collect();
            let heading = "The user has asked you to remember:\n";
            parts.push(("what the user asked to have remembered", heading, lines));

            let loads_skills =
                |tool: &ActiveTool| tool.configured.package.manifest.has_grant(skills::GRANT);
            if self.resolved().tools.values().any(loads_skills) {
                let heading = "Before a task that one of these skills is for, load it:\n";
                parts.push(("the list of skills", heading, abilities.skills.listing(guard).await?));
            }
        }
        parts.retain(|(.., text)| !text.trim().is_empty());
        let admit = |(source, heading, text)| {
            Some(format!("\n\n{heading}{}", guard.brief(source, text).ok()?.trim()))
        };
        Ok(parts.into_iter().filter_map(admit).collect())
    }
}
