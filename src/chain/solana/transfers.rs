//! Turns changes into transfers. Each is one address's gain or loss of one asset, and so has one end.

use alloy_primitives::U256;

use super::attempts::Attempt;
use super::changes::{Asset, Change, TokenAccount};
use super::check;
use super::key::Key;
use super::rewards::Reward;
use super::signed::Signed;
use super::transaction::Effects;
use crate::chain::{Checks, Select};
use crate::model::{Address, Counterparty, Height, Kind, Memo, NATIVE, Transfer};
use crate::pool::Fault;

const SPL: Kind = Kind::new("spl");

/// The place says nothing of the block or the amount, either of which may differ on another fork.
fn unproved(tx_hash: &str, address: &Address, asset: Asset, amount: u128) -> Transfer {
    let (kind, asset) = match asset {
        Asset::Sol => (Kind::NATIVE, NATIVE.to_owned()),
        Asset::Token { mint } => (SPL, mint.to_string()),
    };
    let bare = Transfer::native(Some(tx_hash.to_owned()), format!("{}:{asset}", address.text), U256::from(amount));
    Transfer { kind, asset, verified: false, ..bare }
}

fn of_change(tx_hash: &str, &Change { asset, address, amount }: &Change) -> Transfer {
    let address = address.address();
    let transfer = unproved(tx_hash, &address, asset, amount.unsigned_abs());
    if amount > 0 { Transfer { to: Some(address), ..transfer } } else { Transfer { from: Some(address), ..transfer } }
}

fn of_attempt(tx_hash: &str, &Attempt { asset, from, to, amount }: &Attempt) -> Transfer {
    let from = from.address();
    let transfer = unproved(tx_hash, &from, asset, amount);
    Transfer { from: Some(from), to: to.map(Key::address), failed: true, ..transfer }
}

/// Whose token account it is whose lamports have changed, if it is one.
fn owner_of_lamports(effects: &Effects, change: &Change) -> Option<Key> {
    let is_that_account = |account: &&TokenAccount| change.asset == Asset::Sol && account.key == change.address;
    effects.token_accounts.iter().find(is_that_account).map(|account| account.owner)
}

/// With what decides whose money it is, which only an event needs.
fn for_event(transfer: Transfer, own: &Change, effects: &Effects, signed: &Signed, select: Select) -> Transfer {
    let is_opposite = |other: &&Change| other.asset == own.asset && other.amount.signum() != own.amount.signum();
    let counterparty = |other: &Change| Counterparty {
        address: other.address.address(),
        // Lamports that leave a token account are its owner's. Those that enter one are only its rent.
        owner: owner_of_lamports(effects, other).filter(|_| other.amount < 0).map(Key::address),
    };
    Transfer {
        counterparties: effects.changes.iter().filter(is_opposite).map(counterparty).collect(),
        signers: signed.signers().map(Key::address).collect(),
        // If both are watched, wrapped SOL would otherwise be credited to the account and again to its owner.
        is_conversion: owner_of_lamports(effects, own).is_some_and(|owner| select.wants(&owner.0)),
        ..transfer
    }
}

/// Those that are selected, of one transaction. It fails if one would make an event and a signature is wrong.
pub fn of_transaction(effects: &Effects, select: Select, checks: &Checks) -> Result<Vec<Transfer>, Fault> {
    let changes: Vec<_> = effects.changes.iter().filter(|change| select.wants(&change.address.0)).collect();
    let attempts: Vec<_> = effects.attempts.iter().filter(|attempt| select.wants(&attempt.from.0)).collect();
    if changes.is_empty() && attempts.is_empty() {
        return Ok(Vec::new());
    }
    let (signed, memo) = (Signed::read(&effects.signed)?, effects.memos.only_one()?);
    let makes_events = select.is_for_events();
    if makes_events && checks.include(check::SIGNATURES) {
        signed.verify()?;
    }
    let tx_hash = signed.signature().to_string();
    let moved = changes.into_iter().map(|change| match of_change(&tx_hash, change) {
        bare if makes_events => for_event(bare, change, effects, &signed, select),
        bare => bare,
    });
    let attempted = attempts.into_iter().map(|attempt| of_attempt(&tx_hash, attempt));
    Ok(moved.chain(attempted).map(|transfer| Transfer { memo: memo.clone(), ..transfer }).collect())
}

/// Another fork's reward in the same slot has the same place, and replaces it.
pub fn of_reward(slot: Height, Reward { address, r#type, lamports }: &Reward) -> Transfer {
    Transfer {
        kind: Kind::STAKE,
        to: Some(address.address()),
        memo: Memo::LeftOut,
        verified: false,
        ..Transfer::native(None, format!("reward:{slot}:{address}:{type}"), U256::from(*lamports))
    }
}
