//! Reads a whole block in one pass, and makes every check that needs no watch list.

use super::continuity::Continuity;
use super::execution::{Execution, unrecorded};
use super::header::{Header, HeaderFields};
use super::key::{Key, KnownKeys};
use super::network::Rules;
use super::rewards::{self, Reward};
use super::signed::Signed;
use super::transaction::Transaction;
use super::{changes, check, wire};
use crate::chain::Checks;
use crate::chain::json::Json;
use crate::model::Height;
use crate::pool::Fault;

pub struct Block {
    pub header: Header,
    pub transactions: Vec<Transaction>,
    pub rewards: Vec<Reward>,
    /// What accounts have lost outside its transactions.
    pub debits: Vec<(Key, u64)>,
    pub tally: Tally,
}

/// What a block's transactions show together.
#[derive(Default)]
pub struct Tally {
    /// The most that their fees can have given the leader.
    leaders_share: u128,
    /// The node does not record them.
    pub lacks_inner_instructions: bool,
    /// Some token balances do not say whose they are, and are left out.
    pub lacks_owners: bool,
}

/// Only one is ever in memory as the node gave it.
fn transactions(json: &mut Json, checks: &Checks) -> Result<(Vec<Transaction>, Tally), Fault> {
    let (mut transactions, mut tally, mut known_keys) = (Vec::new(), Tally::default(), KnownKeys::default());
    let mut continuity = checks.include(check::CONTINUITY).then(Continuity::default);
    json.array(|json| {
        let wire::Transaction { signed: bytes, meta } = wire::Transaction::read(json)?;
        let signed = Signed::read(&bytes)?;
        let meta = meta.ok_or_else(|| unrecorded(format_args!("transaction {} has no meta", signed.signature())))?;
        let execution = Execution::new(signed, &meta, &mut known_keys)?;
        let changes = changes::changes(&execution)?;
        if checks.include(check::BALANCES) {
            changes::check_sums(&execution, &changes)?;
        }
        if let Some(continuity) = &mut continuity {
            continuity.follow(&execution)?;
        }
        tally.leaders_share += u128::from(rewards::leaders_share(&execution));
        tally.lacks_inner_instructions |= execution.lacks_inner_instructions();
        tally.lacks_owners |= execution.lacks_owners;
        transactions.push(Transaction::new(&execution, changes, &bytes)?);
        Ok(())
    })?;
    transactions.shrink_to_fit();
    Ok((transactions, tally))
}

impl Block {
    /// From the result of `getBlock` for this slot.
    pub fn read(json: &mut Json, slot: Height, rules: &Rules) -> Result<Self, Fault> {
        let (mut header, mut listed, mut rewards) = (HeaderFields::default(), None, None);
        json.object(|json, name| {
            match name {
                b"transactions" => listed = json.nullable(|json| transactions(json, &rules.checks))?,
                b"rewards" => rewards = json.nullable(Json::parse::<Vec<wire::Reward>>)?,
                _ => header.read(json, name)?,
            }
            Ok(())
        })?;
        let header = header.of_slot(slot)?;
        let (Some((transactions, tally)), Some(rewards)) = (listed, rewards) else {
            return Err(unrecorded("the block has no list of transactions, or none of rewards"));
        };
        if tally.lacks_owners && slot >= rules.needs_owners_from {
            return Err(unrecorded("a token balance of the block names no owner"));
        }
        Ok(Self {
            header,
            transactions,
            rewards: rewards::rewards(&rewards)?,
            debits: rewards::debits(&rewards)?,
            tally,
        })
    }

    /// Whether its leader got more in fees than its transactions can have paid, as if some were left out.
    pub fn has_excess_fees(&self) -> bool {
        rewards::fee_rewards(&self.rewards) > self.tally.leaders_share
    }

    /// Who has paid how many lamports in fees and rent, which no change holds.
    pub fn charges(&self) -> impl Iterator<Item = (Key, u64)> {
        let of_transactions =
            self.transactions.iter().flat_map(|tx| tx.rents.iter().copied().chain([(tx.payer, tx.fee)]));
        of_transactions.chain(self.debits.iter().copied())
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let rewards = self.rewards.iter().map(|reward| size_of::<Reward>() + reward.r#type.len());
        self.transactions.iter().map(Transaction::bytes).chain(rewards).sum::<usize>() + size_of_val(&self.debits[..])
    }
}
