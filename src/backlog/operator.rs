//! What an operator's commands do to the plan.

use anyhow::Result;

use super::JobState;
use crate::error::BadInput;
use crate::model::{Height, Heights, MAX_HEIGHT, StoredChain};

/// The chain that a command means. Block numbers are a chain's own, so a store of several needs to be told.
pub fn pick_chain(chains: Vec<StoredChain>, wanted: Option<&str>) -> Result<String> {
    let known: Vec<_> = chains.into_iter().map(|chain| chain.name).collect();
    match (wanted, &known[..]) {
        (_, []) => Err(BadInput::NoChain.into()),
        (None, [only]) => Ok(only.clone()),
        (Some(name), _) if known.iter().any(|known| known == name) => Ok(name.to_owned()),
        _ => Err(BadInput::ChainNotNamed { known }.into()),
    }
}

/// What a rescan of some heights comes to.
#[derive(Debug, PartialEq, Eq)]
pub struct Rescan {
    /// The others will be read in their turn.
    pub queued: Option<Heights>,
    /// It is lower than it was if the heights reach up to it.
    pub first_block: Height,
    /// Where blocks depend on earlier ones, what these create may have been used since, and so on from there.
    pub history_from: Option<Height>,
}

/// `heights` is not empty.
pub fn rescan(job: &JobState, heights: &Heights) -> Rescan {
    let reaches_first_block = (heights.start() + 1..=heights.end() + 1).contains(&job.first_block);
    Rescan {
        queued: job.planned(heights),
        first_block: if reaches_first_block { *heights.start() } else { job.first_block },
        history_from: job.in_order.then(|| job.first_block.max(heights.end() + 1)),
    }
}

/// What it takes to give a scan a lower first block.
#[derive(Debug, PartialEq, Eq)]
pub enum Widening {
    /// Nothing is planned yet, so the added heights may not be final. The plan takes each on when it is.
    Replan { added: Heights },
    /// Where blocks depend on earlier ones, all that was planned is read `again`.
    Queue { added: Heights, again: Option<Heights> },
}

/// `None` unless `first` lies below the scan's first block.
pub fn widen(job: &JobState, first: Height) -> Option<Widening> {
    let added = (first < job.first_block).then(|| first..=job.first_block - 1)?;
    Some(match job.planned(&(job.first_block..=MAX_HEIGHT)) {
        None => Widening::Replan { added },
        Some(planned) => Widening::Queue { added, again: job.in_order.then_some(planned) },
    })
}

/// Where the plan goes on after a rewind to `height`: never below the first block, and never further than it was.
pub fn next_block_after_rewind(job: &JobState, height: Height) -> Height {
    (height + 1).clamp(job.first_block, job.next_block)
}

#[cfg(test)]
mod tests {
    use super::super::tests::job;
    use super::*;

    #[test]
    fn a_rescan_queues_what_is_planned_and_lowers_a_first_block_that_it_touches() {
        for (heights, in_order, queued, first_block, history_from) in [
            (12..=14, false, Some(12..=14), 10, None),
            (18..=99, false, Some(18..=20), 10, None),
            (21..=99, false, None, 10, None),
            (5..=9, false, Some(5..=9), 5, None),
            (5..=8, true, Some(5..=8), 10, Some(10)),
            (12..=14, true, Some(12..=14), 10, Some(15)),
        ] {
            assert_eq!(rescan(&job(10..=20, in_order), &heights), Rescan { queued, first_block, history_from });
        }
    }

    #[test]
    fn a_lower_first_block_is_queued_unless_nothing_is_planned() {
        let unplanned = JobState { next_block: 10, ..job(10..=20, true) };
        for (job, first, expected) in [
            (job(10..=20, true), 10, None),
            (unplanned, 5, Some(Widening::Replan { added: 5..=9 })),
            (job(10..=20, false), 5, Some(Widening::Queue { added: 5..=9, again: None })),
            (job(10..=20, true), 0, Some(Widening::Queue { added: 0..=9, again: Some(10..=20) })),
        ] {
            assert_eq!(widen(&job, first), expected);
        }
    }

    #[test]
    fn a_rewind_stays_within_the_plan() {
        assert_eq!([3, 15, 99].map(|height| next_block_after_rewind(&job(10..=20, false), height)), [10, 16, 21]);
    }
}
