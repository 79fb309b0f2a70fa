//! A transaction's memo, which is that of all its transfers.

use super::execution::Execution;
use super::programs::MEMOS;
use super::wire::InnerInstructions;
use crate::chain::malformed;
use crate::model::Memo;
use crate::pool::Fault;

/// More than a watch file can hold. Each transfer of a transaction gets a copy.
const MOST_BYTES: usize = 1200;
/// Enough for that. The time to decode Base58 grows with the square of its length.
const MOST_DIGITS: usize = 1700;

/// What a transaction has given to a memo program, not yet decoded or compared.
#[derive(Default)]
pub struct Memos {
    own: Vec<Vec<u8>>,
    /// In Base58, from the programs that it has called.
    inner: Vec<String>,
    /// Those programs may have written one, and the node does not record what they do.
    pub may_be_incomplete: bool,
}

impl Memos {
    /// An empty one counts for nothing.
    pub fn of(execution: &Execution) -> Result<Self, Fault> {
        let mut memos = Self::default();
        if !execution.accounts.iter().any(|account| MEMOS.contains(&account.key)) {
            return Ok(memos);
        }
        for (program, instruction) in execution.signed.instructions() {
            if MEMOS.contains(&program) && !instruction.data.is_empty() {
                memos.own.push(instruction.data.to_vec());
            }
        }
        let inner: Vec<InnerInstructions> =
            serde_json::from_slice(execution.meta.inner_instructions.unwrap_or(b"[]")).map_err(malformed)?;
        for instruction in inner.iter().flat_map(|inner| inner.instructions.iter()) {
            let program = execution.key(instruction.program_id_index);
            if program.is_some_and(|program| MEMOS.contains(&program)) && !instruction.data.is_empty() {
                memos.inner.push(instruction.data.to_owned());
            }
        }
        memos.may_be_incomplete = execution.lacks_inner_instructions();
        memos.own.dedup();
        memos.inner.dedup();
        Ok(memos)
    }

    /// Memos that differ are left out, since nothing says which of them a payment goes with. So is a long one.
    pub fn only_one(&self) -> Result<Memo, Fault> {
        let inner = match &self.inner[..] {
            [] => None,
            [only] if only.len() <= MOST_DIGITS => Some(bitcoin::base58::decode(only).map_err(malformed)?),
            _ => return Ok(Memo::LeftOut),
        };
        let only = match (&self.own[..], &inner) {
            ([own], None) => Some(own),
            (own, Some(inner)) if own.iter().all(|own| own == inner) => Some(inner),
            _ => None,
        };
        Ok(only.filter(|memo| memo.len() <= MOST_BYTES).cloned().map_or(Memo::LeftOut, Memo::Given))
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.own.iter().map(Vec::len).chain(self.inner.iter().map(String::len)).sum()
    }
}
