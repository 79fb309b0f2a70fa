//! A time as people type it.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

const SECONDS_A_DAY: i64 = 86_400;
/// In the year 5138. A larger number counts milliseconds.
const MOST_SECONDS: i64 = 100_000_000_000;
const FORMS: &str = "a time is written as 2026-12-31, 2026-12-31T23:59:59, 2026-12-31T23:59:59+01:00 or Unix seconds";

/// One second or a whole day, by its first and its last second in Unix time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub first: i64,
    pub last: i64,
}

impl FromStr for Moment {
    type Err = &'static str;

    /// Without an offset it is UTC, whatever the machine's zone.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_end_matches(" UTC");
        let in_utc = |civil: DateTime| Offset::UTC.to_timestamp(civil);
        let second = match text.parse::<i64>() {
            Ok(_) if text.len() == 8 && text.parse::<Date>().is_ok() => return Err("write a day as 2026-12-31"),
            Ok(seconds @ 0..MOST_SECONDS) => seconds,
            Ok(_) => return Err("a number must be Unix seconds, not milliseconds"),
            Err(_) => text.parse::<Timestamp>().or_else(|_| in_utc(text.parse()?)).map_err(|_| FORMS)?.as_second(),
        };
        let is_a_day = text.contains('-') && !text.contains(['T', 't', ' ']);
        Ok(Self { first: second, last: if is_a_day { second + SECONDS_A_DAY - 1 } else { second } })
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
        ] {
            assert_eq!(text.parse(), Ok(Moment { first: NEW_YEAR, last: NEW_YEAR }), "{text}");
        }
    }

    #[test]
    fn a_day_lasts_to_its_end() {
        assert_eq!("2026-01-01".parse(), Ok(Moment { first: NEW_YEAR, last: NEW_YEAR + 86_399 }));
    }

    #[test]
    fn what_could_mean_another_time_is_refused() {
        for text in ["", "01/02/2026", "2026-02-30", "20260101", "1767225600000", "-1", "yesterday"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }
}
