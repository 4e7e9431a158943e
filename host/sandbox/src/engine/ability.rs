//! How the host offers plugins an interface, without the sandbox knowing what it does.

use wasmtime::component::Linker;

use crate::State;
use crate::limits::Exceeded;

/// One WIT interface that plugins may import.
pub struct Ability {
    /// Its name in a manifest's `grants`, and what a review says that allows. None if every plugin has it.
    pub grant: Option<(&'static str, &'static str)>,
    /// Whether it runs scripts, which needs longer limits.
    pub runs_scripts: bool,
    pub link: fn(&mut Linker<State>) -> wasmtime::Result<()>,
}

impl Ability {
    /// The error that stops a guest for going beyond its grants.
    pub fn misused() -> wasmtime::Error {
        Exceeded::Ungranted.into()
    }
}
