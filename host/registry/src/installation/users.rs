//! Adding, linking and disabling users. They are stored in the home, since a backend could roll a
//! disabled user back.

use anyhow::{Result, anyhow, ensure};
use triggerfish_gate::OwnerAction;
use triggerfish_policy::{Level, Name, People, PeopleError, User};

use super::Current;

impl Current<'_> {
    /// Adds a user, or sets an existing one's level and role and enables them.
    pub async fn add_user(self, name: &str, level: Level, admin: bool, rate: u32) -> Result<()> {
        let key = Name::try_from(name.to_owned()).map_err(|problem| anyhow!(problem))?;
        let user = User { level, admin, disabled: false, rate, links: Vec::new() };
        let action = OwnerAction::AddUser { name, level, admin };
        self.change_people(action, |people| people.add(key, user)).await
    }

    /// Says that `sender` on `channel` is this user, or the owner.
    pub async fn link_user(self, name: &str, channel: &str, sender: &str) -> Result<()> {
        let (setup, sender) = (self.resolved().linkable_channel(channel)?.clone(), sender.trim());
        ensure!(!sender.is_empty(), "give their id on that platform");
        let action = OwnerAction::LinkUser { name, channel };
        self.change_people(action, |people| people.link(name, &setup, sender)).await
    }

    pub async fn unlink_user(self, name: &str, channel: &str) -> Result<()> {
        let action = OwnerAction::UnlinkUser { name, channel };
        self.change_people(action, |people| people.unlink(name, channel)).await
    }

    pub async fn disable_user(self, name: &str) -> Result<()> {
        self.change_people(OwnerAction::DisableUser(name), |people| people.disable(name)).await
    }

    async fn change_people(
        self,
        action: OwnerAction<'_>,
        change: impl FnOnce(&mut People) -> Result<(), PeopleError>,
    ) -> Result<()> {
        self.change(|edit| async move {
            let _rewriting = edit.lock_for_rewriting().await;
            let mut people = People::clone(&self.people());
            change(&mut people)?;
            self.audit(action).await?;
            edit.set_people(people)
        })
        .await
    }
}
