//! Runs components: manifests, limits, grants and the one way out to the network.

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
mod prompt;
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

pub use bindings::{
    Choice, Failure, FailureKind, FoundTool, Incoming, Job, Purpose, SkillPage, Slot, SourceFile,
    TerminalInfo, TerminalInput, Usage,
};
pub use channel::{Envelope, Fittings, Inbox, Listener, Sender, Terminal};
pub use check::CHECK_FAILED;
pub use engine::{LoadError, Sandbox};
pub use http_server::{plain_answer, serve_http};
pub use instance::{AdapterError, Stopped};
pub use json::quote_long_integers;
pub use manifest::{
    ClientAuth, DeclaredRoute, DeclaredService, DeclaredStream, Device, Kind, Manifest, Name,
    OAuth, QueryTemplate, Senders, Setting, SettingType, Tool,
};
pub use net::{
    AnyOrigin, Auth, Endpoint, Grant, Grants, Method, Secret, SecretRef, SecretSource, Service,
    Stream, is_local,
};
pub use package::{
    CODE_BYTES, PRECOMPILED_EXTENSION, Package, PackageError, interfaces, read_script,
};
pub use plugin::{Caller, Datum, Desk, Mount, ToolOutput, ToolRun};
pub use prompt::{Prompt, Shaping, ToolOffer};
pub use provider::{Completion, ProviderError};
pub use rate::Rate;
pub use route::Route;
pub use settings::{Configured, WrittenSetting};
pub use signing::{PublicKey, SigningKey};
pub use storage::Storage;
pub use threads::threads;
pub use toml_file::{FileError, Place, TomlFile, did_you_mean, with_suggestion};
