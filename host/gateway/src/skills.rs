//! Skills: instructions that the owner has added, for the agent to load when it needs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::{Gate, Guard, StoreError, Stored, Write};
use triggerfish_policy::Label;
use triggerfish_sandbox::{Name, SkillPage, did_you_mean};

use crate::Gateway;
use crate::owner_audit::audit_owner;
use crate::text::one_line;

pub const SKILL_FILE: &str = "SKILL.md";
const CATALOGUE: &str = "skills:catalogue";
/// Each has a line in every prompt.
const MOST_SKILLS: usize = 200;

#[derive(Default)]
pub(crate) struct Catalogue(Arc<Vec<Heading>>);

impl Stored for Catalogue {
    const TOPIC: &str = "skills";

    async fn load(gate: &Gate) -> Result<Catalogue, StoreError> {
        Ok(Catalogue(gate.store().get(CATALOGUE).await?.unwrap_or_default()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Heading {
    /// Any session that could load it is told this.
    pub name: Name,
    pub description: String,
    #[serde(flatten)]
    pub label: Label,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Skill {
    pub heading: Heading,
    /// By path.
    pub files: BTreeMap<String, String>,
}

impl Gateway {
    pub async fn skills(&self) -> Result<Arc<Vec<Heading>>, StoreError> {
        Ok(self.skills.read(&self.gate).await?.0.clone())
    }

    /// Replaces any of the same name.
    pub async fn add_skill(&self, mut skill: Skill) -> Result<()> {
        skill.heading.description = one_line(&skill.heading.description);
        self.set_skill(&skill.heading.name.to_string(), Some(skill)).await
    }

    pub async fn remove_skill(&self, name: &str) -> Result<()> {
        self.set_skill(name, None).await
    }

    pub(crate) async fn read_skill(
        &self,
        guard: &Guard,
        name: &str,
        path: Option<String>,
    ) -> Result<SkillPage> {
        let is_within_reach =
            |heading: &Heading| heading.label.level.flows_to(guard.scope().ceiling());
        // The label that counts is the one sealed with the files.
        let skill = self
            .gate
            .store()
            .get::<Skill>(&self.skill_key(name))
            .await?
            .filter(|skill| is_within_reach(&skill.heading));
        let known = self.skills().await?;
        let advice = || {
            did_you_mean(
                name,
                known
                    .iter()
                    .filter(|heading| is_within_reach(heading))
                    .map(|heading| heading.name.as_str()),
            )
        };
        let Skill { heading, files } = skill
            .with_context(|| format!("no skill of that name may be loaded here; {}", advice()))?;
        guard.read(&format!("the skill `{}`", heading.name), heading.label).await?;

        let path = path.as_deref().map_or(SKILL_FILE, |path| path.trim_start_matches("./"));
        let text = files.get(path).with_context(|| {
            format!("it has no such file; {}", did_you_mean(path, files.keys().map(String::as_str)))
        })?;
        Ok(SkillPage { text: text.clone(), files: files.into_keys().collect(), extras: Vec::new() })
    }

    async fn set_skill(&self, name: &str, skill: Option<Skill>) -> Result<()> {
        let (mut kept, store, key) =
            (self.skills.change(&self.gate).await?, self.gate.store(), self.skill_key(name));
        let mut catalogue = kept.0.to_vec();
        let was_there =
            catalogue.extract_if(.., |heading| heading.name.as_str() == name).count() > 0;
        ensure!(
            was_there || skill.is_some(),
            "there is no skill `{name}`; `triggerfish skill list` shows them"
        );
        catalogue.extend(skill.iter().map(|skill| skill.heading.clone()));
        ensure!(
            catalogue.len() <= MOST_SKILLS,
            "there are {MOST_SKILLS} skills already; remove one first"
        );

        let (action, write) = match &skill {
            Some(skill) => (format!("added, as {},", skill.heading.label), store.put(key, skill)?),
            None => ("removed".to_owned(), Write::delete(key)),
        };
        audit_owner(&self.gate, &action, format!("skill `{name}`")).await?;
        kept.commit(vec![write, store.put(CATALOGUE.to_owned(), &catalogue)?]).await?;
        kept.0 = Arc::new(catalogue);
        Ok(())
    }

    fn skill_key(&self, name: &str) -> String {
        format!("skills:{}", self.gate.store().blind(&[name]))
    }
}
