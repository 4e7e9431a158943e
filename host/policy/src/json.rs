//! JSON text on its way to being parsed.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The fewest digits of an integer that 64 bits cannot hold.
const LONG: usize = 19;

static STRING_OR_NUMBER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).ok());

/// `json` with each integer beyond 64 bits as a string, since parsing would round it.
pub fn quote_long_integers(json: &str) -> Cow<'_, str> {
    let mut runs = json.as_bytes().split(|byte| !byte.is_ascii_digit());
    if runs.all(|digits| digits.len() < LONG) {
        return json.into();
    }
    let quote = |found: &Captures<'_>| {
        let token = found.get_match().as_str();
        let is_integer = token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let fits = token.parse::<i64>().is_ok() || token.parse::<u64>().is_ok();
        if is_integer && !fits { format!("\"{token}\"") } else { token.to_owned() }
    };
    STRING_OR_NUMBER.as_ref().map_or(json.into(), |tokens| tokens.replace_all(json, quote))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_integers_that_would_be_rounded_are_quoted() {
        let kept = r#"18446744073709551615, -9223372036854775808, 0.12345678901234567890123, 1e30,
            "\" 123456789012345678901234""#;
        assert_eq!(
            quote_long_integers(&format!("[18446744073709551616, -9223372036854775809, {kept}]")),
            format!(r#"["18446744073709551616", "-9223372036854775809", {kept}]"#)
        );
    }
}
