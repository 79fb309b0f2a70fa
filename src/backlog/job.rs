//! A job as the store records it.

use std::time::Duration;

use anyhow::Result;

use crate::error::BadInput;
use crate::mention::Command;
use crate::model::{Height, Heights, Identity, JobId, StoredChain};

/// What a job is opened with.
#[derive(Clone)]
pub struct JobSpec {
    pub id: JobId,
    /// The user chose the name, and so means the store to hold several chains.
    pub is_named: bool,
    pub identity: Identity,
    pub id_scheme: &'static str,
    pub confirms_in_order: bool,
    pub block_time: Duration,
    pub stall_after: Duration,
    /// The first block, if the job is new.
    pub first: Height,
}

/// Every height from `first_block` to the one before `next_block` is held, skipped or in the backlog.
pub struct JobState {
    pub id: JobId,
    /// No block is confirmed above a gap.
    pub in_order: bool,
    pub first_block: Height,
    pub next_block: Height,
    pub head: RecordedHead,
    /// When final blocks were last committed, or the backlog was last empty.
    pub progressed_at: Option<i64>,
    pub block_millis: u64,
    pub stall_millis: u64,
    pub dialect: Option<String>,
    /// Blocks up to this one may refer to holdings that seeding could not find.
    pub blind_through: Option<Height>,
    pub is_retired: bool,
    /// The summary of the list of assets that its workers must go by. `None` until a scan has recorded one.
    pub assets: Option<String>,
    pub halted: Option<Halt>,
}

/// Why nothing commits until an operator rewinds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halt {
    pub cause: String,
    /// `None` if it was not found.
    pub last_common_block: Option<Height>,
}

impl Halt {
    /// What an operator is to do.
    pub fn way_out(&self, chain: &str) -> String {
        let rewind = Command::Rewind { chain: chain.to_owned(), to: self.last_common_block };
        match self.last_common_block {
            Some(_) => format!("check the nodes, and if they are right run {rewind}"),
            None => format!("check the nodes, and if they are right find the last common block N and run {rewind}"),
        }
    }

    /// Its cause and the way out, in one line.
    pub fn reason(&self, chain: &str) -> String {
        format!("{}; {}", self.cause, self.way_out(chain))
    }
}

/// The chain's head as all workers together have reported it. By default none has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecordedHead {
    pub latest: Option<Height>,
    pub finalized: Option<Height>,
    pub moved_at: Option<i64>,
    /// When the head first moved after the final height last did.
    pub unfinalized_since: Option<i64>,
}

impl JobState {
    /// The height after the head, as far as that is known.
    pub fn first_unmined(&self) -> Height {
        self.head.latest.map_or(self.next_block, |head| head + 1)
    }

    /// Those of these heights that the plan has passed, and that nothing reads unless it is asked to.
    pub fn planned(&self, heights: &Heights) -> Option<Heights> {
        let last = self.next_block.checked_sub(1)?.min(*heights.end());
        Some(*heights.start()..=last).filter(|planned| !planned.is_empty())
    }
}

/// Refuses a node of another chain than the store has under this name, and a second name for one chain.
pub fn check_identity(chains: &[StoredChain], name: &str, is_named: bool, served: &Identity) -> Result<()> {
    let same_name = chains.iter().find(|stored| stored.name == name);
    let same_chain = chains.iter().find(|stored| stored.identity.may_be(served));
    let (name, served) = (name.to_owned(), served.clone());
    let refusal = match (same_name, same_chain, chains.first()) {
        (Some(stored), ..) if !stored.identity.may_be(&served) => {
            BadInput::WrongChain { name, stored: stored.identity.clone(), served }
        }
        (None, Some(stored), _) => BadInput::SecondName { stored_name: stored.name.clone() },
        (None, None, Some(other)) if !is_named => BadInput::UnnamedSecondChain {
            stored_name: other.name.clone(),
            stored: other.identity.clone(),
            name,
            served,
        },
        _ => return Ok(()),
    };
    Err(refusal.into())
}
