//! How fast people other than the owner may write.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use triggerfish_policy::{ChannelId, ChannelPolicy, People, Person, Role, UserId};
use triggerfish_sandbox::Rate;
use triggerfish_store::lock;

const MINUTE: Duration = Duration::from_secs(60);
/// A channel's strangers together may send as much as this many of them, since anyone can make new
/// ids.
const STRANGERS_AT_FULL_RATE: u32 = 15;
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

pub(crate) enum Pace {
    Fine,
    /// Over the limit, and the sender is told so.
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

    /// Counts a message of `person`'s.
    pub(crate) fn pace(&self, person: &Person, people: &People, policy: &ChannelPolicy) -> Pace {
        let (user, channel) = (person.user(), &policy.id);
        let within = |limit| self.allows(Meter::Messages(user.clone()), limit);
        let is_fine = match person.role() {
            Role::Owner => true,
            Role::Member(_) => within(people.users().get(user.as_str()).map_or(0, |it| it.rate)),
            Role::Stranger => {
                let each = policy.access.stranger_rate;
                within(each)
                    && self.allows(
                        Meter::Strangers(channel.clone()),
                        each.saturating_mul(STRANGERS_AT_FULL_RATE),
                    )
            }
        };
        if is_fine {
            Pace::Fine
        } else if self.allows(Meter::Warnings(user.clone()), 1)
            && self.allows(Meter::AllWarnings(channel.clone()), WARNINGS_A_MINUTE)
        {
            Pace::Warned
        } else {
            Pace::Dropped
        }
    }
}
