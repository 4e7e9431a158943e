use crate::Redaction;
use crate::spelling::spelled_enum;

spelled_enum! {
    /// What a hook decides. The order of the variants is from lenient to strict.
    #[derive(PartialOrd, Ord)]
    pub enum Action as "an action" {
        /// Go ahead.
        Allow = "ALLOW",
        /// Go ahead without the matching text.
        Redact = "REDACT",
        /// Go ahead only if a person says so.
        RequireApproval = "REQUIRE_APPROVAL",
        /// Stop.
        Block = "BLOCK",
    }
}

/// A hook's answer.
#[derive(Debug, Clone)]
#[must_use]
pub struct Verdict {
    /// What is to happen.
    pub action: Action,
    /// The rule that decided, or none if no rule had anything to say.
    pub rule_id: Option<String>,
    /// Why. It contains none of the session's data.
    pub message: String,
    /// What to remove if the action goes ahead.
    pub redaction: Redaction,
}

impl Verdict {
    /// Whether the action may go ahead now.
    pub fn allowed(&self) -> bool {
        matches!(self.action, Action::Allow | Action::Redact)
    }

    /// The verdict where no rule applies.
    pub fn allow() -> Verdict {
        let redaction = Redaction::default();
        Verdict { action: Action::Allow, rule_id: None, message: String::new(), redaction }
    }
}
