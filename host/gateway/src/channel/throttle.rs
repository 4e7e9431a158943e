//! How fast people other than the owner may write.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use triggerfish_gate::lock;
use triggerfish_policy::{ChannelId, Role, UserId};
use triggerfish_sandbox::Rate;

use super::{Channel, Party};

const MINUTE: Duration = Duration::from_secs(60);
/// A channel's strangers together may send as much as this many of them, since ids cost nothing.
const CROWD: u32 = 15;
/// Each is audited, so a flood must not be able to ask for many.
const WARNINGS_A_MINUTE: u32 = 30;

#[derive(Default)]
pub(crate) struct Throttle(Mutex<HashMap<Meter, Rate>>);

#[derive(PartialEq, Eq, Hash)]
enum Meter {
    Messages(UserId),
    Strangers(ChannelId),
    Warnings(UserId),
    AllWarnings(ChannelId),
}

pub(super) enum Pace {
    Fine,
    /// Too fast, and they are to be told.
    Warned,
    Dropped,
}

impl Throttle {
    fn allows(&self, meter: Meter, limit: u32) -> bool {
        let (mut rates, now) = (lock(&self.0), Instant::now());
        if rates.len() == rates.capacity() {
            rates.retain(|_, rate| !rate.is_unspent(now));
            let room = rates.len();
            rates.reserve(room);
        }
        rates.entry(meter).or_insert(Rate::unspent(now)).allows(now, limit, MINUTE)
    }
}

impl Channel {
    /// Counts a message of `party`'s.
    pub(super) fn pace(&self, Party { user, role, .. }: &Party) -> Pace {
        let (throttle, channel) = (&self.gateway.throttle, &self.setup.id);
        let within = |limit| throttle.allows(Meter::Messages(user.clone()), limit);
        let is_fine = match role {
            Role::Owner => true,
            Role::Member(_) => within(self.gateway.installation.users.rate_of(user)),
            Role::Stranger => {
                let each = self.setup.access.stranger_rate;
                within(each)
                    && throttle
                        .allows(Meter::Strangers(channel.clone()), each.saturating_mul(CROWD))
            }
        };
        if is_fine {
            Pace::Fine
        } else if throttle.allows(Meter::Warnings(user.clone()), 1)
            && throttle.allows(Meter::AllWarnings(channel.clone()), WARNINGS_A_MINUTE)
        {
            Pace::Warned
        } else {
            Pace::Dropped
        }
    }
}
