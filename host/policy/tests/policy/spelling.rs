//! Names that people type: any letter case is read, and a slip is never taken for a name.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use proptest::prelude::*;
use proptest::sample::Index;
use triggerfish_policy::{Action, Hook, Level, Priority, SinkKind};

/// A bit of `style` changes each character. `slip` is added somewhere.
fn check<T: Debug + Display + FromStr + PartialEq>(all: &[T], style: u32, slip: (Index, char)) {
    for value in all {
        let restyle = |(at, character): (usize, char)| match character {
            _ if style >> at & 1 == 0 => character.to_ascii_lowercase(),
            '_' => '-',
            _ => character.to_ascii_uppercase(),
        };
        let mut typed: String = value.to_string().char_indices().map(restyle).collect();
        assert_eq!(format!(" {typed}\t").parse().ok().as_ref(), Some(value), "{typed}");

        let at = slip.0.index(typed.len());
        let mut shorter = typed.clone();
        shorter.remove(at);
        typed.insert(at, slip.1);
        for slipped in [shorter, typed] {
            assert_eq!(slipped.parse::<T>().ok(), None, "{slipped}");
        }
    }
}

proptest! {
    #[test]
    fn a_name_is_read_in_any_case_and_with_no_slip(
        style: u32,
        slip in (any::<Index>(), any::<char>().prop_filter("not a space", |c| !c.is_whitespace())),
    ) {
        check(Level::ALL, style, slip);
        check(Action::ALL, style, slip);
        check(Hook::ALL, style, slip);
        check(SinkKind::ALL, style, slip);
        check(Priority::ALL, style, slip);
    }
}
