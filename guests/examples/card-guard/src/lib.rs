//! A check that a rule cannot express: whether a run of digits has a card number's checksum.

use serde::Deserialize;
use triggerfish_sdk::policy::{Action, Check, Question};

#[derive(Deserialize)]
struct Settings {
    ask: bool,
}

struct CardGuard;

impl Check for CardGuard {
    fn check(question: Question) -> Action {
        let Ok(Settings { ask }) = triggerfish_sdk::settings() else { return Action::Block };
        let action = match (question.arguments, question.destination) {
            (Some(_), _) if ask => Action::RequireApproval,
            (_, Some((kind, _))) if kind == "service" && !ask => Action::Block,
            _ => return Action::Abstain,
        };
        if question.texts.iter().any(|text| holds_a_card(text)) { action } else { Action::Abstain }
    }
}

fn holds_a_card(text: &str) -> bool {
    let runs = text.as_bytes().split(|byte| !matches!(byte, b'0'..=b'9' | b' ' | b'-'));
    runs.filter(|run| run.len() >= 13).any(|run| {
        let digits: Vec<_> = run
            .iter()
            .rev()
            .filter(|byte| byte.is_ascii_digit())
            .map(|digit| u32::from(digit - b'0'))
            .collect();
        let weighed = digits
            .iter()
            .zip([1, 2].into_iter().cycle())
            .map(|(digit, weight)| digit * weight % 10 + digit * weight / 10);
        (13..=19).contains(&digits.len()) && weighed.sum::<u32>() % 10 == 0
    })
}

triggerfish_sdk::export_policy!(CardGuard);
