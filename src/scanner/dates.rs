//! Finds the blocks of a span of time, by asking for a few dozen headers.

use anyhow::Result;

use super::{Heads, QuorumHead};
use crate::chain::Lookup;
use crate::error::BadInput;
use crate::model::Height;
use crate::pool::{Fault, FaultKind, Needs, Route, Urgency};

const MOST_UNTIMED: u64 = 16;

/// How the first block at or above a height stands to a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Before,
    /// Of that second or a later one, or not there yet.
    After,
    /// No endpoint gives it. Nodes prune from below, so the search goes on above.
    Unknown,
}

/// Which end of a range is looked for. Where times go back and forth, it is moved outwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RangeEnd {
    Lower,
    Upper,
}

/// One search among the heights up to `head`. `side` asks the nodes.
struct Search<S> {
    side: S,
    head: Height,
}

impl<S: AsyncFn(Height) -> Result<Side, Fault>> Search<S> {
    /// The lowest height that is not before the second. It goes by the bits of the height, so that the same blocks are
    /// asked for however far the chain has grown, and every worker finds the same one.
    async fn boundary(&self) -> Result<Height, Fault> {
        let mut boundary = 0;
        for step in (0..=(self.head + 1).ilog2()).rev().map(|bit| 1 << bit) {
            let probe = boundary + step - 1;
            if probe <= self.head && (self.side)(probe).await? != Side::After {
                boundary += step;
            }
        }
        Ok(boundary)
    }

    /// Moves a boundary past every block of the range that lies within `reach` of it, and of each other.
    async fn widened(&self, mut boundary: Height, end: RangeEnd, reach: u64) -> Result<Height, Fault> {
        // How many blocks beyond it are known to lie outside the range.
        let mut outside = 0;
        while outside < reach {
            let (neighbour, in_range, past_it) = match end {
                RangeEnd::Lower if outside < boundary => (boundary - outside - 1, Side::After, boundary - outside - 1),
                RangeEnd::Upper if boundary + outside <= self.head => {
                    (boundary + outside, Side::Before, boundary + outside + 1)
                }
                _ => break,
            };
            (boundary, outside) =
                if (self.side)(neighbour).await? == in_range { (past_it, 0) } else { (boundary, outside + 1) };
        }
        Ok(boundary)
    }

    async fn run(&self, end: RangeEnd, reach: u64) -> Result<Height> {
        let boundary = self.boundary().await?;
        if boundary > 0 && (self.side)(boundary - 1).await? != Side::Before {
            return Err(BadInput::TimeNotHeld { first: boundary }.into());
        }
        match self.widened(boundary, end, reach).await? {
            boundary if boundary > self.head => Err(BadInput::TimeNotReached { head: self.head }.into()),
            boundary => Ok(boundary),
        }
    }
}

impl Heads {
    /// The height at which a Unix second begins. It waits until the blocks below are final, since a reorg could move it.
    pub async fn height_of(&self, second: i64, end: RangeEnd) -> Result<Height> {
        loop {
            let QuorumHead { head, finalized, .. } = self.quorum_head.wait_for(Clone::clone).await;
            let search = Search { side: async |height| self.side(height, second, head).await, head };
            let boundary = search.run(end, self.chain.time_disorder()).await?;
            let last_before = boundary.checked_sub(1);
            if last_before <= finalized {
                return Ok(boundary);
            }
            tracing::info!("waiting for block {} to become final", boundary - 1);
            self.quorum_head.until(|now| now.as_ref().is_some_and(|now| last_before <= now.finalized)).await;
        }
    }

    async fn side(&self, mut height: Height, second: i64, head: Height) -> Result<Side, Fault> {
        // A block whose node gives no time has 0, and goes by the next. A chain's oldest may all have none.
        let last_untimed = if height == 0 { 0 } else { height + MOST_UNTIMED };
        while height <= head {
            let route = Route::new(Needs::Head(height), Urgency::Backlog);
            height = match self.chain.header(height, route).await {
                Ok(Lookup::Found(header)) if header.timestamp == 0 && height < last_untimed => height + 1,
                Ok(Lookup::Found(header)) => {
                    return Ok(if header.timestamp < second { Side::Before } else { Side::After });
                }
                Ok(Lookup::Skipped(_)) => self.chain.next_height(height, route).await.unwrap_or(head).max(height + 1),
                // A chain's earliest blocks may be of a form that cannot be checked.
                Err(fault) if matches!(fault.kind, FaultKind::Absent | FaultKind::False | FaultKind::Unprovable) => {
                    return Ok(Side::Unknown);
                }
                Err(fault) => return Err(fault),
            };
        }
        Ok(Side::After)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A time of 0 is a block that is not held.
    async fn search(times: &[i64], second: i64, end: RangeEnd, reach: u64) -> Result<Height, String> {
        let side = async |height: Height| {
            Ok(match times[height as usize] {
                0 => Side::Unknown,
                time if time < second => Side::Before,
                _ => Side::After,
            })
        };
        Search { side, head: times.len() as u64 - 1 }.run(end, reach).await.map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn every_second_begins_at_its_first_block_however_long_the_chain() {
        let times: Vec<i64> = (0..40).map(|height| 10 + height / 3 * 2).collect();
        for times in (1..=times.len()).map(|length| &times[..length]) {
            for second in 5..45 {
                let expected = times.iter().position(|time| *time >= second).map(|height| height as u64);
                assert_eq!(search(times, second, RangeEnd::Lower, 0).await.ok(), expected, "{second} in {times:?}");
            }
        }
    }

    #[tokio::test]
    async fn a_time_that_may_lie_among_pruned_blocks_is_refused() {
        let times = [0, 0, 0, 0, 0, 20, 30, 40];
        assert_eq!(search(&times, 21, RangeEnd::Lower, 0).await, Ok(6));
        assert!(search(&times, 20, RangeEnd::Lower, 0).await.unwrap_err().contains("below 5"));
    }

    #[tokio::test]
    async fn where_times_go_back_no_block_of_the_range_is_left_out() {
        let times = [10, 20, 55, 30, 40, 45, 50, 60, 70, 48, 49, 80, 90, 95, 99];
        assert_eq!(search(&times, 50, RangeEnd::Lower, 4).await, Ok(2));
        assert_eq!(search(&times, 50, RangeEnd::Upper, 4).await, Ok(11));
    }
}
