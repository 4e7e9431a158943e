//! When a job runs: as cron fields say, at one date and time, or after one wait.

use anyhow::{Context, Result, anyhow, ensure};
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

/// The first time after `now` that `when` means, and whether there are more.
pub(super) fn next(when: &str, zone: &TimeZone, now: Timestamp) -> Result<(Timestamp, bool)> {
    let (when, local) = (when.trim(), now.to_zoned_datetime(zone.clone()));
    let once = if let Some(wait) = when.to_lowercase().strip_prefix("in ") {
        local
            .checked_add(
                wait.parse::<Span>()
                    .ok()
                    .context("write a wait such as \"in 20 minutes\" or \"in 2 days\"")?,
            )?
            .timestamp()
    } else if let Ok(instant) = when.parse::<Timestamp>() {
        instant
    } else if let Ok(on_the_clock) = when.parse::<DateTime>() {
        ensure!(when.contains(':'), "give a time of day too, as in \"{when} 09:00\"");
        zone.to_timestamp(on_the_clock)?
    } else {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser.parse(when).map_err(|error| {
            anyhow!(
                "write five cron fields such as \"0 8 * * MON-FRI\", a time such as \"{} 18:30\", \
                 or a wait such as \"in 20 minutes\" ({error})",
                local.date()
            )
        })?;
        return Ok((
            cron.find_next_occurrence(&local, false)
                .ok()
                .context("no day ever fits those fields")?
                .timestamp(),
            true,
        ));
    };
    ensure!(once > now, "that has passed; it is now {}", local.strftime("%F %R"));
    Ok((once, false))
}

#[cfg(test)]
mod fuzz;

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(when: &str, from: &str, count: usize) -> Vec<String> {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let times = std::iter::successors(Some(from.parse().unwrap()), |now| {
            Some(next(when, &zone, *now).ok()?.0)
        });
        times
            .skip(1)
            .take(count)
            .map(|time| time.to_zoned_datetime(zone.clone()).strftime("%d %R%:z").to_string())
            .collect()
    }

    #[test]
    fn a_daily_job_runs_once_a_day_at_local_time_when_the_clocks_change() {
        assert_eq!(
            runs("30 2 * * *", "2026-03-27T12:00Z", 3),
            ["28 02:30+01:00", "29 03:00+02:00", "30 02:30+02:00"]
        );
        assert_eq!(
            runs("30 2 * * *", "2026-10-24T12:00Z", 2),
            ["25 02:30+02:00", "26 02:30+01:00"]
        );
    }

    #[test]
    fn a_single_time_is_read_in_the_zone_and_must_be_ahead() {
        let now = "2026-06-01T10:00Z";
        assert_eq!(runs("2026-06-02 09:00", now, 2), ["02 09:00+02:00"]);
        assert_eq!(runs("2026-06-02T09:00Z", now, 2), ["02 11:00+02:00"]);
        assert_eq!(runs("In 90 minutes", now, 1), ["01 13:30+02:00"]);
        for unclear in [
            "2026-06-02",
            "2026-05-01 09:00",
            "* * * * * *",
            "0 0 30 2 *",
            "tomorrow",
            "in a while",
        ] {
            assert_eq!(runs(unclear, now, 1), [""; 0], "{unclear}");
        }
    }
}
