//! Random times, against counting on a calendar.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const DAY: i64 = 24 * 3600;
/// With no change of the clocks, and how many seconds each is ahead.
const STEADY_ZONES: [(&str, i64); 3] =
    [("UTC", 0), ("Asia/Kathmandu", 20_700), ("Pacific/Honolulu", -36_000)];
/// Whose clocks change at midnight, by half an hour, or in the usual way.
const CHANGING_ZONES: [&str; 3] = ["America/Santiago", "Australia/Lord_Howe", "Europe/Berlin"];

/// From 2026 to 2036, in seconds.
fn now() -> impl Strategy<Value = i64> {
    1_767_225_600..2_082_758_400_i64
}

fn run(when: &str, zone: &str, now: i64) -> Option<(i64, bool)> {
    let (zone, now) = (TimeZone::get(zone).unwrap(), Timestamp::from_second(now).unwrap());
    next(when, &zone, now).ok().map(|(time, repeats)| (time.as_second(), repeats))
}

fn clock(zone: &str, time: i64, form: &str) -> String {
    let time = Timestamp::from_second(time).unwrap();
    time.to_zoned_datetime(TimeZone::get(zone).unwrap()).strftime(form).to_string()
}

/// A cron field of the values below `count`, and those that it means.
fn field(count: i64) -> impl Strategy<Value = (String, Vec<i64>)> {
    (0..count, 0..count, 0..4).prop_map(move |(one, other, form)| {
        let (low, high) = (one.min(other), one.max(other));
        match form {
            0 => ("*".to_owned(), (0..count).collect()),
            1 => (format!("{one},{other}"), vec![one, other]),
            2 => (format!("{low}-{high}"), (low..=high).collect()),
            _ => (format!("*/{}", one + 1), (0..count).filter(|n| n % (one + 1) == 0).collect()),
        }
    })
}

proptest! {
    #[test]
    fn cron_fields_mean_the_first_minute_that_fits_them(
        (minutes, hours, weekdays) in (field(60), field(24), field(7)),
        (zone, ahead) in select(&STEADY_ZONES),
        now in now(),
    ) {
        // The first day of 1970 was a Thursday.
        let fits = |time: i64| {
            weekdays.1.contains(&((time / DAY + 4) % 7))
                && hours.1.contains(&(time / 3600 % 24))
                && minutes.1.contains(&(time / 60 % 60))
        };
        let first = (now / 60 + 1..).map(|minute| minute * 60).find(|time| fits(time + ahead));
        let when = format!("{} {} * * {}", minutes.0, hours.0, weekdays.0);
        prop_assert_eq!(run(&when, zone, now), Some((first.unwrap(), true)), "{}", when);
    }

    #[test]
    fn a_daily_job_neither_skips_nor_doubles_a_day_when_the_clocks_change(
        (minute, hour) in (0..60, select(&[0, 1, 2, 3, 23])),
        zone in select(&CHANGING_ZONES),
        now in now(),
    ) {
        let offset = |time| clock(zone, time, "%z");
        let days = (0..).map(|days| now + days * 5 * DAY);
        let start = days.take_while(|time| offset(*time) == offset(now)).last().unwrap();
        let when = format!("{minute} {hour} * * *");
        let mut last = run(&when, zone, start - 2 * DAY).unwrap().0;
        for _ in 0..8 {
            let following = run(&when, zone, last).unwrap().0;
            prop_assert!((following - last - DAY).abs() <= 3600, "{} after {}", following, last);
            last = following;
        }
    }

    #[test]
    fn a_wait_or_a_time_is_run_once_and_only_if_it_is_ahead(
        minutes in prop_oneof![-2..3_i64, 0..100_000_i64],
        (zone, _) in select(&STEADY_ZONES),
        now in now(),
    ) {
        let time = now + minutes * 60;
        for when in [
            format!(" In {minutes} Minutes"),
            format!("in {}h {}m", minutes / 60, minutes % 60),
            clock(zone, time, "%F %T"),
            clock("America/Santiago", time, "%FT%T%:z"),
        ] {
            prop_assert_eq!(
                run(&when, zone, now),
                (minutes > 0).then_some((time, false)),
                "{}",
                when
            );
        }
    }

    #[test]
    fn whatever_is_accepted_is_ahead(
        when in prop_oneof![
            "in -?[0-9]{1,12} ?(years|months|weeks|days|h|ms|é)( ago)?",
            "[0-9]{4}-[01][0-9]-[0-3][0-9][ T][0-2][0-9]:[0-6]0(Z|-25:00)?",
            "(([0-9*]|[0-9L*?][-/,#W][0-9]{0,2}) ){5}",
        ],
        zone in select(&CHANGING_ZONES),
        now in now(),
    ) {
        prop_assert!(run(&when, zone, now).is_none_or(|(time, _)| time >= now));
    }
}
