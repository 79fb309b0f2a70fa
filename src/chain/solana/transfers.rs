//! Turns changes into transfers. Each is one address's gain or loss of one asset, and so has one end.

use alloy_primitives::U256;

use super::attempts::Attempt;
use super::changes::{Asset, Change};
use super::check;
use super::key::Key;
use super::rewards::Reward;
use super::signed::Signed;
use super::transaction::Effects;
use crate::chain::{Checks, Select};
use crate::model::{Counterparty, Height, Kind, Memo, NATIVE, Transfer};
use crate::pool::Fault;

const SPL: Kind = Kind::new("spl");

/// The place says nothing of the block or the amount, either of which may differ on another fork.
fn unproved(tx_hash: &str, address: Key, asset: Asset, amount: u128) -> Transfer {
    let (kind, asset) = match asset {
        Asset::Sol => (Kind::NATIVE, NATIVE.to_owned()),
        Asset::Token { mint } => (SPL, mint.to_string()),
    };
    let bare = Transfer::native(Some(tx_hash.to_owned()), format!("{address}:{asset}"), U256::from(amount));
    Transfer { kind, asset, verified: false, ..bare }
}

fn of_change(tx_hash: &str, &Change { asset, address, amount }: &Change) -> Transfer {
    let (end, transfer) = (Some(address.address()), unproved(tx_hash, address, asset, amount.unsigned_abs()));
    if amount > 0 { Transfer { to: end, ..transfer } } else { Transfer { from: end, ..transfer } }
}

fn of_attempt(tx_hash: &str, &Attempt { asset, from, to, amount }: &Attempt) -> Transfer {
    let (from, to, transfer) = (Some(from.address()), to.map(Key::address), unproved(tx_hash, from, asset, amount));
    Transfer { from, to, failed: true, ..transfer }
}

/// Those whose balance of the same asset has moved the other way.
fn counterparties(effects: &Effects, own: &Change) -> Vec<Counterparty> {
    let is_opposite = |other: &&Change| other.asset == own.asset && other.amount.signum() != own.amount.signum();
    let counterparty = |other: &Change| {
        // Lamports that leave a token account are its owner's. Those that enter one are only its rent.
        let gives_lamports = other.asset == Asset::Sol && other.amount < 0;
        let token_account =
            effects.token_accounts.iter().find(|account| gives_lamports && account.key == other.address);
        Counterparty { address: other.address.address(), owner: token_account.map(|account| account.owner.address()) }
    };
    effects.changes.iter().filter(is_opposite).map(counterparty).collect()
}

/// Those that are selected, of one transaction. It fails if one would make an event and a signature is wrong.
pub fn of_transaction(effects: &Effects, select: Select, checks: &Checks) -> Result<Vec<Transfer>, Fault> {
    let changes: Vec<_> = effects.changes.iter().filter(|change| select.wants(&change.address.0)).collect();
    let attempts: Vec<_> = effects.attempts.iter().filter(|attempt| select.wants(&attempt.from.0)).collect();
    if changes.is_empty() && attempts.is_empty() {
        return Ok(Vec::new());
    }
    let (signed, memo) = (Signed::read(&effects.signed)?, effects.memos.only_one()?);
    let tx_hash = signed.signature().to_string();
    let mut transfers: Vec<_> = changes.iter().map(|change| of_change(&tx_hash, change)).collect();
    transfers.extend(attempts.iter().map(|attempt| of_attempt(&tx_hash, attempt)));
    transfers.iter_mut().for_each(|transfer| transfer.memo = memo.clone());
    // The rest is only for events.
    if let Select::Watched(_) = select {
        if checks.include(check::SIGNATURES) {
            signed.verify()?;
        }
        for (transfer, change) in transfers.iter_mut().zip(changes) {
            transfer.counterparties = counterparties(effects, change);
            transfer.signers = signed.signers().map(Key::address).collect();
        }
    }
    Ok(transfers)
}

pub fn of_reward(slot: Height, Reward { address, r#type, lamports }: &Reward) -> Transfer {
    Transfer {
        kind: Kind::STAKE,
        to: Some(address.address()),
        memo: Memo::LeftOut,
        verified: false,
        ..Transfer::native(None, format!("reward:{slot}:{address}:{type}"), U256::from(*lamports))
    }
}
