//! Laying out text for a person.

use jiff::tz::TimeZone;
use triggerfish_policy::Timestamp;

pub const UNSHOWN: &str = "(This terminal may not be shown it.)";

/// Rows in columns. A cell is kept to one line, so that it cannot pass for another row.
pub fn aligned<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|cell| cell.replace(['\n', '\t'], " "))).collect();
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            // Past this a column is ragged, rather than every row being padded to fit it.
            *width = cell.chars().count().clamp(*width, 80);
        }
    }
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Rows under a heading, or `if_empty`.
pub fn headed<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> String {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return if_empty.to_owned();
    }
    aligned([heading.map(str::to_owned)].into_iter().chain(rows))
}

pub fn indented(text: &str) -> String {
    format!("  {}", text.replace('\n', "\n  "))
}

/// Marks each line as someone else's.
pub fn quoted(text: &str) -> String {
    format!("| {}", text.replace('\n', "\n| "))
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time.0).unwrap_or_default()
}

pub fn local_time(time: Timestamp) -> String {
    on_the_clock(instant(time))
}

pub fn on_the_clock(time: jiff::Timestamp) -> String {
    in_zone(time, TimeZone::system())
}

pub fn in_zone(time: jiff::Timestamp, zone: TimeZone) -> String {
    time.to_zoned_datetime(zone).strftime("%F %T %Z").to_string()
}

pub fn rfc_3339(time: Timestamp) -> String {
    format!("{:.3}", instant(time))
}
