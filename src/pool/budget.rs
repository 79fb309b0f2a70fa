//! Bounds the memory that one endpoint's replies take between their first byte and the end of their check.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BUDGET_BYTES: usize = 48 << 20;
/// No more of an error is read. A reply up to this size never waits, so probes pass whatever else is in flight.
pub const SMALL_REPLY_BYTES: usize = 64 << 10;

/// The bytes that one endpoint's large replies may hold together. Clones share them.
#[derive(Clone)]
pub struct Budget {
    bytes: Arc<Semaphore>,
    /// One reply may pass the budget. Otherwise replies of unknown length could each wait for the others' shares.
    overdraft: Arc<Semaphore>,
}

/// One reply's part of a [`Budget`], which is given back when it is dropped.
#[derive(Default)]
pub struct Share {
    bytes: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: Arc::new(Semaphore::new(BUDGET_BYTES)), overdraft: Arc::new(Semaphore::new(1)) }
    }
}

impl Budget {
    /// Waits until a share covers a reply of this size.
    pub async fn grow(&self, share: &mut Share, size: usize) {
        let held = share.bytes.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if size <= held.max(SMALL_REPLY_BYTES) || share.overdraft.is_some() {
            return;
        }
        let lacking = (size - held).min(BUDGET_BYTES) as u32;
        tokio::select! {
            biased;
            Ok(more) = self.bytes.clone().acquire_many_owned(lacking), if size <= BUDGET_BYTES => match &mut share.bytes {
                Some(held) => held.merge(more),
                none => *none = Some(more),
            },
            overdraft = self.overdraft.clone().acquire_owned() => share.overdraft = overdraft.ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn large_replies_wait_once_the_budget_and_its_overdraft_are_spent() {
        let budget = Budget::default();
        let share = |size| {
            let mut share = Share::default();
            budget.grow(&mut share, size).now_or_never().map(|()| share)
        };
        let mut shares: Vec<_> = std::iter::from_fn(|| share(BUDGET_BYTES / 3)).take(9).collect();
        assert_eq!(shares.len(), 4);
        assert!(share(SMALL_REPLY_BYTES).is_some());
        assert!(budget.grow(&mut shares[3], usize::MAX).now_or_never().is_some());
        shares.remove(0);
        assert!(share(BUDGET_BYTES / 3).is_some() && share(BUDGET_BYTES + 1).is_none());
    }
}
