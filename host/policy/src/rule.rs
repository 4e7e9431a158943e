//! A rule from the owner's config.

use regex::Regex;
use serde::Deserialize;

use crate::condition::{NotANumber, Quantifier};
use crate::{Action, Condition, FixedRule, Hook, HookInput, Session};

/// A rule that would not do what it appears to.
#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    /// The id is empty or belongs to a fixed rule.
    #[error("the rule id `{0}` is empty or built in; choose another")]
    Id(String),
    /// A condition reads what the hook never has.
    #[error("rule `{0}` reads `{1}`, which {2} does not have; use another hook or field")]
    Field(String, &'static str, Hook),
    /// A REDACT rule does not say what to remove.
    #[error(
        "rule `{0}` redacts, but names nothing to remove; add a `contains` or `matches` \
         condition on `content` or `arguments`"
    )]
    NothingToRedact(String),
    /// Nothing can wait at the hook.
    #[error(
        "rule `{0}` asks for approval at {1}, where nothing waits; use PRE_TOOL_CALL or PRE_OUTPUT"
    )]
    CannotWait(String, Hook),
}

/// A checked rule. Read it from `{ id, hook, priority, conditions, action, message }`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Written")]
pub struct Rule {
    pub(crate) id: String,
    pub(crate) hook: Hook,
    pub(crate) priority: i64,
    pub(crate) action: Action,
    pub(crate) message: String,
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    id: String,
    hook: Hook,
    #[serde(default)]
    priority: i64,
    #[serde(default)]
    conditions: Vec<Condition>,
    action: Action,
    message: Option<String>,
}

impl TryFrom<Written> for Rule {
    type Error = RuleError;

    fn try_from(written: Written) -> Result<Rule, RuleError> {
        let Written { id, hook, priority, conditions, action, message } = written;
        if id.trim().is_empty() || FixedRule::from_id(&id).is_some() {
            return Err(RuleError::Id(id));
        }
        if let Some(field) = conditions.iter().find_map(|condition| condition.missing_at(hook)) {
            return Err(RuleError::Field(id, field, hook));
        }
        if action == Action::RequireApproval && !matches!(hook, Hook::PreToolCall | Hook::PreOutput)
        {
            return Err(RuleError::CannotWait(id, hook));
        }
        let message = message.unwrap_or_else(|| "one of the owner's rules applies".to_owned());
        let rule = Rule { id, hook, priority, action, message, conditions };
        if action == Action::Redact && rule.patterns().next().is_none() {
            return Err(RuleError::NothingToRedact(rule.id));
        }
        Ok(rule)
    }
}

impl Rule {
    /// Whether every condition holds. One that is false settles it, wherever it is written,
    /// so a rule about one tool's arguments cannot trip over another's.
    pub(crate) fn matches(
        &self,
        session: &Session,
        input: &HookInput<'_>,
    ) -> Result<bool, NotANumber> {
        let mut outcome = Ok(true);
        for condition in &self.conditions {
            match condition.holds(session, input, self.quantifier()) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Whether the content alone decides if this rule matches.
    pub(crate) fn depends_on_content(&self, session: &Session, input: &HookInput<'_>) -> bool {
        self.conditions.iter().any(Condition::reads_content)
            && (self.conditions.iter())
                .filter(|condition| !condition.reads_content())
                .all(|condition| condition.holds(session, input, self.quantifier()).unwrap_or(true))
    }

    fn quantifier(&self) -> Quantifier {
        if self.action == Action::Allow { Quantifier::Every } else { Quantifier::Any }
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = (String, Regex)> {
        self.conditions.iter().filter_map(Condition::pattern)
    }
}
