//! How far a branch of a wallet is watched on one chain. It is pure, and every figure is a count of addresses from 0.
//!
//! An address that enters the window may have been paid in any block that is held, and to read those again is dear. So
//! some addresses beyond the window are derived too. They make no event, but the first block that pays one is noted,
//! and only when they run out is all of the past read again.

use std::ops::Range;

const LEAST_AHEAD: u64 = 100;
const MOST_AHEAD: u64 = 20_000;
/// The addresses ahead grow by this with the wallet, so that the past is read again ever more seldom.
const AHEAD_FOR_EACH: u64 = 3;

/// How far a branch has been used, on any chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Up to the last that was paid or handed out.
    pub used: u64,
    /// Up to the last that was paid without having been handed out. Someone else gives out addresses that far.
    pub paid: u64,
}

impl Usage {
    /// The further of two.
    pub fn max(self, other: Self) -> Self {
        Self { used: self.used.max(other.used), paid: self.paid.max(other.paid) }
    }

    /// Takes in a payment to an address, if that lies within the gap. Payments must come lowest first.
    pub fn see(&mut self, position: u64, window: &Window) {
        if position < window.end(*self) {
            *self = self.max(Self { used: position + 1, paid: position + 1 });
        }
    }
}

/// By default nothing has been derived yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub gap: u64,
    /// Those that make events.
    pub watched: u64,
    pub derived: u64,
    /// Those that have been looked for in every block since the wallet was added.
    pub checked: u64,
}

/// What it takes to move a window.
#[derive(Debug, PartialEq, Eq)]
pub struct Move {
    /// They were derived before, and are watched from now on.
    pub entering: Range<u64>,
    pub new: Range<u64>,
    /// The blocks that are held have not been matched for the new ones, and must be.
    pub looks_back: bool,
}

impl Window {
    fn end(&self, usage: Usage) -> u64 {
        self.watched.max(usage.used + self.gap)
    }

    /// Moves it `gap` ahead of what is used. It never shrinks. `starts_ahead` is for a window that is new.
    pub fn advance(&mut self, usage: Usage, starts_ahead: bool) -> Move {
        let (before, end) = (*self, self.end(usage));
        let is_new = before.derived == 0;
        let looks_back = !is_new && usage.paid + self.gap > before.checked;
        self.watched = end;
        if is_new && !starts_ahead {
            self.derived = end;
        } else if looks_back || end > before.derived {
            self.derived = before.derived.max(end + (end * AHEAD_FOR_EACH).clamp(LEAST_AHEAD, MOST_AHEAD));
        }
        if is_new || looks_back {
            self.checked = self.derived;
        }
        Move { entering: before.watched..end.min(before.derived), new: before.derived..self.derived, looks_back }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(watched: u64, derived: u64, checked: u64) -> Window {
        Window { gap: 10, watched, derived, checked }
    }

    #[test]
    fn the_past_is_read_again_only_when_payments_outrun_what_was_looked_for() {
        for (case, mut before, (used, paid), after, looks_back) in [
            ("a new one", window(0, 0, 0), (0, 0), window(10, 10, 10), false),
            ("a new one of a wallet in use", window(0, 0, 0), (7, 7), window(17, 17, 17), false),
            ("its first payment", window(10, 10, 10), (1, 1), window(11, 111, 111), true),
            ("a later one", window(11, 111, 111), (101, 101), window(111, 111, 111), false),
            ("one too many", window(111, 111, 111), (102, 102), window(112, 448, 448), true),
            ("an address handed out", window(10, 10, 10), (1, 0), window(11, 111, 10), false),
            ("an old payment to that", window(11, 111, 10), (1, 1), window(11, 111, 111), true),
            (
                "a wider gap",
                Window { gap: 30, ..window(10, 10, 10) },
                (0, 0),
                Window { gap: 30, ..window(30, 130, 130) },
                true,
            ),
            ("a narrower one", window(30, 130, 130), (0, 0), window(30, 130, 130), false),
        ] {
            let (entering, new) = (before.watched..after.watched.min(before.derived), before.derived..after.derived);
            assert_eq!(before.advance(Usage { used, paid }, false), Move { entering, new, looks_back }, "{case}");
            assert_eq!(before, after, "{case}");
        }
    }

    #[test]
    fn payments_count_as_long_as_each_lies_within_the_gap_of_the_last() {
        let mut usage = Usage::default();
        [0, 10, 20, 31].into_iter().for_each(|position| usage.see(position, &window(10, 110, 110)));
        assert_eq!(usage, Usage { used: 21, paid: 21 });
    }
}
