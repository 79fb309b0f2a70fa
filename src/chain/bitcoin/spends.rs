//! What a block's inputs mean. An input names no amount and not always an address, so that takes the coins of earlier
//! blocks: a known coin that is spent is a withdrawal, and the outputs beside it may be change.

use std::ops::Range;

use alloy_primitives::U256;

use crate::chain::{Dependent, Past};
use crate::model::{Address, Holding, HoldingId, Role, Transfer};

/// A block's coins for watched addresses, and all of its transactions but the coinbase.
#[derive(Default)]
pub struct Spends {
    pub coins: Vec<Holding>,
    pub spenders: Vec<Spender>,
}

/// One transaction.
#[derive(Default)]
pub struct Spender {
    pub tx_hash: String,
    pub inputs: Vec<HoldingId>,
    /// Where its outputs to watched addresses lie among the block's transfers.
    pub outputs: Range<usize>,
    /// The owners that its inputs show, less those that cannot be watched. This and the next field are set only if it
    /// has such outputs.
    pub signers: Vec<Address>,
    pub hides_an_owner: bool,
    /// How many of its outputs carry value, whoever they pay.
    pub payees: usize,
    /// The sum of those.
    pub paid_out: u128,
    pub verified: bool,
}

/// A wallet spends its change as it does its other coins. Where a transaction's change goes to a change branch, none of
/// its other outputs is change, so a wallet of deposits is paying out. Without change it may be sweeping.
fn paying_role(owner: &Address, has_change: bool, past: &Past) -> Option<Role> {
    let own = (past.role_of)(owner)?;
    let Some(derived) = (past.derived)(owner) else { return Some(own) };
    let role = if derived.is_change { derived.wallet_role } else { own };
    Some(if role == Role::Deposit && has_change { Role::Payout } else { role })
}

impl Spender {
    /// The known coins that it spends, each with the index of its input.
    fn spent<'a>(&'a self, past: &'a Past) -> impl Iterator<Item = (usize, &'a Holding)> {
        self.inputs.iter().enumerate().filter_map(|(index, id)| Some((index, past.holdings.get(id)?)))
    }

    /// The roles in which our addresses give their coins to it.
    fn funded_by(&self, outputs: &[Transfer], past: &Past) -> Vec<Role> {
        let is_change = |address| (past.derived)(address).is_some_and(|derived| derived.is_change);
        let has_change = outputs.iter().any(|output| !output.amount.is_zero() && output.to.iter().any(is_change));
        let owners = self.spent(past).map(|(_, coin)| &coin.owner).chain(&self.signers);
        let roles: Vec<_> = owners.filter_map(|owner| paying_role(owner, has_change, past)).collect();
        // It may be our own change, so it counts as the treasury's: own funds, and nothing to credit.
        let may_be_ours = roles.is_empty() && self.hides_an_owner && past.may_lack_holdings;
        if may_be_ours { vec![Role::Treasury] } else { roles }
    }

    fn pays_only_us(&self, outputs: &[Transfer], past: &Past) -> bool {
        let is_ours =
            |output: &&Transfer| !output.amount.is_zero() && output.to.as_ref().and_then(past.role_of).is_some();
        self.payees > 0 && self.payees == outputs.iter().filter(is_ours).count()
    }

    /// `None` unless every coin that it spends is known.
    fn fee(&self, past: &Past) -> Option<U256> {
        let amounts = self.inputs.iter().map(|id| Some(u128::from(past.holdings.get(id)?.amount)));
        amounts.sum::<Option<u128>>()?.checked_sub(self.paid_out).map(U256::from)
    }

    /// One for each known coin. A transaction has no one recipient, so `to` is empty.
    fn withdrawals(&self, outputs: &[Transfer], past: &Past) -> Vec<Transfer> {
        let (stays_ours, tx_fee) = (self.pays_only_us(outputs, past), self.fee(past));
        let withdrawal = |(index, coin): (usize, &Holding)| Transfer {
            from: Some(coin.owner.clone()),
            verified: self.verified && coin.verified,
            is_conversion: stays_ours,
            tx_fee,
            ..Transfer::native(Some(self.tx_hash.clone()), format!("in:{index}"), U256::from(coin.amount))
        };
        self.spent(past).map(withdrawal).collect()
    }
}

impl Dependent for Spends {
    fn creates(&self) -> &[Holding] {
        &self.coins
    }

    fn refers_to(&self) -> Vec<&HoldingId> {
        self.spenders.iter().flat_map(|spender| &spender.inputs).collect()
    }

    fn spends(&self) -> Vec<(&str, &HoldingId)> {
        self.spenders.iter().flat_map(|spender| spender.inputs.iter().map(|id| (&*spender.tx_hash, id))).collect()
    }

    fn parties(&self) -> Vec<&Address> {
        self.spenders.iter().flat_map(|spender| &spender.signers).collect()
    }

