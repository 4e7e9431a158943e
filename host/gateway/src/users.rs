//! The people, besides the owner, who may use tools.
//!
//! They are kept in the home, since a backend could roll a disabled user back.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::lock;
use triggerfish_policy::{ChannelId, Level, UserId};
use triggerfish_sandbox::{Name, did_you_mean};

use crate::config::TERMINAL;
use crate::home::{read_json, replace};
use crate::owner_audit::audit_owner;
use crate::sessions::owner;
use crate::wiring::ChannelSetup;
use crate::{Gateway, Home};

pub(crate) const USERS_FILE: &str = "users.json";
/// Messages a minute.
pub const DEFAULT_RATE: u32 = 60;

/// A channel's name, and someone's id on that platform.
type Link = (ChannelId, String);

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    /// The most they may be sent.
    pub level: Level,
    /// Whether they may review plugins.
    pub admin: bool,
    pub disabled: bool,
    /// How many messages they may send in a minute.
    pub rate: u32,
    pub links: Vec<Link>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Everyone {
    /// The owner's ids that were paired, apart from those in the config.
    owner: Vec<Link>,
    users: BTreeMap<Name, User>,
}

/// What the host makes of a sender.
pub(crate) enum Identity {
    Owner,
    User(UserId, User),
    Unknown,
}

pub(crate) struct Users {
    file: PathBuf,
    everyone: Mutex<Everyone>,
    /// Held from reading them until the change is stored.
    changing: tokio::sync::Mutex<()>,
}

impl Users {
    pub(crate) fn read(home: &Home) -> Result<Users> {
        let file = home.path().join(USERS_FILE);
        Ok(Users {
            everyone: Mutex::new(read_json(&file)?.unwrap_or_default()),
            file,
            changing: Default::default(),
        })
    }

    /// After another node has changed the file. Returns those who may now do less.
    pub(crate) fn read_again(&self) -> Result<Vec<UserId>> {
        let (mut ids, now) = (self.ids(), read_json::<Everyone>(&self.file)?.unwrap_or_default());
        let mut everyone = lock(&self.everyone);
        ids.retain(|id| now.gives_less_than(&everyone, id.as_str()));
        *everyone = now;
        Ok(ids)
    }

    pub(crate) fn id_of(&self, name: &str) -> Result<UserId> {
        if name != owner().as_str() {
            lock(&self.everyone).find(name)?;
        }
        Ok(UserId::new(name))
    }

    /// The most that the owner or a user may be sent anywhere.
    pub(crate) fn level_of(&self, name: &str) -> Result<Level> {
        if name == owner().as_str() {
            return Ok(Level::Restricted);
        }
        let user = lock(&self.everyone).find(name)?.clone();
        ensure!(!user.disabled, "`{name}` is disabled");
        Ok(user.level)
    }

    pub(crate) fn rate_of(&self, user: &UserId) -> u32 {
        lock(&self.everyone).users.get(user.as_str()).map_or(0, |user| user.rate)
    }

    /// The owner's among them.
    pub(crate) fn ids(&self) -> Vec<UserId> {
        lock(&self.everyone)
            .users
            .keys()
            .map(|name| UserId::new(name.as_str()))
            .chain([owner()])
            .collect()
    }

    pub(crate) fn has_owner(&self, channel: &ChannelSetup) -> bool {
        !channel.access.owners.is_empty()
            || lock(&self.everyone).owner.iter().any(|(on, _)| *on == channel.id)
    }

    pub(crate) fn can_write_on(&self, user: &UserId, channel: &ChannelSetup) -> bool {
        if *user == owner() {
            return channel.id.as_str() == TERMINAL || self.has_owner(channel);
        }
        let is_linked = |user: &User| user.links.iter().any(|(on, _)| *on == channel.id);
        lock(&self.everyone).users.get(user.as_str()).is_some_and(is_linked)
    }

    pub(crate) fn identify(&self, channel: &ChannelSetup, sender: &str) -> Identity {
        let link = (channel.id.clone(), sender.to_owned());
        if channel.has_only_visitors() {
            Identity::Unknown
        } else if channel.id.as_str() == TERMINAL || channel.access.owners.contains(&link.1) {
            Identity::Owner
        } else {
            lock(&self.everyone).identify(&link)
        }
    }
}

impl Everyone {
    fn find(&mut self, name: &str) -> Result<&mut User> {
        let advice = did_you_mean(name, self.users.keys().map(Name::as_str));
        self.users.get_mut(name).with_context(|| format!("there is no user `{name}`; {advice}"))
    }

