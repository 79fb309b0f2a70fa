//! Reads and checks a block's transactions in turn, so that only one is ever in memory as the node gave it.

use super::continuity::Continuity;
use super::execution::{Execution, unrecorded};
use super::json::Json;
use super::key::KnownKeys;
use super::signed::Signed;
use super::transaction::Transaction;
use super::{changes, check, rewards, wire};
use crate::chain::Checks;
use crate::pool::Fault;

/// Those of one block, with what they show together.
#[derive(Default)]
pub struct Transactions {
    pub list: Vec<Transaction>,
    /// The most that their fees can have given the block's leader.
    pub leaders_share: u128,
    pub lacks_inner_instructions: bool,
    pub lacks_owners: bool,
}

impl Transactions {
    pub fn read(json: &mut Json, checks: &Checks) -> Result<Self, Fault> {
        let (mut all, mut known_keys) = (Self::default(), KnownKeys::default());
        let mut continuity = checks.include(check::CONTINUITY).then(Continuity::default);
        json.array(|json| {
            let wire::Transaction { signed: bytes, meta } = wire::Transaction::read(json)?;
            let signed = Signed::read(&bytes)?;
            let meta =
                meta.ok_or_else(|| unrecorded(format_args!("transaction {} has no meta", signed.signature())))?;
            let execution = Execution::new(signed, &meta, &mut known_keys)?;
            let changes = changes::changes(&execution)?;
            if checks.include(check::BALANCES) {
                changes::check_sums(&execution, &changes)?;
            }
            if let Some(continuity) = &mut continuity {
                continuity.follow(&execution)?;
            }
            all.leaders_share += u128::from(rewards::leaders_share(&execution));
            all.lacks_inner_instructions |= !execution.has_failed() && meta.inner_instructions.is_none();
            all.lacks_owners |= execution.lacks_owners;
            all.list.push(Transaction::new(&execution, changes, &bytes)?);
            Ok(())
        })?;
        all.list.shrink_to_fit();
        Ok(all)
    }
}
