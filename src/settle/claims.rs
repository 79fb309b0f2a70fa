//! Turns a block's transfers into the deposits and withdrawals of watched addresses.

use std::collections::BTreeMap;

use alloy_primitives::U256;

use crate::model::{
    Address, Coin, CoinId, Direction, Event, EventType, Header, Height, Movements, Role, Stage, Transfer,
};
use crate::watch::{Assets, Listing};

/// What the watch list says of one address.
#[derive(Clone, Debug, Default)]
pub struct Watcher {
    pub label: Option<String>,
    pub role: Role,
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
    /// The watched address's key.
    pub key: Vec<u8>,
    pub failed: bool,
    /// The address is no longer watched, so this only settles what was seen.
    pub lapsed: bool,
    /// Its transaction spends coins of watched addresses, which cannot be known above a gap.
    pub spends_our_coins: bool,
    pub matures_at: Option<u64>,
}

/// One transfer for each known coin that the block spends. A transaction has no one recipient, so `to` is empty.
pub fn spends(movements: &Movements, coins: &BTreeMap<CoinId, Coin>) -> Vec<Transfer> {
    let mut found = Vec::new();
    for spender in &movements.spenders {
        for (index, coin) in spender.inputs.iter().enumerate().filter_map(|(index, id)| Some((index, coins.get(id)?))) {
            let transfer =
                Transfer::native(Some(spender.tx_hash.clone()), format!("in:{index}"), U256::from(coin.amount));
            let verified = spender.verified && coin.verified;
            found.push(Transfer { from: Some(coin.owner.clone()), verified, ..transfer });
        }
    }
    found
}

/// Up to the block `blind_through`, coins of ours may have been spent that are not known.
pub fn claims(
    (chain, blind_through): (&str, Option<Height>),
    header: &Header,
    (movements, spends): (&Movements, &[Transfer]),
    watchers: &Watchers,
    assets: &Assets,
) -> Vec<Claim> {
    let mut block = Claimant { chain, header, movements, watchers, input_roles: BTreeMap::new() };
    for spend in spends {
        let role = spend.from.as_ref().and_then(|owner| block.role(owner));
        block.input_roles.entry(spend.tx_hash.as_deref().unwrap_or_default()).or_default().extend(role);
    }
    for spender in movements.spenders.iter().filter(|spender| spender.hides_an_owner || !spender.signers.is_empty()) {
        let shown: Vec<_> = spender.signers.iter().filter_map(|signer| block.role(signer)).collect();
        let roles = block.input_roles.entry(&spender.tx_hash).or_default();
        roles.extend(shown);
        // It may be our own change, so it counts as the treasury's: own funds, and nothing to credit.
        if roles.is_empty() && spender.hides_an_owner && Some(header.height) <= blind_through {
            roles.push(Role::Treasury);
        }
    }
    let mut claims = Vec::new();
    for transfer in spends.iter().chain(&movements.transfers) {
        let listing = assets.listing(transfer);
        let has_moved = !transfer.failed && !transfer.amount.is_zero() && listing != Listing::Excluded;
        if has_moved || transfer.failed {
            claims.extend(block.claim(transfer, Direction::Withdrawal, listing));
        }
        if has_moved && listing != Listing::BelowMinimum {
            claims.extend(block.claim(transfer, Direction::Deposit, listing));
        }
    }
    claims
}

/// One block as the watch list sees it.
struct Claimant<'a> {
    chain: &'a str,
    header: &'a Header,
    movements: &'a Movements,
    watchers: &'a Watchers,
    /// By transaction, the roles of the watched addresses whose coins it spends.
    input_roles: BTreeMap<&'a str, Vec<Role>>,
}

impl Claimant<'_> {
    /// `None` unless the address is watched now.
    fn role(&self, address: &Address) -> Option<Role> {
        self.watchers.get(&address.key).filter(|watcher| !watcher.removed).map(|watcher| watcher.role)
    }

    fn is_watched(&self, address: &Option<Address>) -> bool {
        address.as_ref().is_some_and(|address| self.role(address).is_some())
    }

    fn input_roles(&self, transfer: &Transfer) -> &[Role] {
        transfer.tx_hash.as_deref().and_then(|hash| self.input_roles.get(hash)).map_or(&[], Vec::as_slice)
    }

    /// Whether we sent it or signed for it, other than to pay a customer out.
    fn is_own_money(&self, transfer: &Transfer) -> bool {
        let named = transfer.from.iter().chain(&transfer.signers).filter_map(|address| self.role(address));
        let mut roles = named.chain(self.input_roles(transfer).iter().copied());
        transfer.is_conversion || roles.any(|role| role != Role::Payout)
    }

    fn pays_only_us(&self, tx_hash: &Option<String>) -> bool {
        let is_ours =
            |paid: &&Transfer| paid.tx_hash == *tx_hash && !paid.amount.is_zero() && self.is_watched(&paid.to);
        let spender = self.movements.spenders.iter().find(|spender| Some(&spender.tx_hash) == tx_hash.as_ref());
        let ours = || self.movements.transfers.iter().filter(is_ours).count();
        spender.is_some_and(|spender| spender.payees > 0 && spender.payees == ours())
    }

    fn own_funds(&self, transfer: &Transfer, direction: Direction) -> bool {
        match (direction, &transfer.to) {
            _ if transfer.is_conversion => true,
            (Direction::Deposit, to) => {
                let has_signed = to.as_ref().is_some_and(|to| transfer.signers.contains(to));
                has_signed || self.is_watched(&transfer.from) || !self.input_roles(transfer).is_empty()
            }
            (Direction::Withdrawal, None) => self.pays_only_us(&transfer.tx_hash),
            (Direction::Withdrawal, to) => self.is_watched(to),
        }
    }

    /// `None` if that end of the transfer was never watched.
    fn claim(&self, transfer: &Transfer, direction: Direction, listing: Listing) -> Option<Claim> {
        let is_deposit = direction == Direction::Deposit;
        let address = if is_deposit { transfer.to.as_ref()? } else { transfer.from.as_ref()? };
        let watcher = self.watchers.get(&address.key)?;
        let label = match (&watcher.memos, &transfer.memo) {
            (Some(labels), Some(memo)) if is_deposit => labels.get(memo).cloned().flatten(),
            _ => watcher.label.clone(),
        };
        let is_for_a_customer = is_deposit && watcher.role == Role::Deposit && listing == Listing::Accepted;
        let event = Event {
            seq: 0,
            id: String::new(),
            r#type: EventType { direction, stage: Stage::Seen },
            transfer_id: transfer.id(self.chain),
            chain: self.chain.to_owned(),
            block_number: self.header.height,
            block_hash: self.header.hash.clone(),
            timestamp: self.header.timestamp,
            tx_hash: transfer.tx_hash.clone(),
            kind: transfer.kind.name().to_owned(),
            asset: transfer.asset.clone(),
            from: transfer.from.as_ref().map(|from| from.text.clone()),
            to: transfer.to.as_ref().map(|to| to.text.clone()),
            amount: transfer.amount.to_string(),
            token_id: transfer.token_id.map(|id| id.to_string()),
            address: address.text.clone(),
            label,
            memo: transfer.memo_text(),
            own_funds: self.own_funds(transfer, direction),
            verified: transfer.verified,
            role: watcher.role,
            creditable: is_for_a_customer && !self.is_own_money(transfer),
        };
        Some(Claim {
            event,
            key: address.key.clone(),
            failed: transfer.failed,
            lapsed: watcher.removed,
            spends_our_coins: !self.input_roles(transfer).is_empty(),
            matures_at: transfer.matures_at,
        })
    }
}
