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
mod provider;
mod settings;
mod storage;
mod toml_file;

pub use bindings::{Choice, Failure, FailureKind, Incoming, Purpose, TerminalInfo, TerminalInput};
pub use channel::{Envelope, Inbox, Listener, Sender, Terminal};
pub use engine::{LoadError, Sandbox};
pub use instance::{AdapterError, Stopped};
pub use manifest::{DeclaredService, Device, Kind, Manifest, Name, Setting, SettingType, Tool};
pub use net::{Auth, Grant, Method, Secret, SecretRef, Service, is_local};
pub use package::{Package, PackageError};
pub use plugin::{Datum, ToolOutput, ToolRun};
pub use provider::{Completion, Prompt, ProviderError, ToolOffer};
pub use settings::{Configured, WrittenSetting};
pub use toml_file::{FileError, Place, TomlFile, did_you_mean, with_suggestion};
