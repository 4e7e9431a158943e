//! Events written in the ways that the format allows, and cut into chunks anywhere.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;

/// Lines that do not affect an event's data.
const ASIDES: [&str; 6] = ["", ": ping\n", ":\n", "event: delta\n", "id: 7\n", "retry: 100\n"];

proptest! {
    #[test]
    fn the_data_that_was_sent_is_the_data_that_is_read(
        events in prop::collection::vec(
            (select(&ASIDES), prop::collection::vec("[a{é🐠:][a:é🐠 ]{0,5}", 1..3)),
            0..5,
        ),
        (start, field) in (select(&["", "\u{feff}"]), select(&["data: ", "data:"])),
        ending in select(&["\n", "\r\n", "\r"]),
        unsent_endings in 0..3_usize,
        cuts in prop::collection::vec(any::<Index>(), 0..12),
    ) {
        let mut body = start.to_owned();
        for (aside, lines) in &events {
            body.push_str(aside);
            body.extend(lines.iter().map(|line| format!("{field}{line}\n")));
            body.push('\n');
        }
        if !events.is_empty() {
            body.truncate(body.len() - unsent_endings);
        }
        let body = body.replace('\n', ending).into_bytes();
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(body.len() + 1)).collect();
        cuts.extend([0, body.len()]);
        cuts.sort_unstable();

        let chunks = cuts.windows(2).map(|cut| Ok(body[cut[0]..cut[1]].to_vec()));
        let read = server_sent_events(chunks).map(|event| event.map_err(|failure| failure.message));
        let sent = events.iter().map(|(_, lines)| Ok(lines.join("\n")));
        prop_assert_eq!(read.collect::<Vec<_>>(), sent.collect::<Vec<_>>());
    }
}
