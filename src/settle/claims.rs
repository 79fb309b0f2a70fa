//! Turns a block's transfers into the deposits and withdrawals of watched addresses.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;

use crate::model::{Address, Coin, CoinId, Direction, Event, EventType, Header, Movements, Stage, Transfer};
use crate::watch::Assets;

/// What the watch list says of one address.
#[derive(Clone, Debug, Default)]
pub struct Watcher {
    pub label: Option<String>,
    /// It was watched once.
    pub removed: bool,
    /// `Some` if its customers are told apart by memo. Only the memos that the block uses need be there.
    pub memos: Option<BTreeMap<Vec<u8>, Option<String>>>,
}

/// By the address's key.
pub type Watchers = BTreeMap<Vec<u8>, Watcher>;

/// A block's word that a deposit or a withdrawal happened.
#[derive(Clone, Debug)]
pub struct Claim {
    pub event: Event,
    pub failed: bool,
    /// The address is no longer watched, so this only settles what was seen.
    pub lapsed: bool,
    pub matures_at: Option<u64>,
}

fn is_watched(watchers: &Watchers, address: Option<&Address>) -> bool {
    address.and_then(|address| watchers.get(&address.key)).is_some_and(|watcher| !watcher.removed)
}

/// One transfer for each known coin that the block spends. A transaction has no one recipient, so `to` is empty.
pub fn spends(movements: &Movements, coins: &BTreeMap<CoinId, Coin>) -> Vec<Transfer> {
    let mut found = Vec::new();
    for spender in &movements.spenders {
        for (index, coin) in spender.inputs.iter().enumerate().filter_map(|(index, id)| Some((index, coins.get(id)?))) {
            let transfer =
                Transfer::native(Some(spender.tx_hash.clone()), format!("in:{index}"), U256::from(coin.amount));
            found.push(Transfer { from: Some(coin.owner.clone()), verified: spender.verified, ..transfer });
        }
    }
    found
}

pub fn claims(
    chain: &str,
    header: &Header,
    (movements, spends): (&Movements, &[Transfer]),
    watchers: &Watchers,
    assets: &Assets,
) -> Vec<Claim> {
    let spending: BTreeSet<_> =
        spends.iter().filter(|spend| is_watched(watchers, spend.from.as_ref())).map(|spend| &spend.tx_hash).collect();
    let pays_only_us = |tx_hash: &Option<String>| {
        let is_ours = |paid: &&Transfer| {
            paid.tx_hash == *tx_hash && !paid.amount.is_zero() && is_watched(watchers, paid.to.as_ref())
        };
        let spender = movements.spenders.iter().find(|spender| Some(&spender.tx_hash) == tx_hash.as_ref());
        let ours = || movements.transfers.iter().filter(is_ours).count();
        spender.is_some_and(|spender| spender.payees > 0 && spender.payees == ours())
    };
    let mut claims = Vec::new();
    for transfer in spends.iter().chain(&movements.transfers) {
        if !transfer.failed && (transfer.amount.is_zero() || !assets.admits(transfer)) {
            continue;
        }
        let (from, to) = (transfer.from.as_ref(), transfer.to.as_ref());
        let ends = [(Direction::Withdrawal, from), (Direction::Deposit, to.filter(|_| !transfer.failed))];
        for (direction, address) in ends {
            let Some((address, watcher)) = address.and_then(|at| Some((at, watchers.get(&at.key)?))) else { continue };
            let own_funds = match direction {
                _ if transfer.is_conversion => true,
                Direction::Deposit => is_watched(watchers, from) || spending.contains(&transfer.tx_hash),
                Direction::Withdrawal => is_watched(watchers, to) || (to.is_none() && pays_only_us(&transfer.tx_hash)),
            };
            let label = match (&watcher.memos, &transfer.memo, direction) {
                (Some(labels), Some(memo), Direction::Deposit) => labels.get(memo).cloned().flatten(),
                _ => watcher.label.clone(),
            };
            let event = Event {
                seq: 0,
                id: String::new(),
                r#type: EventType { direction, stage: Stage::Seen },
                transfer_id: transfer.id(chain),
                chain: chain.to_owned(),
                block_number: header.height,
                block_hash: header.hash.clone(),
                timestamp: header.timestamp,
                tx_hash: transfer.tx_hash.clone(),
                kind: transfer.kind.name().to_owned(),
                asset: transfer.asset.clone(),
                from: from.map(|from| from.text.clone()),
                to: to.map(|to| to.text.clone()),
                amount: transfer.amount.to_string(),
                token_id: transfer.token_id.map(|id| id.to_string()),
                address: address.text.clone(),
                label,
                memo: transfer.memo_text(),
                own_funds,
                verified: transfer.verified,
            };
            claims.push(Claim {
                event,
                failed: transfer.failed,
                lapsed: watcher.removed,
                matures_at: transfer.matures_at,
            });
        }
    }
    claims
}
