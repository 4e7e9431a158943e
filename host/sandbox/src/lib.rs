//! Runs components: manifests, limits, grants and the one way out to the network.

mod bindings;
mod cache;
mod channel;
mod engine;
mod instance;
mod limits;
mod log;
mod manifest;
mod net;
mod package;
mod plugin;
mod prompt;
mod provider;
mod script;
mod settings;
mod sockets;
mod storage;
mod toml_file;

pub use bindings::{
    Choice, Failure, FailureKind, Incoming, Purpose, Slot, SourceFile, TerminalInfo, TerminalInput,
    Usage,
};
pub use channel::{Envelope, Inbox, Listener, Sender, Terminal};
pub use engine::{LoadError, Sandbox};
pub use instance::{AdapterError, Stopped};
pub use manifest::{
    ClientAuth, DeclaredService, DeclaredStream, Device, Kind, Manifest, Name, OAuth,
    QueryTemplate, Setting, SettingType, Tool,
};
pub use net::{
    Auth, Endpoint, Grant, Grants, Method, Secret, SecretRef, SecretSource, Service, Stream,
    is_local,
};
pub use package::{Package, PackageError};
pub use plugin::{Caller, Datum, Proposals, ToolOutput, ToolRun};
pub use prompt::{Prompt, Shaping, ToolOffer};
pub use provider::{Completion, ProviderError};
pub use settings::{Configured, WrittenSetting};
pub use storage::Storage;
pub use toml_file::{FileError, Place, TomlFile, did_you_mean, with_suggestion};
