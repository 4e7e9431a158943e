//! A policy check. It is asked about all that the owner's rules let through, and can only tighten.
//!
//! It has no clock, randomness or printing. Using one is a crash, and a crash blocks.

use serde::Deserialize;
use triggerfish_sdk::policy::{Action, Check, Question};

#[derive(Deserialize)]
struct Settings {
    word: String,
}

struct KeepWord;

impl Check for KeepWord {
    fn check(question: Question) -> Action {
        // A check that cannot tell must not let things through.
        let Ok(Settings { word }) = triggerfish_sdk::settings() else { return Action::Block };
        let word = word.to_lowercase();
        let is_for_a_service = question.destination.is_some_and(|(kind, _)| kind == "service");
        let holds_word = |text: &String| text.to_lowercase().contains(&word);
        if is_for_a_service && question.texts.iter().any(holds_word) {
            Action::Block
        } else {
            Action::Abstain
        }
    }
}

triggerfish_sdk::export_policy!(KeepWord);
