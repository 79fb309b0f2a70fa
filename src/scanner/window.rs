//! The memory for blocks in flight. A run reserves it before it fetches, and holds it until it has been committed.

use std::sync::Arc;

use parking_lot::Mutex;

/// The budget for small blocks, as they are once decoded. Their replies take about three times as much.
const USUAL_BYTES: usize = 16 << 20;
/// Large blocks get room for so many, to keep a few calls going, but no more than these bytes.
const LEAST_BLOCKS: usize = 8;
const MOST_BYTES: usize = 64 << 20;
/// A lane that has more than this has met blocks that are far larger than expected.
const OVERDRAWN_BYTES: usize = 2 * MOST_BYTES;

/// Learns how large a chain's blocks are, and counts what has been reserved for them.
pub struct Window {
    typical_bytes: usize,
    state: Arc<Mutex<State>>,
}

/// Shared with every reservation.
#[derive(Default)]
struct State {
    /// A running mean, once a block has been seen.
    block_bytes: Option<usize>,
    for_backlog: usize,
    for_ahead: usize,
}

/// Whose budget a run draws on. They are apart, so that a block that is stuck in one holds up no other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Backlog,
    /// The tip, or blocks that have just become final.
    Ahead,
}

impl State {
    fn reserved(&mut self, lane: Lane) -> &mut usize {
        match lane {
            Lane::Backlog => &mut self.for_backlog,
            Lane::Ahead => &mut self.for_ahead,
        }
    }
}

/// A run's part of the window. Dropping it frees that.
pub struct Reservation {
    state: Arc<Mutex<State>>,
    lane: Lane,
    /// What was reserved for each height before it was fetched.
    estimate: usize,
    heights: usize,
    bytes: Mutex<usize>,
}

/// A run has turned out too large for the memory that is left, and must be read again in shorter ones.
#[derive(Debug, PartialEq, Eq)]
pub struct Overdrawn;

impl Window {
    /// `typical_bytes` stands for a block's size until one has been seen.
    pub fn new(typical_bytes: usize) -> Self {
        Self { typical_bytes, state: Arc::default() }
    }

    /// What the next block is expected to take. It is never 0.
    pub fn block_bytes(&self) -> usize {
        self.state.lock().block_bytes.unwrap_or(self.typical_bytes).max(1)
    }

    fn budget(&self) -> usize {
        (LEAST_BLOCKS * self.block_bytes()).clamp(USUAL_BYTES, MOST_BYTES)
    }

    /// How many blocks fit in all of it. One always does.
    pub fn blocks(&self) -> u64 {
        (self.budget() / self.block_bytes()).max(1) as u64
    }

    /// How many blocks fit in what the backlog has not reserved.
    pub fn free_blocks(&self) -> u64 {
        let reserved = self.state.lock().for_backlog;
        if reserved == 0 { self.blocks() } else { (self.budget().saturating_sub(reserved) / self.block_bytes()) as u64 }
    }

    /// It never waits, since a run that others wait for must not wait for them. Ask [`Self::free_blocks`] first.
    pub fn reserve(&self, lane: Lane, heights: u64) -> Reservation {
        let (estimate, heights) = (self.block_bytes(), heights as usize);
        *self.state.lock().reserved(lane) += estimate * heights;
        Reservation { state: self.state.clone(), lane, estimate, heights, bytes: Mutex::new(estimate * heights) }
    }

    /// Takes in the size of a block that has been decoded.
    pub fn learn(&self, bytes: usize) {
        let mut state = self.state.lock();
        // It rises quickly and falls slowly, since too large a window costs memory.
        state.block_bytes = Some(match state.block_bytes {
            None => bytes,
            Some(mean) if bytes > mean => (3 * mean + bytes) / 4,
            Some(mean) => (15 * mean + bytes) / 16,
        });
    }
}

impl Reservation {
    /// Replaces the estimate for one height by what it takes. A run of one height is never overdrawn.
    pub fn settle(&self, bytes: usize) -> Result<(), Overdrawn> {
        let (mut own, mut state) = (self.bytes.lock(), self.state.lock());
        *own = *own + bytes - self.estimate;
        let reserved = state.reserved(self.lane);
        *reserved = *reserved + bytes - self.estimate;
        let is_to_blame = self.heights > 1 && *own > self.estimate * self.heights;
        if is_to_blame && *reserved > OVERDRAWN_BYTES { Err(Overdrawn) } else { Ok(()) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        *self.state.lock().reserved(self.lane) -= *self.bytes.get_mut();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: usize = 1 << 20;

    #[test]
    fn the_window_is_a_number_of_bytes() {
        for (block_bytes, blocks) in [(4096, 4096), (MB, 16), (7 * MB, 8), (16 * MB, 4), (200 * MB, 1)] {
            assert_eq!((Window::new(block_bytes).blocks(), Window::new(block_bytes).free_blocks()), (blocks, blocks));
        }
    }

    #[test]
    fn memory_is_reserved_before_a_fetch_and_corrected_after_it() {
        let window = Window::new(7 * MB);
        let (run, _tip) = (window.reserve(Lane::Backlog, 6), window.reserve(Lane::Ahead, 8));
        assert_eq!(window.free_blocks(), 2);
        run.settle(0).unwrap();
        assert_eq!(window.free_blocks(), 3);
        run.settle(28 * MB).unwrap();
        assert_eq!(window.free_blocks(), 0);
        drop(run);
        assert_eq!(window.free_blocks(), 8);
    }

    #[test]
    fn a_run_of_blocks_far_larger_than_expected_is_given_up() {
        let window = Window::new(4096);
        let (long, single) = (window.reserve(Lane::Backlog, 128), window.reserve(Lane::Backlog, 1));
        assert_eq!((0..128).position(|_| long.settle(7 * MB).is_err()), Some(OVERDRAWN_BYTES / (7 * MB)));
        assert_eq!(single.settle(300 * MB), Ok(()));
        assert_eq!(window.reserve(Lane::Ahead, 4).settle(7 * MB), Ok(()));
    }
}
