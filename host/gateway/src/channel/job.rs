//! A job's turn. It has a channel with nobody on it, which only keeps what is said.

use std::sync::Arc;

use anyhow::{Context, Result};
use triggerfish_gate::SessionKey;
use triggerfish_policy::{Audience, ChannelId, Label, Level, Role};
use triggerfish_sandbox::Fittings;

use super::courier::Courier;
use super::{Channel, Delivery, Halt, Party, ReplyTo};
use crate::Gateway;
use crate::config::Access;
use crate::schedules::Job;
use crate::sessions::owner;
use crate::turn::Turn;
use crate::wiring::ChannelSetup;

/// What rules and the audit call it.
pub(crate) const JOB_CHANNEL: &str = "schedule";

impl Channel {
    /// Runs `job` in a session that is not kept and may rise to `ceiling`. Returns its report.
    pub(crate) async fn run_job(
        gateway: &Arc<Gateway>,
        job: &Job,
        ceiling: Level,
    ) -> Result<(String, Label)> {
        let terminal = gateway.terminal_setup()?;
        let access = Access {
            approvals: false,
            reviews: false,
            incoming: job.label.level,
            ..terminal.access.clone()
        };
        let (id, levels) = (ChannelId::new(JOB_CHANNEL), access.levels(ceiling));
        let setup = Arc::new(ChannelSetup {
            id: id.clone(),
            configured: terminal.configured.clone(),
            levels,
            access,
            route: None,
        });
        let (courier, report) = Courier::keeping(gateway, setup.clone());
        let channel = Arc::new(Channel {
            is_live: false,
            authority: job.authority,
            ..Channel::new(gateway, setup, Fittings::default(), courier)
        });

        let key = SessionKey {
            channel: id,
            conversation: job.id.clone(),
            sender: job.user.to_string(),
            audience: Audience::Direct,
        };
        let delivery = Delivery::of_job(gateway.deliveries.next_id(), &key, job);
        let role = if job.user == owner() { Role::Owner } else { Role::Member(ceiling) };
        let slot = gateway.sessions.one_off(key, job.user.clone());
        let ticket = slot.enqueue();
        let party = Party {
            slot,
            user: job.user.clone(),
            role,
            admin: false,
            thread: None,
            reply_to: ReplyTo::default(),
        };
        let outlet = channel.outlet(party, delivery.id.clone()).await.context("storage failed")?;
        let ended = ticket.stop.run_until_cancelled(Turn::new(&outlet).answer(delivery)).await;
        outlet.conclude(ended.unwrap_or(Err(Halt::Stopped))).await;

        let label = outlet.guard.live().taint().join(job.label);
        drop((outlet, channel));
        Ok((report.await?.join("\n\n"), label))
    }
}
