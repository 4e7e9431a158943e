//! How a refusal is explained to a person, and to the model.

use std::fmt;

use triggerfish_policy::{FixedRule, Session, TaintEvent, Verdict};

/// What was stopped, by which rule, because of which read, and what to do next.
#[derive(Debug, Clone)]
pub struct Refusal(Box<Parts>);

#[derive(Debug, Clone)]
struct Parts {
    subject: String,
    rule_id: String,
    message: String,
    cause: Option<String>,
    detail: Option<String>,
}

impl Refusal {
    pub(crate) fn new(
        subject: &str,
        verdict: &Verdict,
        session: &Session,
        detail: Option<String>,
    ) -> Refusal {
        let rule_id = verdict.rule_id.clone().unwrap_or_default();
        let raised = |TaintEvent { to, reason, source, .. }: &TaintEvent| {
            format!("The session became {} when it {reason} {source}.", to.level)
        };
        let cause = match FixedRule::from_id(&rule_id) {
            None | Some(FixedRule::NoWriteDown) => session.level_raised_by().map(raised),
            Some(FixedRule::OutsideContent) => session.outside_content_from().map(|event| {
                format!("That content came in when it {} {}.", event.reason, event.source)
            }),
            Some(_) => None,
        };
        let message = verdict.message.trim_end_matches('.').to_owned();
        Refusal(Box::new(Parts { subject: subject.to_owned(), rule_id, message, cause, detail }))
    }

    /// The rule that decided.
    pub fn rule_id(&self) -> &str {
        &self.0.rule_id
    }

    /// Whether it quotes text that a guest chose, which has the session's label.
    pub fn quotes_guest(&self) -> bool {
        self.0.detail.is_some()
    }

    /// The rule and its cause, for a request for approval.
    pub(crate) fn grounds(&self) -> String {
        let Parts { rule_id, message, cause, .. } = &*self.0;
        let cause = cause.as_ref().map(|cause| format!("\n{cause}")).unwrap_or_default();
        format!("Rule {rule_id}: {message}.{cause}")
    }

    pub(crate) fn subject(&self) -> &str {
        &self.0.subject
    }

    pub(crate) fn with_outcome(mut self, outcome: &str) -> Refusal {
        self.0.message = format!("{}; {outcome}", self.0.message);
        self
    }

    /// The refusal without anything from the session, so fit for any reader.
    pub(crate) fn host_words(&self) -> String {
        self.with_detail("")
    }

    fn with_detail(&self, detail: &str) -> String {
        format!("Stopped {}{detail}.\n{}\n{}", self.0.subject, self.grounds(), self.advice())
    }

    fn advice(&self) -> &'static str {
        let Some(rule) = FixedRule::from_id(&self.0.rule_id) else {
            return "The owner can change this rule in triggerfish.toml.";
        };
        match rule {
            FixedRule::NoWriteDown => {
                "To do this, start a clean session with /new (or `triggerfish session reset NAME`)."
            }
            FixedRule::Ceiling => {
                "Ask where more may be shown, or have the owner raise that classification in \
                 triggerfish.toml."
            }
            FixedRule::UnknownTool => {
                "`triggerfish component inspect NAME` shows a plugin's tools."
            }
            FixedRule::StrangerTools => "Ask the owner to do it.",
            FixedRule::ValidLabel => {
                "Correct the plugin's label, or its level with `triggerfish component classify`."
            }
            FixedRule::SystemCredential => {
                "The plugin should declare a service, for `triggerfish connect`."
            }
            FixedRule::BoundCredential => {
                "The plugin should use each service's own handle, and ask no service to repeat its token."
            }
            FixedRule::NetworkGrant => {
                "`triggerfish component inspect` shows what it may reach; more needs a new \
                 manifest and review, and a private address needs `private_origins`."
            }
            FixedRule::OutsideContent | FixedRule::Vouched | FixedRule::StaleApproval => {
                "If you do want this, ask again and approve it."
            }
            FixedRule::RuleError => "Give that argument as a number.",
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = self.0.detail.as_ref().map(|detail| format!(" ({detail})"));
        formatter.write_str(&self.with_detail(&detail.unwrap_or_default()))
    }
}

impl std::error::Error for Refusal {}
