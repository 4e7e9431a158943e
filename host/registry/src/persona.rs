//! The owner's standing instructions to the model.

use std::fs::File;
use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, ensure};

use crate::Home;
use crate::home::layout::{PERSONA_FILE, PUBLIC_PERSONA_FILE};

const BYTES: u64 = 32 << 10;

#[derive(Clone, Copy)]
pub enum Persona {
    /// For the owner and users, in direct chats.
    Private,
    /// For strangers and groups.
    Public,
}

impl Persona {
    pub const ALL: [Persona; 2] = [Persona::Private, Persona::Public];

    fn file(self) -> &'static str {
        match self {
            Persona::Private => PERSONA_FILE,
            Persona::Public => PUBLIC_PERSONA_FILE,
        }
    }

    /// Empty if there is none.
    pub fn read(self, home: &Home) -> Result<String> {
        let (name, mut bytes) = (self.file(), Vec::new());
        match File::open(home.path().join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            file => (file.and_then(|file| file.take(BYTES + 1).read_to_end(&mut bytes)))
                .with_context(|| format!("could not read {name} in the home"))?,
        };
        let limit = BYTES >> 10;
        ensure!(bytes.len() as u64 <= BYTES, "{name} in the home is over {limit} KiB; shorten it");
        let text = String::from_utf8(bytes).ok();
        let text = text.with_context(|| format!("{name} in the home must be saved as UTF-8"))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }
}
