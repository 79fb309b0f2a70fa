//! Who gets a lease that has not been renewed. Every worker runs this monitor with its heartbeat.

use fastrand::Rng;

use super::{Lease, WorkerId};
use crate::model::{Heights, overlap};

const MOST_DOUBLINGS: u64 = 10;

/// How long a worker has gone without a heartbeat of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    Short,
    /// The database may have been away, so that nobody could renew. It takes no work from others yet.
    Long,
    /// Others have taken it for dead, and may have joined with other settings.
    PastItsLease,
}

impl Silence {
    /// `last_heartbeat` is `None` if the store no longer knows the worker.
    pub fn since(last_heartbeat: Option<i64>, now: i64, lease_millis: i64) -> Self {
        match last_heartbeat.map(|then| now - then) {
            Some(gap) if gap <= lease_millis / 2 => Self::Short,
            Some(gap) if gap <= lease_millis => Self::Long,
            _ => Self::PastItsLease,
        }
    }
}

/// A lease that has gone unrenewed for the monitor's own timeout.
pub struct Overdue {
    pub lease: Lease,
    pub holder: WorkerId,
    pub renewed_at: i64,
    /// How often it has been stale before.
    pub reassignments: u64,
}

/// A live worker, as its last heartbeat described it.
pub struct LiveWorker {
    pub id: WorkerId,
    pub lease_millis: i64,
    pub can_lead: bool,
    pub readable: Option<Heights>,
}

/// What becomes of an overdue lease. Whenever it is taken away, its token rises.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    Keep,
    Give(&'a WorkerId),
    /// No live worker can take it whole, so it waits to be claimed.
    Release,
}

impl LiveWorker {
    fn can_take(&self, lease: &Lease) -> bool {
        match lease {
            Lease::Leader(_) => self.can_lead,
            Lease::Span(span) => self.readable.as_ref().is_some_and(|all| overlap(all, &span.heights) == span.heights),
        }
    }
}

/// It goes to a random other worker, or to the same one if that is alone.
pub fn judge<'a>(overdue: &Overdue, live: &'a [LiveWorker], now: i64, rng: &mut Rng) -> Verdict<'a> {
    // A span's timeout doubles each time that a live worker loses it, since it may just be slow to read.
    let doublings = overdue.lease.span().map_or(0, |_| overdue.reassignments.min(MOST_DOUBLINGS));
    let holder = live.iter().find(|worker| worker.id == overdue.holder);
    if holder.is_some_and(|holder| now - overdue.renewed_at <= holder.lease_millis << doublings) {
        return Verdict::Keep;
    }
    let able = live.iter().filter(|worker| worker.can_take(&overdue.lease));
    let (same, others): (Vec<_>, Vec<_>) = able.partition(|worker| worker.id == overdue.holder);
    match rng.choice(others).or(same.first().copied()) {
        Some(heir) => Verdict::Give(&heir.id),
        None => Verdict::Release,
    }
}

#[cfg(test)]
mod tests {
    use super::super::Purpose;
    use super::super::tests::span;
    use super::*;

    fn worker(name: &str, can_lead: bool, readable: Option<Heights>) -> LiveWorker {
        LiveWorker { id: WorkerId::from(name.to_owned()), lease_millis: 1000, can_lead, readable }
    }

    #[test]
    fn a_stale_lease_goes_to_another_that_can_take_it() {
        let able = |name| worker(name, true, Some(0..=99));
        let (reading, leading) =
            (Lease::Span(span(Purpose::New, 5..=9, 0)), Lease::Leader(span(Purpose::New, 0..=0, 0).fence));
        for (case, lease, reassignments, live, expected) in [
            ("two able workers", &reading, 0, vec![able("holder"), able("other")], "other"),
            ("a lone one", &reading, 0, vec![able("holder")], "holder"),
            ("another that is behind", &reading, 0, vec![able("holder"), worker("other", true, Some(0..=8))], "holder"),
            ("nobody able", &reading, 0, vec![worker("other", true, None)], "release"),
            ("a doubled timeout", &reading, 1, vec![able("holder"), able("other")], "keep"),
            ("that of a dead holder", &reading, 1, vec![able("other")], "other"),
            ("a longer timeout", &reading, 0, vec![LiveWorker { lease_millis: 1500, ..able("holder") }], "keep"),
            ("a leader, whose timeout stays", &leading, 5, vec![able("holder"), able("other")], "other"),
            ("nobody to lead", &leading, 0, vec![worker("other", false, Some(0..=99))], "release"),
        ] {
            let overdue = Overdue { lease: lease.clone(), holder: able("holder").id, renewed_at: 0, reassignments };
            let verdict = match judge(&overdue, &live, 1500, &mut Rng::with_seed(1)) {
                Verdict::Keep => "keep",
                Verdict::Give(heir) => heir.name(),
                Verdict::Release => "release",
            };
            assert_eq!(verdict, expected, "{case}");
        }
    }

    #[test]
    fn a_worker_that_was_silent_itself_does_not_judge_others() {
        let silences =
            [Some(1500), Some(1499), Some(1000), Some(999), None].map(|last| Silence::since(last, 2000, 1000));
        assert_eq!(
            silences,
            [Silence::Short, Silence::Long, Silence::Long, Silence::PastItsLease, Silence::PastItsLease]
        );
    }
}
