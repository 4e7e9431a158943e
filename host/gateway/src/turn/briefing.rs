//! What a model is told beside the conversation: the owner's persona, what the user has asked it to
//! remember, and which skills there are.

use std::io::Read;

use triggerfish_policy::{Label, Role};
use triggerfish_sandbox::Device;

use super::Turn;
use crate::channel::Halt;
use crate::skills::Heading;

const PERSONA_FILE: &str = "persona.md";
const PERSONA_BYTES: u64 = 32 << 10;

impl Turn<'_> {
    /// None of it is above the session, so it raises nothing. A part that a rule stops is left out.
    pub(super) async fn briefing(self) -> Result<String, Halt> {
        let (party, taint) = (&self.outlet.party, self.guard.live().taint());
        let mut parts = vec![("the persona", "", self.persona()?)];
        if party.role != Role::Stranger {
            let notes = self.gateway.notes_of(party).await?;
            let lines = notes
                .iter()
                .filter(|note| note.level.flows_to(taint.level))
                .map(|note| format!("- {}\n", note.text));
            parts.push((
                "what the user asked to have remembered",
                "The user has asked you to remember:\n",
                lines.collect(),
            ));

            let wiring = self.outlet.wiring();
            if wiring
                .tools
                .values()
                .any(|tool| tool.configured.package.manifest.grants.contains(&Device::Skills))
            {
                let line = |Heading { name, description, label }: &Heading| match taint.join(*label)
                    == taint
                {
                    true => format!("- {name}: {description}\n"),
                    false => format!("- {name}\n"),
                };
                let skills = self.gateway.skills().await?;
                let lines = skills
                    .iter()
                    .filter(|skill| skill.label.level.flows_to(self.guard.scope().ceiling()))
                    .map(line);
                parts.push((
                    "the list of skills",
                    "Before a task that one of these skills is for, load it:\n",
                    lines.collect(),
                ));
            }
        }
        let label = Label::trusted(taint.level);
        let admitted = (parts.into_iter().filter(|(.., text)| !text.trim().is_empty())).filter_map(
            |(source, heading, text)| {
                Some(format!("\n\n{heading}{}", self.guard.brief(source, label, text).ok()?.trim()))
            },
        );
        Ok(admitted.collect())
    }

    fn persona(self) -> Result<String, Halt> {
        let text =
            match std::fs::File::open(self.gateway.installation.home().path().join(PERSONA_FILE)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                    return Ok(String::new());
                }
                file => file.and_then(|file| std::io::read_to_string(file.take(PERSONA_BYTES + 1))),
            };
        let text = text.ok().filter(|text| text.len() as u64 <= PERSONA_BYTES);
        text.ok_or_else(|| {
            Halt::Failed(format!(
                "{PERSONA_FILE} in the home must be UTF-8 text of {} KiB at most",
                PERSONA_BYTES >> 10
            ))
        })
    }
}
