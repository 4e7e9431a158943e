//! What a model is told beside the conversation: the owner's persona, what the user has asked it to
//! remember, and which skills there are.

use triggerfish_policy::{Label, Role};
use triggerfish_sandbox::Device;

use super::Turn;
use crate::channel::{Halt, JOB_CHANNEL};
use crate::persona::Persona;
use crate::skills::Heading;

impl Turn<'_> {
    /// None of it is above the session, so it raises nothing. A part that a rule stops is left out.
    pub(super) async fn briefing(self) -> Result<String, Halt> {
        let (party, taint) = (&self.outlet.party, self.guard.live().taint());
        let persona = if party.is_among_outsiders() { Persona::Public } else { Persona::Private };
        let persona = persona.read(self.gateway.installation.home()).map_err(Halt::failed)?;
        let mut parts = vec![("the persona", "", persona)];
        if party.role != Role::Stranger {
            // A job's report goes to any chat that may carry its session's level.
            let is_job = self.outlet.channel.setup.id.as_str() == JOB_CHANNEL;
            let readers = if is_job { taint.level } else { self.guard.scope().recipient() };
            let notes = self.gateway.notes_of(party, readers).await?;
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
}
