//! Random input for the components' own parsers. A component links only for WASI, so the modules
//! that need nothing of it are compiled in here.

mod mail;
mod markup;
mod pages;

use proptest::prelude::*;

/// Text made of `pieces`, which `¦` parts.
fn made_of(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop::sample::select(pieces.split('¦').collect::<Vec<_>>());
    prop::collection::vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}
