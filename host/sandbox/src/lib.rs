//! Runs components: manifests, limits, grants and the one way out to the network.

mod ability;
mod bindings;
mod cache;
mod channel;
mod check;
mod engine;
mod exports;
mod file_locks;
mod http_server;
mod instance;
mod json;
mod limits;
mod log;
mod manifest;
mod net;
mod package;
mod plugin;

mod provider;
mod rate;
mod route;
mod script;
mod settings;
mod signing;
mod sockets;
mod storage;
mod threads;
mod toml_file;

pub use ability::Ability;
pub use bindings::{
    Choice, Failure, FailureKind, FoundTool, Incoming, Purpose, Slot, SourceFile, TerminalInfo,
    TerminalInput, Usage,
};
pub use channel::{ChannelResources, Envelope, Inbox, Listener, Sender, Terminal};
pub use check::CHECK_FAILED;
pub use engine::{LoadError, Sandbox};
pub use http_server::{plain_answer, serve_http};
pub use instance::{AdapterError, State, Stopped};
pub use json::quote_long_integers;
pub use manifest::{
    Capability, ClientAuth, DeclaredRoute, DeclaredService, DeclaredStream, Kind, Manifest, OAuth,
    QueryTemplate, Setting, SettingType, Tool,
};
pub use net::{
    AnyOrigin, Auth, Endpoint, Grant, Grants, Method, Secret, SecretRef, SecretSource, Service,
    Stream, is_local,
};
pub use package::{
    CODE_BYTES, PRECOMPILED_EXTENSION, Package, PackageError, interfaces, read_script,
};
pub use plugin::{Call, Caller, Datum, ToolOutput, ToolRun};
pub use provider::{Completion, ModelRequest, ProviderError, ToolOffer};
pub use rate::Rate;
pub use route::Route;
pub use settings::{Configured, WrittenSetting};
pub use signing::{PublicKey, SigningKey};
pub use storage::Storage;
pub use threads::threads;
pub use toml_file::{FileError, Place, TomlFile, with_suggestion};
use triggerfish_policy::{Name, Senders, did_you_mean};
