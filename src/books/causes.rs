//! The likely cause of a difference in the books, and its cure. It is pure.

use crate::chain::{Account, ChainParams};
use crate::mention::{Command, Setting};
use crate::model::{Height, Heights, NATIVE, Net, describe, overlap};

/// How a chain is scanned.
pub struct Circumstances<'a> {
    pub chain: &'a str,
    pub params: &'a ChainParams,
    pub skipped: &'a [Heights],
    /// `None` on a chain that has no traces.
    pub reads_traces: Option<bool>,
    pub has_holdings: bool,
}

/// A balance that is not what the books say.
pub struct Difference<'a> {
    pub account: &'a Account,
    /// What the chain has more.
    pub amount: Net,
    /// It has arisen in these blocks.
    pub heights: Heights,
    pub first: Option<Height>,
}

impl Circumstances<'_> {
    /// The cause, and what to do.
    pub fn diagnose(&self, Difference { account, amount, heights, first }: Difference) -> (String, String) {
        let chain = self.chain.to_owned();
        let rescan = |heights: Heights| Command::Rescan { chain: chain.clone(), heights };
        let accept = Command::Accept {
            chain: chain.clone(),
            address: account.address.text.clone(),
            asset: account.asset.clone(),
        };
        let suspect = first.unwrap_or(*heights.start())..=first.unwrap_or(*heights.end());
        let mut skipped = self.skipped.iter().filter(|skipped| !overlap(skipped, &suspect).is_empty());
        if let Some(skipped) = skipped.next() {
            let cause = format!("the scan has skipped {}", describe(skipped));
            return (cause, format!("run {} with a node that serves it", rescan(skipped.clone())));
        }

        let rescan = rescan(*suspect.start()..=*heights.end());
        let rewind = Command::Rewind { chain: chain.clone(), to: Some(suspect.start().saturating_sub(1)) };
        let is_coin = account.asset == NATIVE;
        let unseen = if is_coin { self.params.unseen.coin } else { self.params.unseen.token };
        let by_hand = format!("book it by hand, and run {accept}");
        // Where traces change a transfer's id, they show tokens too, and a store cannot take them up later.
        let is_bound = !self.params.id_scheme.is_empty();
        let contract = if amount.is_positive() { "a contract has paid it" } else { "a contract has paid out of it" };
        let (cause, advice) = match self.reads_traces {
            Some(false) if is_bound => {
                (format!("{contract}, which only a trace shows"), format!("{by_hand}; a new store can read traces"))
            }
            Some(false) if is_coin => (
                format!("{contract}, which only a trace shows"),
                format!("restart the scan with {}, then run {rescan}", Setting::Traces),
            ),
            Some(true) if is_coin => (
                format!("{contract} before the scan read traces, or {unseen}"),
                format!("run {rescan}; if the difference stays, {by_hand}"),
            ),
            _ if self.has_holdings => {
                (unseen.to_owned(), format!("{by_hand}; with {} such coins are known", Setting::SeedCoins))
            }
            // A rescan would mend the books and leave a false event standing.
            _ if amount.is_negative() => (
                unseen.to_owned(),
                format!(
                    "{by_hand}; but check its events with another node first: only {rewind} takes back a false one"
                ),
            ),
            _ => (unseen.to_owned(), format!("run {rescan} with another node; if the difference stays, {by_hand}")),
        };
        (format!("most likely {cause}"), advice)
    }
}
