//! A whole block that has passed every check which needs no watch list.

use super::execution::unrecorded;
use super::header::{Header, HeaderFields};
use super::json::Json;
use super::network::Rules;
use super::rewards::{self, Reward};
use super::transaction::Transaction;
use super::transactions::Transactions;
use super::wire;
use crate::model::Height;
use crate::pool::Fault;

pub struct Block {
    pub header: Header,
    pub transactions: Vec<Transaction>,
    pub rewards: Vec<Reward>,
    /// Its leader got more in fees than its transactions can have paid, as if some were left out.
    pub has_excess_fees: bool,
    /// The node does not record inner instructions, so a memo may not show.
    pub lacks_inner_instructions: bool,
    /// It is so old that its token balances name no owner, and are left out.
    pub lacks_owners: bool,
}

impl Block {
    /// From the result of `getBlock` for this slot, in one pass.
    pub fn read(json: &mut Json, slot: Height, rules: &Rules) -> Result<Self, Fault> {
        let (mut header, mut transactions, mut rewards) = (HeaderFields::default(), None, None);
        json.object(|json, name| {
            match name {
                b"transactions" => transactions = json.nullable(|json| Transactions::read(json, &rules.checks))?,
                b"rewards" => rewards = json.nullable(Json::parse::<Vec<wire::Reward>>)?,
                _ => header.read(json, name)?,
            }
            Ok(())
        })?;
        let header = header.of_slot(slot)?;
        let (Some(transactions), Some(rewards)) = (transactions, rewards) else {
            return Err(unrecorded("the block has no list of transactions, or none of rewards"));
        };
        let Transactions { list: transactions, leaders_share, lacks_inner_instructions, lacks_owners } = transactions;
        if lacks_owners && slot >= rules.needs_owners_from {
            return Err(unrecorded("a token balance of the block names no owner"));
        }
        let rewards = rewards::rewards(&rewards)?;
        let has_excess_fees = rewards::fee_rewards(&rewards) > leaders_share;
        Ok(Self { header, transactions, rewards, has_excess_fees, lacks_inner_instructions, lacks_owners })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let rewards = self.rewards.iter().map(|reward| size_of::<Reward>() + reward.r#type.len());
        self.transactions.iter().map(Transaction::bytes).chain(rewards).sum()
    }
}
