//! Turns a block's transfers into the deposits and withdrawals of watched addresses.

use super::watchers::{self, Watchers};
use crate::model::{Address, BlockHash, Direction, Event, EventType, Header, Height, Memo, Role, Stage, Transfer};
use crate::watch::{Assets, Listing};

/// A block's word that a deposit or a withdrawal happened.
#[derive(Clone, Debug)]
pub struct Claim {
    pub event: Event,
    /// The watched address's key.
    pub key: Vec<u8>,
    /// Its chain has memos, whether or not the event has one.
    pub takes_memo: bool,
    pub failed: bool,
    /// The address is no longer watched, so this only settles what was seen.
    pub lapsed: bool,
    /// It draws on watched addresses in a way that only earlier blocks show, which cannot be known above a gap.
    pub is_funded_by_us: bool,
    pub locked_until: Option<Height>,
    /// Where the address is a wallet's, the first block whose past is wanted of it.
    pub wallet_since: Option<Height>,
}

/// The watch list and the assets of one chain, as far as some blocks need them.
pub struct Claimant<'a> {
    pub chain: &'a str,
    pub watchers: &'a Watchers,
    pub assets: &'a Assets,
}

/// Whom a deposit comes from.
fn senders(transfer: &Transfer) -> impl Iterator<Item = &Address> {
    transfer.from.iter().chain(transfer.other_side())
}

impl Claimant<'_> {
    /// The deposits and withdrawals that a block's transfers make, in their order.
    pub fn claims(&self, header: &Header, transfers: &[Transfer]) -> Vec<Claim> {
        let mut claims = Vec::new();
        for transfer in transfers {
            let listing = self.assets.listing(transfer);
            let has_moved = !transfer.failed && !transfer.amount.is_zero() && listing != Listing::Excluded;
            if has_moved || transfer.failed {
                claims.extend(self.claim(header, transfer, Direction::Withdrawal, listing));
            }
            if has_moved && listing != Listing::BelowMinimum {
                claims.extend(self.claim(header, transfer, Direction::Deposit, listing));
            }
        }
        claims
    }

    /// The deposits of a transaction that is in no block. What their events say of one means nothing.
    pub fn unmined_deposits(&self, transfers: &[Transfer]) -> Vec<Event> {
        let claims = self.claims(&Header::dense(0, BlockHash::new(""), BlockHash::new(""), 0), transfers);
        let deposits =
            claims.into_iter().filter(|claim| !claim.lapsed && claim.event.r#type.direction == Direction::Deposit);
        deposits.map(|claim| Event { verified: false, ..claim.event }).collect()
    }

    fn role(&self, address: &Address) -> Option<Role> {
        watchers::role(self.watchers, address)
    }

    fn is_watched(&self, address: &Address) -> bool {
        self.role(address).is_some()
    }

    /// Whether we sent it or signed for it, other than to pay a customer out.
    fn is_own_money(&self, transfer: &Transfer) -> bool {
        let named = senders(transfer).chain(&transfer.signers).filter_map(|address| self.role(address));
        let mut roles = named.chain(transfer.funded_by.iter().copied());
        transfer.is_conversion || roles.any(|role| role != Role::Payout)
    }

    fn own_funds(&self, transfer: &Transfer, direction: Direction) -> bool {
        match direction {
            _ if transfer.is_conversion => true,
            Direction::Deposit => {
                let has_signed = transfer.to.as_ref().is_some_and(|to| transfer.signers.contains(to));
                has_signed || senders(transfer).any(|sender| self.is_watched(sender)) || !transfer.funded_by.is_empty()
            }
            Direction::Withdrawal => {
                let mut recipients = transfer.to.iter().chain(transfer.other_side()).peekable();
                recipients.peek().is_some() && recipients.all(|recipient| self.is_watched(recipient))
            }
        }
    }

    /// `None` if that end of the transfer was never watched.
    fn claim(&self, header: &Header, transfer: &Transfer, direction: Direction, listing: Listing) -> Option<Claim> {
        let is_deposit = direction == Direction::Deposit;
        let address = if is_deposit { transfer.to.as_ref()? } else { transfer.from.as_ref()? };
        let watcher = self.watchers.get(&address.key)?;
        let label = match (&watcher.memos, transfer.memo.bytes()) {
            (Some(labels), Some(memo)) if is_deposit => labels.get(memo).cloned().flatten(),
            _ => watcher.label.clone(),
        };
        let is_for_a_customer = is_deposit && watcher.role == Role::Deposit && listing == Listing::Accepted;
        let sole_counterparty = if let [only] = &transfer.counterparties[..] { Some(&only.address) } else { None };
        let name = |end: &Option<Address>| end.as_ref().or(sole_counterparty).map(|address| address.text.clone());
        let event = Event {
            seq: 0,
            id: String::new(),
            r#type: EventType { direction, stage: Stage::Seen },
            transfer_id: transfer.id(self.chain),
            chain: self.chain.to_owned(),
            block_number: header.height,
            block_hash: header.hash.clone(),
            timestamp: header.timestamp,
            tx_hash: transfer.tx_hash.clone(),
            kind: transfer.kind.name().to_owned(),
            asset: transfer.asset.clone(),
            from: name(&transfer.from),
            to: name(&transfer.to),
            amount: transfer.amount.to_string(),
            token_id: transfer.token_id.map(|id| id.to_string()),
            address: address.text.clone(),
            label,
            memo: transfer.memo.text(),
            own_funds: self.own_funds(transfer, direction),
            verified: transfer.verified,
            role: watcher.role,
            creditable: is_for_a_customer && !self.is_own_money(transfer),
            tx_fee: transfer.tx_fee.filter(|_| !is_deposit).map(|fee| fee.to_string()),
            nonce: transfer.nonce,
            log_index: transfer.log_index,
            derivation: watcher.derived.as_ref().map(|derived| derived.derivation.clone()),
        };
        Some(Claim {
            event,
            key: address.key.clone(),
            takes_memo: transfer.memo != Memo::Unsupported,
            failed: transfer.failed,
            lapsed: watcher.removed,
            is_funded_by_us: !transfer.funded_by.is_empty(),
            locked_until: transfer.locked_until,
            wallet_since: watcher.derived.as_ref().map(|derived| derived.since),
        })
    }
}
