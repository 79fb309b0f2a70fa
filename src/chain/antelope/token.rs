//! The actions of the standard token. They are read from their bytes, since a node decodes with whatever ABI the
//! contract has today.

use alloy_primitives::U256;

use super::block::Action;
use super::name::Name;
use crate::chain::reader::Reader;
use crate::model::{Movement, gain};

pub const TRANSFER: Name = Name::parse("transfer").expect("a name");
const ISSUE: Name = Name::parse("issue").expect("a name");
const RETIRE: Name = Name::parse("retire").expect("a name");

/// An amount in a token's smallest unit.
pub struct Quantity<'a> {
    pub amount: u64,
    pub precision: u8,
    symbol: &'a str,
}

impl<'a> Quantity<'a> {
    fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let (amount, precision) = (reader.u64().ok()?, reader.u8().ok()?);
        let symbol = std::str::from_utf8(reader.take(7).ok()?).ok()?.trim_end_matches('\0');
        let is_sane = amount < 1 << 62 && precision <= 18 && super::is_symbol(symbol);
        is_sane.then_some(Self { amount, precision, symbol })
    }

    /// Its asset's name, if this contract keeps it.
    pub fn asset(&self, contract: Name) -> String {
        format!("{contract}:{}", self.symbol)
    }
}

/// The arguments of `transfer`.
pub struct Payment<'a> {
    pub from: Name,
    pub to: Name,
    pub quantity: Quantity<'a>,
    pub memo: &'a [u8],
    pub has_trailing_bytes: bool,
}

/// `None` unless the bytes are in the standard layout.
pub fn payment(data: &[u8]) -> Option<Payment<'_>> {
    let mut reader = Reader::new(data);
    let (from, to) = (Name(reader.u64().ok()?), Name(reader.u64().ok()?));
    let quantity = Quantity::read(&mut reader)?;
    let memo_length = reader.varuint().ok()?;
    let memo = reader.take(memo_length).ok()?;
    Some(Payment { from, to, quantity, memo, has_trailing_bytes: !reader.rest().is_empty() })
}

/// What `issue` gives a token's issuer, or `retire` takes from it. An old contract then pays on by a transfer.
pub fn supply_change(action: &Action) -> Option<Movement> {
    let mut reader = Reader::new(&action.data);
    let recipient = match action.name {
        ISSUE => Some(Name(reader.u64().ok()?)),
        RETIRE => None,
        _ => return None,
    };
    let quantity = Quantity::read(&mut reader)?;
    // The data does not name the issuer, who must authorise it.
    let mut actors = action.authorization.iter().map(|level| level.actor);
    let issuer = actors.clone().find(|actor| Some(*actor) == recipient).or(actors.next())?;
    let amount = gain(U256::from(quantity.amount));
    Some(Movement {
        address: issuer.address(),
        asset: quantity.asset(action.account),
        amount: if action.name == ISSUE { amount } else { -amount },
        is_traced: !action.is_proved,
    })
}
