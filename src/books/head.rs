//! Balances at the head, from nodes that are otherwise asked about the checkpoint.

use async_trait::async_trait;

use crate::chain::{Account, Answers, Balance, DatedBalances, PresentBalance, PresentBalances};
use crate::scanner::Heads;

pub struct AtHead<'a> {
    pub node: &'a dyn DatedBalances,
    pub heads: &'a Heads,
}

#[async_trait]
impl PresentBalances for AtHead<'_> {
    async fn now(&self, accounts: Vec<Account>) -> Answers<PresentBalance> {
        let head = self.heads.quorum_head.get().unwrap_or_default().head;
        let at_head = |balance: Balance| {
            Ok(PresentBalance { amount: balance.existing()?.amount, heights: head..=head, hash: None })
        };
        self.node.at(head, None, accounts).await.into_iter().map(|balance| at_head(balance?)).collect()
    }
}
