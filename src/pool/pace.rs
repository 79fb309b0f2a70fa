//! The rate that an endpoint is kept to once it has suspended its caller.
//!
//! Such a provider turns every call away for many seconds after one too many, so its limit cannot be felt for.

use std::time::Duration;

use tokio::time::Instant;

/// Calls bunch up on their way, so the limit itself would be passed.
const SHARE_OF_LIMIT: f64 = 0.9;
const CUT_AFTER_ANOTHER: f64 = 0.75;
const FIRST_GUESS: f64 = 10.0;
const SLOWEST: f64 = 0.5;
/// Limits change. Finding that out once in so many lengths of a suspension costs little.
const KEPT_FOR: u32 = 100;

/// An endpoint's word that it has been called too often, and will take no call for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suspension {
    /// The calls a second that it allows, if it says.
    pub allowed_rate: Option<u32>,
}

/// By default there is none.
#[derive(Default)]
pub struct Pace(Option<Learnt>);

struct Learnt {
    rate: f64,
    until: Instant,
}

impl Pace {
    /// Calls a second. `None` if no suspension is remembered.
    pub fn rate(&self, now: Instant) -> Option<f64> {
        self.0.as_ref().filter(|learnt| learnt.until > now).map(|learnt| learnt.rate)
    }

    /// Keeps below the limit that is named. Another suspension shows that others share it, and cuts the rate further.
    pub fn suspended(&mut self, suspension: Suspension, length: Duration, now: Instant) {
        let named = suspension.allowed_rate.map(|rate| f64::from(rate) * SHARE_OF_LIMIT);
        let cut = self.rate(now).map(|rate| rate * CUT_AFTER_ANOTHER);
        let rate = named.into_iter().chain(cut).reduce(f64::min).unwrap_or(FIRST_GUESS);
        let until = self.0.as_ref().map_or(now, |learnt| learnt.until).max(now + length * KEPT_FOR);
        self.0 = Some(Learnt { rate: rate.max(SLOWEST), until });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_suspension_slows_it_until_it_is_long_past() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let rates = [None, Some(20), Some(5), Some(0)].map(|allowed_rate| {
            pace.suspended(Suspension { allowed_rate }, Duration::from_secs(30), now);
            pace.rate(now).unwrap()
        });
        assert_eq!(rates, [10.0, 7.5, 4.5, 0.5]);
        pace.suspended(Suspension { allowed_rate: None }, Duration::from_secs(1), now);
        assert_eq!([49, 50].map(|minutes| pace.rate(now + Duration::from_mins(minutes))), [Some(0.5), None]);
    }
}
