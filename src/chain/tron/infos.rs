//! What came of a block's transactions. Infos name no block hash and are under no root, so they are only held against it.

use super::block::{Block, within};
use super::contract::amount;
use super::internal::{self, Payment};
use super::log::Log;
use super::network::Rules;
use super::transaction::Transaction;
use super::{check, wire};
use crate::pool::{Fault, FaultKind};

/// The node's word on one transaction. One that has failed has no logs and no payments, whatever the node lists.
#[derive(Default)]
pub struct Info {
    /// In sun. `None` only where there is no info.
    pub fee: Option<u64>,
    pub energy_used: u64,
    /// The sun that its owner gets of rewards and of stake.
    pub paid_back: u64,
    pub logs: Vec<Log>,
    /// Empty unless they are read.
    pub payments: Vec<Payment>,
    /// The node lists an internal transaction of any kind, and so keeps them.
    pub lists_internal: bool,
}

impl Info {
    /// What it says of this transaction, which is not checked here to be the one that it names.
    pub fn decode(info: &wire::Info, has_succeeded: bool, has_token_ids: bool, rules: &Rules) -> Result<Self, Fault> {
        let paid_back = [info.withdraw_amount, info.unfreeze_amount, info.withdraw_expire_amount].map(amount);
        let mut decoded = Self {
            fee: Some(info.fee),
            paid_back: paid_back.into_iter().fold(0, u64::saturating_add),
            energy_used: info.receipt.energy_usage_total,
            lists_internal: !info.internal_transactions.is_empty(),
            ..Self::default()
        };
        // A call that runs out of time or stack keeps its logs.
        if has_succeeded {
            decoded.logs = info.log.iter().map(Log::decode).collect::<Result<_, _>>()?;
        }
        if has_succeeded && rules.reads_internal {
            decoded.payments = internal::payments(&info.internal_transactions, has_token_ids)?;
        }
        Ok(decoded)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.logs.iter().map(Log::bytes).sum::<usize>() + size_of_val(&self.payments[..])
    }
}

/// One for each of the block's transactions.
///
/// Without the check, one that runs no code may lack its info, as some early ones do. A call never may, since its
/// tokens would be lost without a sign.
pub fn verified(infos: &[wire::Info], block: &Block, rules: &Rules) -> Result<Vec<Info>, Fault> {
    let (header, is_checked) = (&block.header, rules.checks.include(check::RECEIPTS));
    // At the tip, an honest node may have gone over to another block since.
    if is_checked && infos.first().is_some_and(|info| info.height == header.height && info.timestamp != header.millis) {
        return Err(FaultKind::Unknown.because(format_args!("its infos are of another block {}", header.height)));
    }
    let mut unmatched = infos.iter().peekable();
    let mut decoded = Vec::with_capacity(block.transactions.len());
    for (index, tx) in block.transactions.iter().enumerate() {
        let info = match unmatched.next_if(|info| info.id.hash().is_ok_and(|id| id == tx.id)) {
            Some(info) if is_checked => check_one(info, tx, block).and_then(|()| decode(info, tx, block, rules)),
            Some(info) => decode(info, tx, block, rules),
            None if !is_checked && !tx.contract.r#type.runs_code() => Ok(Info::default()),
            None if infos.is_empty() => return Err(none_for(block)),
            None => Err(check::RECEIPTS.failed("its info is missing")),
        };
        decoded.push(info.map_err(|fault| within(header, index, fault))?);
    }
    if is_checked && unmatched.next().is_some() {
        return Err(check::RECEIPTS.failed(format_args!("block {} has more infos than transactions", header.height)));
    }
    Ok(decoded)
}

fn decode(info: &wire::Info, tx: &Transaction, block: &Block, rules: &Rules) -> Result<Info, Fault> {
    let has_run_code = tx.contract.r#type.runs_code() && tx.has_succeeded();
    Info::decode(info, has_run_code, block.header.height >= rules.token_ids_from, rules)
}

fn check_one(info: &wire::Info, tx: &Transaction, block: &Block) -> Result<(), Fault> {
    if (info.height, info.timestamp) != (block.header.height, block.header.millis) {
        return Err(check::RECEIPTS.failed("its info names another block"));
    }
    if tx.contract.r#type.runs_code() && info.receipt.result != tx.outcome {
        return Err(check::RECEIPTS.failed("its info has another result"));
    }
    Ok(())
}

fn none_for(block: &Block) -> Fault {
    FaultKind::Absent.because(format_args!(
        "it has no infos for block {}: it may lag, or have storage.transHistory.switch off",
        block.header.height
    ))
}