    /// The most that someone may be sent, unless they are disabled, and how many ids they have.
    fn reach_of(&self, name: &str) -> (Option<Level>, usize) {
        match self.users.get(name) {
            Some(user) => ((!user.disabled).then_some(user.level), user.links.len()),
            None if name == owner().as_str() => (None, self.owner.len()),
            None => (None, 0),
        }
    }

    fn gives_less_than(&self, earlier: &Everyone, name: &str) -> bool {
        let (now, earlier) = (self.reach_of(name), earlier.reach_of(name));
        now.0 < earlier.0 || now.1 < earlier.1
    }

    fn identify(&self, link: &Link) -> Identity {
        match self.users.iter().find(|(_, user)| user.links.contains(link)) {
            Some((name, user)) => Identity::User(UserId::new(name.as_str()), user.clone()),
            None if self.owner.contains(link) => Identity::Owner,
            None => Identity::Unknown,
        }
    }
}

impl Gateway {
    pub fn users(&self) -> BTreeMap<Name, User> {
        lock(&self.installation.users.everyone).users.clone()
    }

    /// Adds a user, or sets an existing one's level and role and enables them.
    pub async fn add_user(&self, name: &str, level: Level, admin: bool, rate: u32) -> Result<()> {
        ensure!(
            !name.eq_ignore_ascii_case(owner().as_str()),
            "that name is the owner's; choose another"
        );
        let key = Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?;
        let action = format!("added, at {level}{},", if admin { " and as an admin" } else { "" });
        self.change_users(&action, name, |everyone| {
            let links = everyone.users.remove(name).map(|user| user.links).unwrap_or_default();
            everyone.users.insert(key, User { level, admin, disabled: false, rate, links });
            Ok(())
        })
        .await
    }

    /// Says that `sender` on `channel` is this user, or the owner.
    pub async fn link_user(&self, name: &str, channel: &str, sender: &str) -> Result<()> {
        let setup = self.linkable_channel(channel)?;
        let link = (setup.id.clone(), sender.trim().to_owned());
        ensure!(!link.1.is_empty(), "give their id on that platform");
        ensure!(!setup.access.owners.contains(&link.1), "that id is among the channel's `owners`");
        self.change_users(&format!("linked an id on `{channel}` to"), name, |everyone| {
            match everyone.identify(&link) {
                Identity::User(other, _) => bail!("that id is already linked to `{other}`"),
                Identity::Owner => bail!("that id is already the owner's"),
                Identity::Unknown if name == owner().as_str() => everyone.owner.push(link),
                Identity::Unknown => everyone.find(name)?.links.push(link),
            }
            Ok(())
        })
        .await
    }

    /// Forgets which ids on `channel` are this user's, or were paired as the owner's.
    pub async fn unlink_user(&self, name: &str, channel: &str) -> Result<()> {
        self.change_users(&format!("unlinked the ids on `{channel}` from"), name, |everyone| {
            let links = if name == owner().as_str() {
                &mut everyone.owner
            } else {
                &mut everyone.find(name)?.links
            };
            let dropped = links.extract_if(.., |(on, _)| on.as_str() == channel).count();
            ensure!(
                dropped > 0,
                "`{name}` has no id linked on `{channel}`; one in `owners` is removed in \
                 triggerfish.toml"
            );
            Ok(())
        })
        .await
    }

    pub(crate) fn linkable_channel(&self, name: &str) -> Result<Arc<ChannelSetup>> {
        let wiring = self.installation.wiring();
        let Some(setup) = wiring.remote_channels().find(|setup| setup.id.as_str() == name) else {
            let advice =
                did_you_mean(name, wiring.remote_channels().map(|setup| setup.id.as_str()));
            bail!("there is no [channels.{name}] to link; {advice}");
        };
        ensure!(
            !setup.has_only_visitors(),
            "`{name}` is for visitors, who are never the owner or a user"
        );
        Ok(setup.clone())
    }

    /// From now on their messages are dropped.
    pub async fn disable_user(&self, name: &str) -> Result<()> {
        self.change_users("disabled", name, |everyone| {
            everyone.find(name).map(|user| user.disabled = true)
        })
        .await
    }

    async fn change_users(
        &self,
        action: &str,
        name: &str,
        change: impl FnOnce(&mut Everyone) -> Result<()>,
    ) -> Result<()> {
        let users = &self.installation.users;
        self.installation
            .sharing(async {
                let _changing = users.changing.lock().await;
                let mut everyone = lock(&users.everyone).clone();
                change(&mut everyone)?;
                audit_owner(&self.gate, action, format!("user `{name}`")).await?;
                replace(&users.file, &serde_json::to_vec_pretty(&everyone)?)?;
                users
                    .read_again()?
                    .iter()
                    .for_each(|user| self.sessions.stop_all_of(user.as_str()));
                Ok(())
            })
            .await
    }
}
