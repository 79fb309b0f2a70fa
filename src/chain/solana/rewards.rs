//! What the protocol pays out with a block, outside its transactions.

use std::collections::BTreeMap;

use super::execution::Execution;
use super::key::Key;
use super::programs::PRECOMPILES;
use super::wire;
use crate::chain::malformed;
use crate::pool::Fault;

/// The type of the leader's share of the block's fees.
const FEE: &str = "fee";
const LONGEST_TYPE: usize = 64;
/// The leader never gets this much of what each signature costs.
const BURNT_PER_SIGNATURE: u64 = 2500;

/// All that one address gets under one type.
#[derive(Debug, PartialEq, Eq)]
pub struct Reward {
    pub address: Key,
    /// In lower case. Types are added over time.
    pub r#type: String,
    pub lamports: u128,
}

/// It goes into a transfer's id.
fn type_of(reward: &wire::Reward) -> Result<String, Fault> {
    let name = reward.reward_type.unwrap_or("unknown");
    match name.len() <= LONGEST_TYPE && name.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        true => Ok(name.to_ascii_lowercase()),
        false => Err(malformed("a reward's type is no short name")),
    }
}

/// The positive ones, in an order that does not depend on the node's.
pub fn rewards(listed: &[wire::Reward]) -> Result<Vec<Reward>, Fault> {
    let mut sums = BTreeMap::new();
    for reward in listed.iter().filter(|reward| reward.lamports > 0) {
        let whose = (Key::from_reply(reward.pubkey.as_bytes())?, type_of(reward)?);
        *sums.entry(whose).or_insert(0) += u128::from(reward.lamports.unsigned_abs());
    }
    Ok(sums.into_iter().map(|((address, r#type), lamports)| Reward { address, r#type, lamports }).collect())
}

/// The negative ones, such as the rent of old: who has lost how many lamports.
pub fn debits(listed: &[wire::Reward]) -> Result<Vec<(Key, u64)>, Fault> {
    let negative = listed.iter().filter(|reward| reward.lamports < 0);
    negative.map(|debit| Ok((Key::from_reply(debit.pubkey.as_bytes())?, debit.lamports.unsigned_abs()))).collect()
}

/// What the block's leader has got of its fees.
pub fn fee_rewards(rewards: &[Reward]) -> u128 {
    rewards.iter().filter(|reward| reward.r#type == FEE).map(|reward| reward.lamports).sum()
}

/// The most that a transaction can have added to that. Older rules gave the leader less.
pub fn leaders_share(execution: &Execution) -> u64 {
    let precompiles = execution.signed.instructions().filter(|(program, _)| PRECOMPILES.contains(program));
    let checked_by_them: u64 = precompiles.filter_map(|(_, call)| call.data.first().copied().map(u64::from)).sum();
    let signatures = execution.signed.signers().count() as u64 + checked_by_them;
    // A cluster of one's own may charge less for a signature, and burns half of that.
    execution.fee - (signatures * BURNT_PER_SIGNATURE).min(execution.fee / 2)
}
