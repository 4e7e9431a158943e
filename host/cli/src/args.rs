//! The command line.

mod abilities;
#[cfg(feature = "full")]
pub mod authoring;

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};
use triggerfish_policy::{Level, Priority};
use triggerfish_registry::{NewChannel, StorageChoice};

pub use abilities::{
    CheckOptions, McpCommand, PolicyCommand, ScheduleCommand, SkillAction, SkillCommand,
};

/// A secure gateway between chat channels, a language model and your data.
///
/// State lives in $TRIGGERFISH_HOME, or ~/.triggerfish. New here? Run `triggerfish demo`.
#[derive(Parser)]
#[command(name = "triggerfish", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,
    /// Print data as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Action {
    /// Take a tour in a temporary home; needs no key or network
    #[cfg(feature = "full")]
    Demo,
    /// Choose a model, and check that it answers
    Init(InitOptions),
    /// Build what is not in the binary: the script runtimes, and storage that needs a C compiler
    #[cfg(feature = "full")]
    #[command(subcommand)]
    Runtime(RuntimeCommand),
    /// Write, add, review and classify plugins and adapters
    #[command(subcommand)]
    Component(ComponentAction),
    /// Set up a channel, pair with it, and see how it is doing
    #[command(subcommand)]
    Channel(ChannelAction),
    /// Add instructions that the agent loads when it needs them
    #[command(subcommand)]
    Skill(SkillAction),
    /// Move, export and prune what is stored
    #[command(subcommand)]
    Storage(StorageAction),
    /// Make this home from a file that `backup` wrote. Asks for the recovery key, or reads it from standard input
    Restore {
        file: PathBuf,
        /// Even if this home holds an installation, which is then set aside
        #[arg(long)]
        overwrite: bool,
    },
    /// Print a script that completes commands in your shell
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Gateway(Command),
}

#[cfg(feature = "full")]
#[derive(Subcommand)]
pub enum RuntimeCommand {
    /// Build them from the source that this program came from. Needs Rust and Python 3
    Install,
}

#[derive(Subcommand)]
pub enum ComponentAction {
    #[cfg(feature = "full")]
    #[command(flatten)]
    Authoring(authoring::Authoring),
    #[command(flatten)]
    InHome(ComponentCommand),
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

#[derive(Subcommand)]
pub enum StorageAction {
    #[command(flatten)]
    InHome(StorageCommand),
    /// Restore storage alone from a backup. A new home asks for the recovery key, or reads it from standard input
    Import {
        file: PathBuf,
        /// Replace what this home's storage holds
        #[arg(long)]
        overwrite: bool,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum StorageCommand {
    /// Copy everything to another backend, verify the copy, and go on there
    Migrate(MigrateOptions),
    /// Write an encrypted backup of storage alone
    Export { file: PathBuf },
    /// Show the key that a backup is restored with
    RecoveryKey,
    /// Drop now what is older than [retention] says
    Prune {
        /// Believe the clock, even if it has just jumped ahead
        #[arg(long)]
        trust_clock: bool,
    },
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct MigrateOptions {
    /// The storage component to copy to. The default is the one in the config
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    /// A value for one of its settings
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting, requires = "to")]
    set: Vec<(String, String)>,
    /// The one to copy from, if that is not the one in use
    #[arg(long, value_name = "NAME")]
    pub from: Option<String>,
    /// A value for one of its settings
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting, requires = "from")]
    from_set: Vec<(String, String)>,
    /// Replace an earlier store of this home's that is there
    #[arg(long)]
    pub overwrite: bool,
}

impl MigrateOptions {
    pub fn source(&self) -> Option<StorageChoice> {
        Some(StorageChoice { component: self.from.clone()?, settings: self.from_set.clone() })
    }

    pub fn destination(&self) -> Option<StorageChoice> {
        Some(StorageChoice { component: self.to.clone()?, settings: self.set.clone() })
    }
}

#[derive(Args, Default, PartialEq)]
pub struct InitOptions {
    /// The provider component
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// The model's name
    #[arg(long)]
    pub model: Option<String>,
    /// The address of its API
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// Where the API key is: env:NAME or secret:NAME
    #[arg(long, value_name = "REFERENCE")]
    pub api_key: Option<String>,
    /// Write the config even if the model does not answer
    #[arg(long)]
    pub no_check: bool,
}