    /// A wallet that has just been added may be paying itself change from a coin that only seeding will find.
    fn needs_seeded<'a>(&self, transfers: &'a [Transfer]) -> Vec<&'a Address> {
        let hiding = self.spenders.iter().filter(|spender| spender.hides_an_owner);
        let outputs = hiding.flat_map(|spender| &transfers[spender.outputs.clone()]);
        outputs.filter_map(|output| output.to.as_ref()).collect()
    }

    fn resolve(&self, transfers: &[Transfer], past: &Past) -> Vec<Transfer> {
        let mut withdrawals = Vec::new();
        let mut outputs = transfers.to_vec();
        for spender in &self.spenders {
            let own_outputs = &mut outputs[spender.outputs.clone()];
            withdrawals.extend(spender.withdrawals(own_outputs, past));
            if !own_outputs.is_empty() {
                let funded_by = spender.funded_by(own_outputs, past);
                own_outputs.iter_mut().for_each(|output| output.funded_by.clone_from(&funded_by));
            }
        }
        withdrawals.extend(outputs);
        withdrawals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(name: &str) -> Address {
        Address { key: name.into(), text: name.to_owned() }
    }

    /// Resolves a transaction that pays `ours`, where the coins `hot` and `gone` of addresses so named are known.
    fn resolved(spender: Spender, may_lack_holdings: bool) -> Vec<Transfer> {
        let coin = |name: &str| Holding { id: name.into(), owner: address(name), amount: 9, verified: false };
        let holdings = [coin("hot"), coin("gone")].map(|coin| (coin.id.clone(), coin)).into();
        let role_of = |address: &Address| match &*address.text {
            "hot" => Some(Role::Payout),
            "ours" => Some(Role::Deposit),
            _ => None,
        };
        let output = Transfer { to: Some(address("ours")), ..Transfer::native(None, "out:0".into(), U256::ONE) };
        let spends = Spends { coins: Vec::new(), spenders: vec![Spender { outputs: 0..1, verified: true, ..spender }] };
        spends
            .resolve(&[output], &Past { holdings: &holdings, role_of: &role_of, derived: &|_| None, may_lack_holdings })
    }

    fn spending(inputs: &[&str]) -> Spender {
        Spender { inputs: inputs.iter().map(|id| (*id).into()).collect(), payees: 2, ..Spender::default() }
    }

    #[test]
    fn an_output_is_funded_by_the_watched_owners_of_the_inputs() {
        let hiding = |inputs| Spender { hides_an_owner: true, ..spending(inputs) };
        for (case, spender, may_lack_holdings, expected) in [
            ("a stranger's coin", spending(&["theirs"]), true, vec![]),
            ("a known coin", spending(&["theirs", "hot"]), false, vec![Role::Payout]),
            ("a removed owner", spending(&["gone"]), false, vec![]),
            (
                "a shown owner",
                Spender { signers: vec![address("ours")], ..spending(&["x"]) },
                false,
                vec![Role::Deposit],
            ),
            ("a hidden owner", hiding(&["theirs"]), false, vec![]),
            ("a hidden owner where seeding is blind", hiding(&["theirs"]), true, vec![Role::Treasury]),
            ("a known coin where seeding is blind", hiding(&["hot"]), true, vec![Role::Payout]),
        ] {
            assert_eq!(resolved(spender, may_lack_holdings).pop().unwrap().funded_by, expected, "{case}");
        }
    }

    #[test]
    fn a_wallet_of_deposits_pays_out_only_where_its_change_is_plain() {
        use Role::{Deposit, Payout, Treasury};
        for (wallet_role, is_change, expected) in [
            (Deposit, false, [Deposit, Payout]),
            (Deposit, true, [Deposit, Payout]),
            (Payout, true, [Payout, Payout]),
            (Treasury, false, [Treasury, Treasury]),
            (Treasury, true, [Treasury, Treasury]),
        ] {
            let derived =
                crate::model::Derived { derivation: String::new(), is_ahead: false, is_change, wallet_role, since: 0 };
            let (role_of, derived) = (|_: &_| Some(derived.role()), |_: &_| Some(derived.clone()));
            let past = Past { holdings: &[].into(), role_of: &role_of, derived: &derived, may_lack_holdings: false };
            let roles = [false, true].map(|has_change| paying_role(&address("a"), has_change, &past).unwrap());
            assert_eq!(roles, expected, "{wallet_role:?} {is_change}");
        }
    }

    #[test]
    fn a_known_coin_is_withdrawn_and_stays_ours_only_if_every_output_does() {
        for (payees, stays_ours) in [(1, true), (2, false)] {
            let [spent, _] = &resolved(Spender { payees, ..spending(&["theirs", "hot"]) }, false)[..] else { panic!() };
            assert_eq!((&*spent.place, &spent.from, spent.amount), ("in:1", &Some(address("hot")), U256::from(9)));
            assert_eq!((spent.is_conversion, spent.verified), (stays_ours, false));
        }
    }
}
