//! `[notifications]`: where and when each person wants them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::{Time, time};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};
use toml::Spanned;
use triggerfish_policy::{Priority, UserId};

const DEFAULT_DIGEST: Time = time(9, 0, 0, 0);

/// The section itself is everyone's, and each of its `users` changes some of it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct NotificationPreferences {
    channel: Option<Spanned<String>>,
    #[serde(deserialize_with = "quiet_hours")]
    quiet_hours: Option<(Time, Time)>,
    #[serde(deserialize_with = "digest_at")]
    digest_at: Option<Time>,
    #[serde(deserialize_with = "time_zone")]
    time_zone: Option<TimeZone>,
    users: BTreeMap<String, NotificationPreferences>,
}

impl NotificationPreferences {
    /// Every channel that it names.
    pub fn channels(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.users.values().chain([self]).flat_map(|one| &one.channel)
    }

    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.users.keys().map(String::as_str)
    }

    pub fn channel_of(&self, user: &UserId) -> Option<&str> {
        self.of(user, |one| &one.channel).map(|name| name.get_ref().as_str())
    }

    pub fn zone_of(&self, user: &UserId) -> TimeZone {
        self.of(user, |one| &one.time_zone).cloned().unwrap_or_else(TimeZone::system)
    }

    /// Whether what was `created` for `user` should have gone out by `now`.
    pub fn is_due(
        &self,
        user: &UserId,
        priority: Priority,
        created: Timestamp,
        now: Timestamp,
    ) -> bool {
        let zone = self.zone_of(user);
        let clock = zone.to_datetime(now).time();
        let is_quiet = match self.of(user, |one| &one.quiet_hours).copied() {
            Some((start, end)) if start <= end => (start..end).contains(&clock),
            Some((start, end)) => !(end..start).contains(&clock),
            None => false,
        };
        let next_digest = || {
            let at = self.of(user, |one| &one.digest_at).copied().unwrap_or(DEFAULT_DIGEST);
            let day = zone.to_datetime(created).date();
            let days = [day, day.tomorrow().ok()?].into_iter();
            days.filter_map(|day| zone.to_timestamp(day.to_datetime(at)).ok())
                .find(|digest| *digest > created)
        };
        match priority {
            Priority::Critical => true,
            Priority::Normal => !is_quiet,
            // It was made while the clock was ahead.
            Priority::Low if now.duration_until(created).as_hours() > 0 => !is_quiet,
            Priority::Low => !is_quiet && next_digest().is_none_or(|digest| digest <= now),
        }
    }

    fn of<T>(&self, user: &UserId, field: impl Fn(&Self) -> &Option<T>) -> Option<&T> {
        self.users.get(user.as_str()).into_iter().chain([self]).find_map(|one| field(one).as_ref())
    }
}

fn read<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    advice: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        unquoted => unquoted.to_string(),
    };
    parse(text.trim()).map(Some).ok_or_else(|| de::Error::custom(advice))
}

fn time_of_day(text: &str) -> Option<Time> {
    let text = text.replace(' ', "");
    let text = if text == "24:00" { "0:00" } else { &text };
    let forms = ["%H:%M", "%H:%M:%S", "%I:%M%P", "%I%P", "%H"];
    forms.iter().find_map(|form| Time::strptime(form, text).ok())
}

fn quiet_hours<'de, D: Deserializer<'de>>(input: D) -> Result<Option<(Time, Time)>, D::Error> {
    read(input, "write the quiet hours as \"22:00-07:00\", or \"none\"", |text| {
        if text.eq_ignore_ascii_case("none") {
            return Some((Time::MIN, Time::MIN));
        }
        let (start, end) = text.split_once(['-', '–']).or_else(|| text.split_once(" to "))?;
        time_of_day(start).zip(time_of_day(end)).filter(|(start, end)| start != end)
    })
}

fn digest_at<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    read(deserializer, "write a time of day, such as \"09:00\"", time_of_day)
}

fn time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TimeZone>, D::Error> {
    let advice = "write a time zone that this system knows, such as \"Europe/Lisbon\"";
    read(deserializer, advice, |name| TimeZone::get(name).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_due(config: &str, priority: Priority, created: &str, now: &str) -> bool {
        let preferences: NotificationPreferences = toml::from_str(config).unwrap();
        let (created, now) = (created.parse().unwrap(), now.parse().unwrap());
        preferences.is_due(&UserId::new("ada"), priority, created, now)
    }

    #[test]
    fn quiet_hours_span_midnight_in_the_users_own_zone_however_they_are_typed() {
        for hours in ["22:00-07:00", "22 - 7", "10pm to 7 AM", "22:00–7:00"] {
            let config = format!(
                "quiet_hours = '{hours}'\ntime_zone = 'UTC'\nusers.ada.time_zone = 'Asia/Tokyo'"
            );
            let due_at = |priority, clock| {
                is_due(&config, priority, "2026-01-01T00:00Z", &format!("2026-01-05T{clock}+09"))
            };
            let clocks = ["21:59", "22:00", "03:00", "06:59", "07:00"];
            assert_eq!(
                clocks.map(|clock| due_at(Priority::Normal, clock)),
                [true, false, false, false, true],
                "{hours}"
            );
            assert!(due_at(Priority::Critical, "03:00") && !due_at(Priority::Low, "03:00"));
        }
    }

    #[test]
    fn the_digest_keeps_its_local_time_when_the_clocks_change() {
        let config = "digest_at = 09:00:00\ntime_zone = 'Europe/Berlin'";
        let due_at = |now| is_due(config, Priority::Low, "2026-03-28T09:30+01", now);
        assert_eq!(
            ["2026-03-28T23:00+01", "2026-03-29T08:59+02", "2026-03-29T09:00+02"].map(due_at),
            [false, false, true]
        );
    }
}
