use serde_json::Value;

/// A finite number. Whole ones compare exactly, since accounts and chats have ids that are too
/// long for a float to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Number {
    whole: i128,
    nearest: f64,
}

impl Number {
    pub(crate) fn parse(text: &str) -> Option<Number> {
        let nearest = text.parse().ok().filter(|number: &f64| number.is_finite())?;
        Some(Number { whole: text.parse().unwrap_or(nearest as i128), nearest })
    }

    /// Models often quote numbers, and that must not slip past `amount gt 100`.
    pub(crate) fn of(value: &Value) -> Option<Number> {
        match value {
            Value::Number(number) => Number::parse(&number.to_string()),
            other => Number::parse(other.as_str()?.trim()),
        }
    }
}
