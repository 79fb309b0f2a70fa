//! A time as people type it.

use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

const SECONDS_A_DAY: i64 = 86_400;
/// In the year 5138. A larger number counts milliseconds.
const MOST_SECONDS: i64 = 100_000_000_000;
/// Nobody means these as seconds.
const YEARS: RangeInclusive<i64> = 2000..=2099;
const FORMS: &str =
    "a time is written as 2026-12-31, 31 Dec 2026, 2026-12-31T23:59:59, 2026-12-31T23:59:59+01:00 or Unix seconds";

/// Days in which no part could be taken for another. A month's name may be whole or cut to three letters.
const DAYS: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%d-%b-%Y", "%Y.%m.%d"];
const MONTHS: [&str; 3] = ["%Y-%m", "%B %Y", "%b %Y"];
const CLOCKS: [&str; 2] = ["%H:%M:%S", "%H:%M"];

/// One second, a whole day or a whole month, by its first and its last second in Unix time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub first: i64,
    pub last: i64,
}

fn in_utc(civil: DateTime) -> Option<i64> {
    Offset::UTC.to_timestamp(civil).ok().map(Timestamp::as_second)
}

/// A year of two digits could be a day.
fn day_in(text: &str, formats: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Option<Date> {
    formats.into_iter().find_map(|format| Date::strptime(format, text).ok().filter(|day| day.year() >= 1000))
}

impl Moment {
    /// From the start of one to the end of the other. `None` if neither is given.
    pub fn range(from: Option<Self>, to: Option<Self>) -> Result<Option<RangeInclusive<i64>>, &'static str> {
        let seconds = from.map_or(i64::MIN, |from| from.first)..=to.map_or(i64::MAX, |to| to.last);
        if seconds.is_empty() { Err("the first time lies after the last") } else { Ok(from.or(to).map(|_| seconds)) }
    }

    fn second(second: i64) -> Self {
        Self { first: second, last: second }
    }

    fn days(first: Date, last: Date) -> Option<Self> {
        Some(Self { first: in_utc(first.into())?, last: in_utc(last.into())? + SECONDS_A_DAY - 1 })
    }

    fn of_words(text: &str) -> Option<Self> {
        if let Some(day) = day_in(text, DAYS) {
            return Self::days(day, day);
        }
        if let Some(first) = day_in(&format!("{text} 1"), MONTHS.map(|month| format!("{month} %d"))) {
            return Self::days(first, first.last_of_month());
        }
        let (day, clock) = text.rsplit_once(' ')?;
        let clock = CLOCKS.iter().find_map(|format| Time::strptime(format, clock).ok())?;
        in_utc(day_in(day, DAYS)?.to_datetime(clock)).map(Self::second)
    }

    fn of_iso(text: &str) -> Option<Self> {
        let with_offset = text.parse().ok().map(Timestamp::as_second);
        with_offset.or_else(|| in_utc(text.parse().ok()?)).map(Self::second)
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    /// Without an offset it is UTC, whatever the machine's zone.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_end_matches("UTC").trim_end();
        match text.parse::<i64>() {
            Ok(number) if YEARS.contains(&number) || text.parse::<Date>().is_ok() => Err("write a day as 2026-12-31"),
            Ok(seconds @ 0..MOST_SECONDS) => Ok(Self::second(seconds)),
            Ok(_) => Err("a number must be Unix seconds, not milliseconds"),
            Err(_) => Self::of_words(&text.replace(", ", " ")).or_else(|| Self::of_iso(text)).ok_or(FORMS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW_YEAR: i64 = 1_767_225_600;

    #[test]
    fn every_form_names_the_same_second() {
        for text in [
            "1767225600",
            "2026-01-01T00:00:00Z",
            "2026-01-01T01:00:00+01:00",
            "2026-01-01T00:00",
            " 2026-01-01 00:00:00 UTC",
            "Jan 1, 2026 00:00",
        ] {
            assert_eq!(text.parse(), Ok(Moment { first: NEW_YEAR, last: NEW_YEAR }), "{text}");
        }
    }

    #[test]
    fn a_day_and_a_month_last_to_their_end() {
        for text in
            ["2026-01-01", "2026-1-1", "2026/01/01", "1 Jan 2026", "1 january 2026", "January 1, 2026", "01-Jan-2026"]
        {
            assert_eq!(text.parse(), Ok(Moment { first: NEW_YEAR, last: NEW_YEAR + 86_399 }), "{text}");
        }
        for text in ["2026-01", "January 2026", "Jan 2026"] {
            assert_eq!(text.parse(), Ok(Moment { first: NEW_YEAR, last: NEW_YEAR + 31 * 86_400 - 1 }), "{text}");
        }
    }

    #[test]
    fn what_could_mean_another_time_is_refused() {
        for text in [
            "",
            "01/02/2026",
            "01/02/26",
            "1 Jan 26",
            "Jan 26",
            "2026",
            "2026-02-30",
            "20260101",
            "1767225600000",
            "-1",
            "yesterday",
        ] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }
}
