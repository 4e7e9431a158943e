//! Skills, and the persona.

use std::fs;

use serde_json::json;

use super::labels;
use crate::support::{Finished, Office, SECRET, Text};

impl Office {
    fn add_skill(&self, text: &str, options: &[&str]) -> Finished {
        let folder = self.home.path("../skill");
        fs::create_dir_all(folder.join("references")).unwrap();
        fs::write(folder.join("SKILL.md"), text).unwrap();
        fs::write(folder.join("references/more.md"), "the small print").unwrap();
        fs::write(folder.join("logo.png"), [0x89, 0xff]).unwrap();
        self.home.run(&[&["skill", "add", folder.to_str().unwrap()], options].concat())
    }
}

#[test]
fn the_model_is_told_of_a_skill_and_loads_its_files_when_it_asks() {
    let office = Office::able_to_use("skills", "");
    let text = "\u{feff}---\r\nname: haiku\r\ndescription: >\r\n  Writes a haiku:\r\n  use for poems\r\nlicense: MIT\r\n---\r\nCount the syllables.";
    let added = office.add_skill(text, &[]);
    added.stderr.has("logo.png is left out");
    added.ok();
    office.home.say("hello").ok();
    office.briefing().has("- haiku: Writes a haiku: use for poems").lacks("syllables");

    office
        .call("a", "load_skill", json!({ "name": "haiku" }))
        .ok()
        .has("Count the syllables")
        .has("references/more.md");
    office
        .call("a", "load_skill", json!({ "name": "haiku", "file": "./references/more.md" }))
        .ok()
        .has("small print");
    office
        .call("a", "load_skill", json!({ "name": "haiku", "file": "../home/storage.key" }))
        .failed()
        .has("no such file");
    office.home.run(&["skill", "remove", "haiku"]).ok();
    office
        .call("a", "load_skill", json!({ "name": "haiku" }))
        .failed()
        .has("no skill of that name");
    office.add_skill("# No front matter", &[]).failed().has("between two lines of ---");
}

#[test]
fn a_skill_s_labels_hide_its_description_and_raise_whoever_loads_it() {
    let office = Office::able_to_use("skills", "");
    office
        .add_skill(
            &format!("---\nname: deal\ndescription: For {SECRET}\n---\nSteps"),
            &["--level", "confidential", "--outside"],
        )
        .ok();
    office.home.say("hello").ok();
    office.briefing().has("- deal").lacks(SECRET);
    assert_eq!(
        labels(&office.call("terminal", "load_skill", json!({ "name": "deal" })).json()),
        ("CONFIDENTIAL", true)
    );
    office.home.assert_nowhere_on_disk(SECRET);

    office.configure("channels.cli.classification = 'INTERNAL'");
    office.call("low", "load_skill", json!({ "name": "deal" })).failed().lacks(SECRET);
}

#[test]
fn the_persona_is_in_every_prompt_as_the_rules_leave_it() {
    let office = Office::with(
        "[[rules]]\nid = 'hide'\nhook = 'PRE_CONTEXT_INJECTION'\naction = 'REDACT'
         conditions = [{ field = 'content', operator = 'contains', value = 'hunter2' }]",
    );
    fs::write(office.home.path("persona.md"), "Speak like a pirate. hunter2").unwrap();
    office.home.say("hello").ok();
    office.briefing().has("Speak like a pirate. [REDACTED]");
    fs::write(office.home.path("persona.md"), "x".repeat(40_000)).unwrap();
    office.home.say("hello").failed().has("over 32 KiB");
}
