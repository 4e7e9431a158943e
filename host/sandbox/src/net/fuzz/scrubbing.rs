use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use proptest::prelude::*;

use crate::net::scrub::Scrubber;
use crate::{Auth, Secret};

/// The ways in which a server may give back the password of the user `ann`.
fn echoes(secret: &str) -> [String; 6] {
    let json = serde_json::to_string(secret).unwrap();
    let json = json.strip_prefix('"').unwrap().strip_suffix('"').unwrap();
    [
        secret.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        BASE64.encode(secret),
        BASE64.encode(format!("ann:{secret}")),
    ]
}

proptest! {
    #[test]
    fn each_echo_of_a_secret_is_removed_and_reported_and_a_false_start_is_passed_on(
        secret in r#"k[a-c"\\/:+ é]{7,12}z"#,
        parts in prop::collection::vec((0..6_usize, prop::option::of(0..8_usize)), 0..4),
        sizes in prop::collection::vec(1..20_usize, 1..6),
    ) {
        let (echoes, mut answer, mut expected) =
            (echoes(&secret), Vec::<u8>::new(), Vec::<u8>::new());
        for (form, broken_at) in &parts {
            let echo = echoes[*form].as_bytes();
            let sent = &echo[..broken_at.unwrap_or(echo.len())];
            let shown = if broken_at.is_some() { sent } else { b"[secret]".as_slice() };
            answer.extend(b"\n".iter().chain(sent));
            expected.extend(b"\n".iter().chain(shown));
        }

        let was_reported = Arc::new(AtomicBool::new(false));
        let flag = was_reported.clone();
        let spellings = Secret::new(&secret).unwrap().spellings(&Auth::Basic(Some("ann".into())));
        let report = move || flag.store(true, Ordering::Relaxed);
        let mut scrubber = Scrubber::new(spellings, report).unwrap();
        let (mut rest, mut passed_on) = (answer.as_slice(), Vec::new());
        for size in sizes.iter().cycle().take(answer.len()) {
            let (chunk, later) = rest.split_at(rest.len().min(*size));
            passed_on.extend(scrubber.next(chunk));
            rest = later;
        }
        passed_on.extend(scrubber.finish());

        prop_assert_eq!(was_reported.load(Ordering::Relaxed), answer != passed_on);
        prop_assert_eq!(passed_on, expected);
    }
}
