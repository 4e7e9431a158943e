//! The command line.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand};
use serde::{Deserialize, Serialize};
use triggerfish_policy::Level;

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
    Demo,
    /// Choose a model, and check that it answers
    Init(InitOptions),
    #[command(flatten)]
    Gateway(Command),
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
    /// Call a tool yourself
    #[command(subcommand)]
    Tool(ToolCommand),
    /// Add, review and classify plugins and adapters
    #[command(subcommand)]
    Component(ComponentCommand),
    /// Give a plugin's service your token, from a prompt or standard input
    Connect {
        service: String,
        /// Whose service, if several plugins have one so called
        #[arg(long, value_name = "NAME")]
        plugin: Option<String>,
    },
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
    /// Check the config, storage, audit log and models
    Doctor,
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
        /// A folder that holds component.toml
        path: PathBuf,
    },
    /// List the bundled and added components
    List,
    /// Show all that a component can reach, change and keep
    Inspect { name: String },
    /// Let a component run, trusted with data up to LEVEL
    Classify {
        name: String,
        /// PUBLIC, INTERNAL, CONFIDENTIAL or RESTRICTED
        level: Level,
    },
    /// Stop a component from running
    Block { name: String },
    /// Delete an added component
    Remove { name: String },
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
    Approve { id: u32 },
    /// Refuse it
    Deny { id: u32 },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum AuditCommand {
    /// Show the latest records
    Tail {
        /// How many
        #[arg(short = 'n', long, default_value_t = 20)]
        count: u64,
    },
    /// Check that no record was edited, removed or reordered
    Verify,
}
