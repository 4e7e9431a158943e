//! The people, besides the owner, who may use tools.
//!
//! They are kept in the home, since a backend could roll a disabled user back.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::lock;
use triggerfish_policy::{ChannelId, Level, UserId};
use triggerfish_sandbox::{Name, did_you_mean};

use crate::config::TERMINAL;
use crate::home::{read_json, replace};
use crate::installation::audit_owner;
use crate::sessions::owner;
use crate::{Gateway, Home};

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    /// The most they may be sent.
    pub level: Level,
    /// Whether they may review plugins.
    pub admin: bool,
    pub disabled: bool,
    /// Each a channel's name, and their id on that platform.
    pub links: Vec<(ChannelId, String)>,
}

type Everyone = BTreeMap<Name, User>;

pub(crate) struct Users {
    file: PathBuf,
    everyone: Mutex<Everyone>,
    /// Held from reading them until the change is stored.
    changing: tokio::sync::Mutex<()>,
}

impl Users {
    pub(crate) fn read(home: &Home) -> Result<Users> {
        let file = home.path().join("users.json");
        Ok(Users {
            everyone: Mutex::new(read_json(&file)?.unwrap_or_default()),
            file,
            changing: Default::default(),
        })
    }

    pub(crate) fn id_of(&self, name: &str) -> Result<UserId> {
        if name != owner().as_str() {
            find(&mut lock(&self.everyone), name)?;
        }
        Ok(UserId::new(name))
    }

    /// The owner's among them.
    pub(crate) fn ids(&self) -> Vec<UserId> {
        lock(&self.everyone)
            .keys()
            .map(|name| UserId::new(name.as_str()))
            .chain([owner()])
            .collect()
    }

    pub(crate) fn linked_to(&self, channel: &ChannelId, sender: &str) -> Option<(UserId, User)> {
        let everyone = lock(&self.everyone);
        let (name, user) = everyone
            .iter()
            .find(|(_, user)| user.links.iter().any(|(on, id)| on == channel && id == sender))?;
        Some((UserId::new(name.as_str()), user.clone()))
    }
}

fn find<'a>(everyone: &'a mut Everyone, name: &str) -> Result<&'a mut User> {
    let advice = did_you_mean(name, everyone.keys().map(Name::as_str));
    everyone.get_mut(name).with_context(|| format!("there is no user `{name}`; {advice}"))
}

impl Gateway {
    pub fn users(&self) -> BTreeMap<Name, User> {
        lock(&self.installation.users.everyone).clone()
    }

    /// Adds a user, or sets an existing one's level and role and enables them.
    pub async fn add_user(&self, name: &str, level: Level, admin: bool) -> Result<()> {
        ensure!(
            !name.eq_ignore_ascii_case(owner().as_str()),
            "that name is the owner's; choose another"
        );
        let key = Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?;
        let action = format!("added, at {level}{},", if admin { " and as an admin" } else { "" });
        self.change_users(&action, name, |everyone| {
            let links = everyone.remove(name).map(|user| user.links).unwrap_or_default();
            everyone.insert(key, User { level, admin, disabled: false, links });
            Ok(())
        })
        .await
    }

    /// Says that `sender` on `channel` is this user.
    pub async fn link_user(&self, name: &str, channel: &str, sender: &str) -> Result<()> {
        let config = self.installation.config();
        let remote = config.channels.iter().filter(|found| found.name.as_str() != TERMINAL);
        let Some(config) = remote.clone().find(|found| found.name.as_str() == channel) else {
            bail!(
                "there is no [channels.{channel}] to link; {}",
                did_you_mean(channel, remote.map(|found| found.name.as_str()))
            );
        };
        let link = (ChannelId::new(channel), sender.trim().to_owned());
        ensure!(!config.access.owners.contains(&link.1), "that id is among the channel's `owners`");
        self.change_users(&format!("linked an id on `{channel}` to"), name, |everyone| {
            // The id's sessions hold what was said as that user.
            if let Some((other, _)) = everyone.iter().find(|(_, user)| user.links.contains(&link)) {
                bail!("that id is already linked to `{other}`");
            }
            find(everyone, name)?.links.push(link);
            Ok(())
        })
        .await
    }

    /// From now on their messages are dropped.
    pub async fn disable_user(&self, name: &str) -> Result<()> {
        self.change_users("disabled", name, |everyone| {
            find(everyone, name).map(|user| user.disabled = true)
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
        let _changing = users.changing.lock().await;
        let mut everyone = self.users();
        change(&mut everyone)?;
        audit_owner(Some(&self.gate), action, format!("user `{name}`")).await?;
        replace(&users.file, &serde_json::to_vec_pretty(&everyone)?)?;
        *lock(&users.everyone) = everyone;
        Ok(())
    }
}
