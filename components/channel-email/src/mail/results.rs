//! Reads an Authentication-Results header (RFC 8601), which must be in lower case.
//!
//! Its comments and quoted strings repeat what the mail's sender chose, so nothing in them may be
//! taken for a result.

use std::mem::take;

/// The words between two semicolons, such as `dkim=pass` and `header.d=example.com`.
#[derive(Default)]
struct Clause(Vec<String>);

/// Passes if `server` wrote the header, and found that the mail came from `domain`.
pub fn check(header: &str, server: &str, domain: &str) -> Result<(), &'static str> {
    let clauses = clauses(header).ok_or("its Authentication-Results is malformed")?;
    let writer = clauses.first().and_then(|clause| clause.0.first());
    if !writer.is_some_and(|writer| writer.eq_ignore_ascii_case(server.trim())) {
        return Err("its topmost Authentication-Results is not from `authserv_id`");
    }
    let is_proved = clauses.iter().skip(1).any(|clause| clause.proven_domain() == Some(domain));
    // Search the whole header, so that a stray delimiter cannot hide a failure in a comment or a
    // string.
    if is_proved && !header.contains("dmarc=fail") {
        Ok(())
    } else {
        Err("neither DMARC nor DKIM passed for the domain in its From")
    }
}

impl Clause {
    fn result(&self) -> Option<(&str, &str)> {
        self.0.first()?.split_once('=')
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.0.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn proven_domain(&self) -> Option<&str> {
        let identity = match self.result()? {
            ("dmarc", "pass") => self.property("header.from")?,
            ("dkim", "pass") => self.property("header.d").or_else(|| self.property("header.i"))?,
            _ => return None,
        };
        identity.rsplit('@').next()
    }
}

/// None if a comment or a quoted string is left open, or closed without having been opened.
fn clauses(header: &str) -> Option<Vec<Clause>> {
    let (mut clauses, mut clause, mut word) = (Vec::new(), Clause::default(), String::new());
    let mut characters = header.chars().chain([';']);
    while let Some(character) = characters.next() {
        match character {
            '"' => read_quoted(&mut characters, &mut word)?,
            ')' => return None,
            '(' | ';' | ' ' | '\t' | '\r' | '\n' => {
                clause.0.extend(Some(take(&mut word)).filter(|word| !word.is_empty()));
                match character {
                    '(' => skip_comment(&mut characters)?,
                    ';' => clauses.push(take(&mut clause)),
                    _ => {}
                }
            }
            _ => word.push(character),
        }
    }
    Some(clauses)
}

fn read_quoted(characters: &mut impl Iterator<Item = char>, word: &mut String) -> Option<()> {
    loop {
        match characters.next()? {
            '"' => return Some(()),
            '\\' => word.push(characters.next()?),
            character => word.push(character),
        }
    }
}

/// None at a quotation mark. A server may copy the envelope's sender into a comment as it is, and
/// a quoted address can hold a `)`, followed by results of its own.
fn skip_comment(characters: &mut impl Iterator<Item = char>) -> Option<()> {
    let mut depth = 1_usize;
    while depth > 0 {
        match characters.next()? {
            '(' => depth += 1,
            ')' => depth -= 1,
            '"' => return None,
            '\\' => _ = characters.next()?,
            _ => {}
        }
    }
    Some(())
}