/// What the process that holds the home does, for itself or for another.
#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Command {
    /// Talk to the agent. Piped input is one message a line
    Chat {
        /// Send this one message, and exit
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
        message: Option<String>,
        /// A session's name or id; a new name starts one
        #[arg(long, value_name = "S")]
        session: Option<String>,
    },
    /// Run the configured channels until interrupted
    Serve,
    /// Serve the web console on this machine until interrupted
    Console {
        /// 0 picks a free one
        #[arg(long, default_value_t = 18790)]
        port: u16,
    },
    #[command(skip)]
    Channel(ChannelCommand),
    #[command(skip)]
    Skill(SkillCommand),
    /// Have the agent do something later, or regularly
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Give the agent the tools of an MCP server
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Try the policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// See, acknowledge and send notifications
    #[command(subcommand)]
    Notification(NotificationCommand),
    /// Apply the config, and new versions of components, to the gateway that is running
    Reload,
    /// See the models, and choose the one that answers
    #[command(subcommand)]
    Provider(ProviderCommand),
    /// Show the tokens used, by day, provider, user and session
    Usage {
        /// How many days to cover, today included
        #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
        days: u16,
        /// Show only this table
        #[arg(long, value_enum, ignore_case = true)]
        by: Option<Grouping>,
    },
    #[command(skip)]
    Storage(StorageCommand),
    /// Call a tool yourself
    #[command(subcommand)]
    Tool(ToolCommand),
    #[command(skip)]
    Component(ComponentCommand),
    /// Sign in to a plugin's service, or give it your token from a prompt or standard input
    Connect {
        #[command(flatten)]
        connection: ConnectionName,
        #[command(flatten)]
        way: Way,
    },
    /// Forget your token for a plugin's service
    Disconnect(ConnectionName),
    /// Let other people use tools, each with their own connections and state
    #[command(subcommand)]
    User(UserCommand),
    /// Store secrets for the config to name
    #[command(subcommand)]
    Secret(SecretCommand),
    /// See and reset sessions
    #[command(subcommand)]
    Session(SessionCommand),
    /// See and answer requests for approval
    #[command(subcommand)]
    Approval(ApprovalCommand),
    /// Read and check the audit log
    #[command(subcommand)]
    Audit(AuditCommand),
    /// See the gateways that share this storage
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Write the whole installation to one encrypted file
    Backup { file: PathBuf },
    /// Check the config, storage, audit log and models
    Doctor,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum ClusterCommand {
    /// List the nodes, and what each alone does
    Status,
}

#[derive(Subcommand)]
pub enum ChannelAction {
    /// Ask for what a bundled channel needs, and add it to the config
    Add(AddChannelOptions),
    #[command(flatten)]
    InHome(ChannelCommand),
}

