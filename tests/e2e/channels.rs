//! What the host does for every remote channel.

mod approvals;
mod bare_answers;
mod console;
mod follow_ups;
mod identity;
mod named_chats;
mod notifications;
mod routes;
mod serving;

use crate::support::{Office, Platform, Running};

/// An office with two channels, on each of which `olga` is the owner.
pub struct Branches {
    pub office: Office,
    /// The channel `public`.
    pub public: Platform,
    /// The channel `private`, which is CONFIDENTIAL.
    pub private: Platform,
}

impl Branches {
    pub fn open(config: &str) -> Branches {
        let branches = Branches {
            office: Office::open(),
            public: Platform::start(),
            private: Platform::start(),
        };
        branches.public.install_as(&branches.office.home, "public", "");
        branches.private.install_as(&branches.office.home, "private", "");
        branches.configure(config);
        branches
    }

    /// `config` goes first, so it may have dotted keys of the channels.
    pub fn configure(&self, config: &str) {
        let channels = "channels.public.owners = 'olga'\nchannels.private.owners = 'olga'\nchannels.private.classification = 'CONFIDENTIAL'";
        self.office.configure(&format!("{channels}\n{config}"));
    }

    /// Serves, and has `olga` write on both, so that she can be notified there.
    pub fn serve(&self) -> Running {
        let serve = self.office.home.serve();
        for platform in [&self.public, &self.private] {
            platform.tell("olga", "/status", "Answer");
        }
        serve
    }

    /// Adds a user, whose id is their name on both.
    fn hire(&self, name: &str, level: &str) {
        self.office.home.run(&["user", "add", name, "--level", level]).ok();
        for channel in ["public", "private"] {
            self.office.home.run(&["user", "link", name, channel, name]).ok();
        }
    }
}
