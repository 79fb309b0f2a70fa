//! The rules of the backlog: what is planned, who gets a lease, and what a commit does with a span.
//!
//! It is pure. The store loads the state in a transaction, asks here, and saves the answer. Times are Unix milliseconds
//! by the store's clock.

pub mod claim;
pub mod commit;
mod coverage;
mod job;
mod lease;
pub mod member;
pub mod operator;
pub mod plan;
pub mod stale;

pub use self::claim::{Capacity, Cut, SpanCapacity};
pub use self::coverage::{Edge, HeldRange};
pub use self::job::{Halt, JobSpec, JobState, RecordedHead, check_identity};
pub use self::lease::{Fence, FencingToken, Lease, LeaseId, Purpose, Span};
pub use self::member::{Member, WorkerId};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Heights, JobId};

    pub fn span(purpose: Purpose, heights: Heights, attempts: u64) -> Span {
        Span { fence: Fence { id: LeaseId(1), token: FencingToken(1) }, purpose, heights, attempts }
    }

    /// A scan that has planned these heights.
    pub fn job(planned: Heights, in_order: bool) -> JobState {
        JobState {
            id: JobId::scan("c"),
            in_order,
            first_block: *planned.start(),
            next_block: planned.end() + 1,
            head: RecordedHead::default(),
            progressed_at: None,
            block_millis: 0,
            stall_millis: 0,
            is_retired: false,
            assets: None,
            halted: None,
            dialect: None,
            blind_through: None,
        }
    }
}