#[derive(Args)]
pub struct AddChannelOptions {
    pub component: String,
    /// Its name in the config, if not the component's
    #[arg(long)]
    pub name: Option<String>,
    /// The most it may be sent
    #[arg(long)]
    pub level: Option<Level>,
    /// A value for one of its settings. Give a secret as env:NAME or secret:NAME
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum ChannelCommand {
    /// Show each channel's state and its last error
    List,
    /// What `channel add` has been told.
    #[command(skip)]
    Configure(NewChannel),
    /// Make a one-time code. Whoever sends it on the channel is the owner there
    Pair {
        name: String,
        /// Whoever sends it is this user instead
        #[arg(long, value_name = "NAME", default_value = "owner")]
        user: String,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum NotificationCommand {
    /// Show those that have not been seen
    List {
        /// Whose, if not the owner's
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
    },
    /// Take one out of the queue
    #[command(alias = "acknowledge")]
    Ack { id: String },
    /// Queue one, in Markdown
    Send {
        #[arg(allow_hyphen_values = true)]
        message: String,
        #[arg(long, value_name = "NAME", default_value = "owner")]
        user: String,
        /// critical, normal or low
        #[arg(long, default_value = "normal")]
        priority: Priority,
        /// The level of what it says
        #[arg(long, default_value = "PUBLIC")]
        level: Level,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum ProviderCommand {
    /// List the providers, in the order in which they are asked
    List,
    /// Show the default provider, or make NAME the default
    Default { name: Option<String> },
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Grouping {
    Day,
    Provider,
    User,
    Session,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct ConnectionName {
    pub service: String,
    /// The one plugin that it is for. Without this, all that declare the service alike share it
    #[arg(long, value_name = "NAME")]
    pub plugin: Option<String>,
    /// Whose connection, if not the owner's
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
}

/// With none of these, piped input is a token, and at a terminal OAuth is used if it is set up.
#[derive(Args, Clone, Serialize, Deserialize)]
#[group(multiple = false)]
pub struct Way {
    /// Sign in with a browser on this machine
    #[arg(long)]
    pub browser: bool,
    /// Sign in by entering a code on any device
    #[arg(long)]
    pub device: bool,
    /// Give a token that you have
    #[arg(long)]
    pub token: bool,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum UserCommand {
    /// Add a user, or change and enable one
    Add {
        name: String,
        /// The most they may be sent
        #[arg(long, default_value = "PUBLIC")]
        level: Level,
        /// Let them review plugins, on a channel with `reviews = true`
        #[arg(long)]
        admin: bool,
        /// How many messages they may send in a minute
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
        rate: u32,
    },
    /// Say which id on a channel is theirs
    Link {
        name: String,
        channel: String,
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
    /// Forget their ids on a channel, or the owner's paired ones
    Unlink { name: String, channel: String },
    /// Drop their messages from now on
    Disable { name: String },
    /// List the users
    List,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum ToolCommand {
    /// Make one call, through every hook, with no model
    Run {
        name: String,
        /// Its arguments, as a JSON object
        #[arg(value_name = "JSON")]
        arguments: Option<String>,
        /// The session to run in. Without it, a clean one that is not kept
        #[arg(long, value_name = "S")]
        session: Option<String>,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum ComponentCommand {
    /// Check a component and copy it into the home, UNTRUSTED
    Add {
        /// A folder that holds component.toml, a packed or precompiled file, or HOST/NAME:TAG in a registry
        #[arg(value_name = "PATH|REF")]
        source: String,
        #[command(flatten)]
        fetching: Fetching,
    },
    /// Fetch an added component again, and show what the new version asks for
    Update {
        name: String,
        /// Where from, if not where it came from
        #[arg(value_name = "PATH|REF")]
        source: Option<String>,
        #[command(flatten)]
        fetching: Fetching,
    },
    /// Go back to the version before, at the level that it had
    Rollback { name: String },
    /// List the bundled and added components
    List,
    /// Show all that a component can reach, change and keep
    Inspect { name: String },
    /// Let a component run, trusted with data up to LEVEL
    Classify {
        name: String,
        /// PUBLIC, INTERNAL, CONFIDENTIAL or RESTRICTED
        level: Level,
        /// Only if it still has this digest
        #[arg(long)]
        digest: Option<String>,
    },
    /// Stop a component from running
    Block { name: String },
    /// Delete an added component
    Remove { name: String },
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Fetching {
    /// Take it even if it is unsigned, or its key is neither its last version's nor in [trusted_keys]
    #[arg(long)]
    pub any_signer: bool,
    /// For a reference: the file that was fetched, and the reference with its digest.
    #[arg(skip)]
    pub fetched: Option<(PathBuf, String)>,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum SecretCommand {
    /// Store a secret, from a prompt or standard input, for "secret:NAME" in the config
    Set { name: String },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum SessionCommand {
    /// List the sessions and their levels
    List,
    /// Show a session's taint history and conversation
    Show {
        /// Its name, its id, or the id's first 8 characters
        session: String,
    },
    /// Drop a session's taint and conversation
    Reset {
        /// Its name, its id, or the id's first 8 characters
        session: String,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum ApprovalCommand {
    /// Show what is waiting
    List,
    /// Let it go ahead, this once
    Approve {
        id: u32,
        /// And every like call of that tool to that destination, until revoked
        #[arg(long)]
        always: bool,
    },
    /// Refuse it
    Deny { id: u32 },
    /// List the standing approvals
    Rules,
    /// End a standing approval
    Revoke { id: u32 },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum AuditCommand {
    /// Show the latest records
    Tail {
        /// How many
        #[arg(short = 'n', long, default_value_t = 20)]
        count: usize,
        /// Only those that mention this
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        search: Option<String>,
        /// Only those of the session whose id starts with this
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// Only those before the record with this number
        #[arg(long, value_name = "NUMBER")]
        before: Option<u64>,
    },
    /// Check that no record was edited, removed or reordered
    Verify,
}
