//! The ways out of the host, and the level that each is given.

use crate::Level;
use crate::spelling::spelled_enum;

spelled_enum! {
    /// The kind of destination that an output goes to.
    pub enum SinkKind as "a kind of destination" {
        /// People, on a channel.
        Channel = "channel",
        /// A language model.
        Provider = "provider",
        /// A service that a plugin calls.
        Service = "service",
        /// A folder that the owner has mounted.
        Folder = "folder",
    }
}

/// A way out of the host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sink {
    /// Its kind.
    pub kind: SinkKind,
    /// Its name in the config or manifest.
    pub name: String,
    /// The most it may be sent.
    pub accepts: Level,
}

impl std::fmt::Display for Sink {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} `{}`", self.kind, self.name)
    }
}

impl Sink {
    /// Where a question for research goes.
    pub fn web() -> Sink {
        Sink { kind: SinkKind::Service, name: "web".to_owned(), accepts: Level::Public }
    }

    /// Whether it may be sent even RESTRICTED data.
    pub fn accepts_everything(&self) -> bool {
        self.accepts == Level::Restricted
    }

    /// Whether it may be sent less than `earlier` could.
    pub fn is_lowered_from(&self, earlier: &Sink) -> bool {
        !earlier.accepts.flows_to(self.accepts)
    }
}

/// What decides the level of a channel or provider.
#[derive(Clone, Copy)]
pub struct Classification {
    /// The config's `classification`.
    pub written: Option<Level>,
    /// What the owner classified the adapter's code at. Its level is never higher.
    pub trusted: Level,
    /// The manifest's `default_classification`.
    pub declared: Option<Level>,
    /// Only a bundled adapter may declare its own default.
    pub is_bundled: bool,
}

/// Why a `classification` is refused.
#[expect(missing_docs, reason = "the fields are those of a classification")]
pub enum ClassificationError {
    /// It is above what the adapter's code is trusted with.
    AboveTrust { written: Level, trusted: Level },
    /// It is RESTRICTED, and the server forwards requests to a hosted service.
    Forwarded,
}

impl Classification {
    /// A channel is PUBLIC unless something says otherwise.
    pub fn of_channel(self) -> Result<Level, ClassificationError> {
        self.level_or(Level::Public)
    }

    /// A provider is RESTRICTED by default only if its requests stay on this machine.
    pub fn of_provider(self, is_local: bool, forwards: bool) -> Result<Level, ClassificationError> {
        match self.level_or(Level::Confidential)? {
            level if self.written.is_none() && (forwards || !is_local) => {
                Ok(level.lower(Level::Confidential))
            }
            Level::Restricted if forwards => Err(ClassificationError::Forwarded),
            level => Ok(level),
        }
    }

    fn level_or(self, third_party_default: Level) -> Result<Level, ClassificationError> {
        let Classification { written, trusted, declared, is_bundled } = self;
        match written {
            Some(written) if written.flows_to(trusted) => Ok(written),
            Some(written) => Err(ClassificationError::AboveTrust { written, trusted }),
            None if is_bundled => Ok(declared.unwrap_or(Level::Public).lower(trusted)),
            None => Ok(third_party_default.lower(trusted)),
        }
    }
}
