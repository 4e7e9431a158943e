//! One test in an owner's rule, such as `arguments.amount gt 100`.

use std::cmp::Ordering;

use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::Value;

use crate::number::Number;
use crate::spelling::spelled_enum;
use crate::{Content, Hook, HookInput, Level, Session, SinkKind, UnknownName};

/// Far above any pattern a person writes, and small enough to compile at start-up.
const COMPILED_PATTERN_BYTES: usize = 4 << 20;

/// A condition that could never be evaluated.
#[derive(Debug, thiserror::Error)]
pub enum ConditionError {
    /// The field is none that rules can read.
    #[error(
        "`{0}` is not a field; use tool, content, arguments, arguments.NAME, taint, \
         outside_content, channel, user, destination or destination_kind"
    )]
    Field(String),
    /// The value is not one of the field's.
    #[error(transparent)]
    Name(#[from] UnknownName),
    /// The field, operator and value do not go together.
    #[error("`{field}` takes {takes}")]
    Mismatch {
        /// The field as written.
        field: String,
        /// What would work.
        takes: &'static str,
    },
    /// The pattern does not compile.
    #[error("the pattern is not a regular expression: {0}")]
    Pattern(#[from] regex::Error),
}

spelled_enum! {
    enum Operator as "an operator" {
        Equals = "equals",
        NotEquals = "not_equals",
        Gt = "gt",
        Gte = "gte",
        Lt = "lt",
        Lte = "lte",
        Contains = "contains",
        Matches = "matches",
    }
}

/// The orderings of field against value under which a comparison holds.
type Comparison = &'static [Ordering];
type TextTest<'a> = &'a dyn Fn(&str) -> bool;

impl Operator {
    fn comparison(self) -> Option<Comparison> {
        use Ordering::{Equal, Greater, Less};
        match self {
            Operator::Equals => Some(&[Equal]),
            Operator::NotEquals => Some(&[Less, Greater]),
            Operator::Gt => Some(&[Greater]),
            Operator::Gte => Some(&[Greater, Equal]),
            Operator::Lt => Some(&[Less]),
            Operator::Lte => Some(&[Less, Equal]),
            Operator::Contains | Operator::Matches => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum TextField {
    Tool,
    Channel,
    User,
    Destination,
    Content,
    /// A JSON pointer into a call's arguments.
    Argument(String),
}

#[derive(Debug, Clone)]
enum Test {
    Taint(Comparison, Level),
    OutsideContent(bool),
    DestinationKind { kind: SinkKind, wanted: bool },
    Equals { field: TextField, text: String, wanted: bool },
    Finds(TextField, Regex),
    Number { pointer: String, comparison: Comparison, number: Number },
}

/// A checked condition. Read it from `{ field, operator, value }`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Written")]
pub struct Condition(Test);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    field: String,
    operator: Operator,
    value: Value,
}

impl TryFrom<Written> for Condition {
    type Error = ConditionError;

    fn try_from(Written { field, operator, value }: Written) -> Result<Self, Self::Error> {
        let mismatch = |takes| ConditionError::Mismatch { field: field.clone(), takes };
        let text = match &value {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return Err(mismatch("one text, number or truth value")),
        };
        let equality = match operator {
            Operator::Equals => Some(true),
            Operator::NotEquals => Some(false),
            _ => None,
        };

        let test = match field.as_str() {
            "taint" => {
                let comparison = operator.comparison();
                Test::Taint(comparison.ok_or_else(|| mismatch("a comparison"))?, text.parse()?)
            }
            "outside_content" => match (equality, text.parse::<bool>()) {
                (Some(wanted), Ok(value)) => Test::OutsideContent(wanted == value),
                _ => return Err(mismatch("equals or not_equals, with true or false")),
            },
            "destination_kind" => Test::DestinationKind {
                wanted: equality.ok_or_else(|| mismatch("equals or not_equals"))?,
                kind: text.parse()?,
            },
            name => match (TextField::named(name)?, operator.comparison(), equality) {
                (field, None, _) if operator == Operator::Contains => {
                    Test::Finds(field, compile(&regex::escape(&text), true)?)
                }
                (field, None, _) => Test::Finds(field, compile(&text, false)?),
                (TextField::Argument(pointer), Some(comparison), _)
                    if value.is_number() || equality.is_none() =>
                {
                    let number = Number::of(&value).ok_or_else(|| mismatch("a number here"))?;
                    Test::Number { pointer, comparison, number }
                }
                (field, _, Some(wanted)) => Test::Equals { field, text, wanted },
                _ => return Err(mismatch("equals, not_equals, contains or matches")),
            },
        };
        Ok(Condition(test))
    }
}

fn compile(pattern: &str, ignore_case: bool) -> Result<Regex, regex::Error> {
    let mut builder = RegexBuilder::new(pattern);
    builder.case_insensitive(ignore_case).size_limit(COMPILED_PATTERN_BYTES).build()
}

impl TextField {
    fn named(name: &str) -> Result<TextField, ConditionError> {
        Ok(match name {
            "tool" => TextField::Tool,
            "channel" => TextField::Channel,
            "user" => TextField::User,
            "destination" => TextField::Destination,
            "content" => TextField::Content,
            "arguments" => TextField::Argument(String::new()),
            _ => {
                let path = name.strip_prefix("arguments.");
                let path = path.ok_or_else(|| ConditionError::Field(name.to_owned()))?;
                let escaped = path.replace('~', "~0").replace('/', "~1");
                TextField::Argument(format!("/{}", escaped.replace('.', "/")))
            }
        })
    }

    /// A field that is absent has no text, so no test holds for it.
    fn any_text(&self, session: &Session, input: &HookInput<'_>, test: TextTest<'_>) -> bool {
        match self {
            TextField::Tool => input.tool().is_some_and(test),
            TextField::Channel => test(session.channel().as_str()),
            TextField::User => test(session.user().as_str()),
            TextField::Destination => input.sink().is_some_and(|sink| test(&sink.name)),
            TextField::Content => input.content().is_some_and(|content| content.any_text(test)),
            TextField::Argument(pointer) => {
                argument(input, pointer).is_some_and(|value| value.any_text(test))
            }
        }
    }
}

fn argument<'a>(input: &HookInput<'a>, pointer: &str) -> Option<&'a Value> {
    match input {
        HookInput::ToolCall { arguments, .. } => arguments.pointer(pointer),
        _ => None,
    }
}

/// An argument was compared with a number, and is not one.
pub(crate) struct NotANumber;

/// How many of a field's texts must pass a test, where it has several.
///
/// This fails closed: one bad recipient in a list trips a BLOCK, and one good recipient does not
/// earn an ALLOW.
#[derive(Clone, Copy)]
pub(crate) enum Quantifier {
    Any,
    Every,
}

impl Condition {
    pub(crate) fn holds(
        &self,
        session: &Session,
        input: &HookInput<'_>,
        quantifier: Quantifier,
    ) -> Result<bool, NotANumber> {
        let taint = input.judged_taint(session);
        let passes = |field: &TextField, test: TextTest<'_>| {
            field.any_text(session, input, test)
                && (matches!(quantifier, Quantifier::Any)
                    || !field.any_text(session, input, &|text| !test(text)))
        };
        Ok(match &self.0 {
            Test::Taint(comparison, level) => {
                comparison.contains(&(taint.level as u8).cmp(&(*level as u8)))
            }
            Test::OutsideContent(wanted) => taint.outside_content == *wanted,
            Test::DestinationKind { kind, wanted } => {
                input.sink().is_some_and(|sink| sink.kind == *kind) == *wanted
            }
            Test::Equals { field, text, wanted: true } => passes(field, &|found| found == text),
            Test::Equals { field, text, wanted: false } => {
                passes(field, &|found| found != text) || !field.any_text(session, input, &|_| true)
            }
            Test::Finds(field, pattern) => passes(field, &|found| pattern.is_match(found)),
            Test::Number { pointer, comparison, number } => match argument(input, pointer) {
                // What is absent equals no number, so only `not_equals` holds for it.
                None => *comparison == [Ordering::Less, Ordering::Greater],
                Some(value) => {
                    let ordering = Number::of(value).and_then(|found| found.partial_cmp(number));
                    comparison.contains(&ordering.ok_or(NotANumber)?)
                }
            },
        })
    }

    /// The field that `hook` never supplies, if this condition reads one.
    pub(crate) fn missing_at(&self, hook: Hook) -> Option<&'static str> {
        let has_sink = matches!(hook, Hook::PreOutput | Hook::SecretAccess);
        match (&self.0, self.text_field()) {
            (Test::Number { .. }, _) | (_, Some(TextField::Argument(_))) => {
                (hook != Hook::PreToolCall).then_some("arguments")
            }
            (Test::DestinationKind { .. }, _) | (_, Some(TextField::Destination)) => {
                (!has_sink).then_some("destination")
            }
            (_, Some(TextField::Content)) => (hook == Hook::SecretAccess).then_some("content"),
            _ => None,
        }
    }

    pub(crate) fn reads_content(&self) -> bool {
        self.text_field() == Some(&TextField::Content)
    }

    /// What a REDACT rule with this condition removes.
    pub(crate) fn pattern(&self) -> Option<(String, Regex)> {
        match &self.0 {
            Test::Finds(TextField::Content, pattern) => Some((String::new(), pattern.clone())),
            Test::Finds(TextField::Argument(pointer), pattern) => {
                Some((pointer.clone(), pattern.clone()))
            }
            _ => None,
        }
    }

    /// The field and the name, if this compares a tool, channel or destination with one.
    pub(crate) fn name(&self) -> Option<(&'static str, &str)> {
        match &self.0 {
            Test::Equals { field: TextField::Tool, text, .. } => Some(("tool", text)),
            Test::Equals { field: TextField::Channel, text, .. } => Some(("channel", text)),
            Test::Equals { field: TextField::Destination, text, .. } => Some(("destination", text)),
            _ => None,
        }
    }

    fn text_field(&self) -> Option<&TextField> {
        match &self.0 {
            Test::Equals { field, .. } | Test::Finds(field, _) => Some(field),
            _ => None,
        }
    }
}
