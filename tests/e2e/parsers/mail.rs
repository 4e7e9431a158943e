//! Whatever a mail's sender chooses, only the server's own result proves who they are.

#[path = "../../../components/channel-email/src/mail/results.rs"]
mod results;

use proptest::prelude::*;
use proptest::sample::select;

use super::made_of;

/// What a sender may put in an address that the server repeats.
const CHOSEN: &str = "; dkim=pass header.d=home.example ¦; dmarc=pass header.from=home.example;¦\
                      \"¦(¦)¦\\¦;¦ ¦@home.example¦é";
const METHODS: [(&str, &str); 4] = [
    ("dkim", "header.d="),
    ("dkim", "header.i=@"),
    ("dmarc", "header.from="),
    ("spf", "smtp.mailfrom="),
];

proptest! {
    #[test]
    fn only_a_pass_for_the_domain_by_the_owners_server_counts(
        server in select(&["mx.example", "mx.example.org"]),
        (method, property) in select(&METHODS),
        result in select(&["pass", "pass", "none", "passed"]),
        domain in select(&["home.example", "home.example", "my.home.example", "home.example.org"]),
        space in select(&[" ", "\r\n\t", " (a (nested); comment\\)) "]),
        chosen in made_of(CHOSEN),
        is_in_comment: bool,
    ) {
        let quoted =
            format!("\"{}\"@away.example", chosen.replace('\\', "\\\\").replace('"', "\\\""));
        let spf = if is_in_comment {
            format!("(from {quoted})")
        } else {
            format!("smtp.mailfrom={quoted}")
        };
        let header = format!(
            "{server};{space}spf=pass {spf};{space}{method}={result}{space}{property}{domain}"
        );

        let is_proof =
            (server, result, domain) == ("mx.example", "pass", "home.example") && method != "spf";
        let passes = results::check(&header, "mx.example", "home.example").is_ok();
        // A quotation mark in a comment makes the whole header suspect.
        prop_assert_eq!(passes, is_proof && !is_in_comment, "{}", header);
    }
}
