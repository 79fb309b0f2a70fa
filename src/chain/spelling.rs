//! Reads addresses and hashes as people give them. Only a family can say whether two texts mean the same.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{FAMILIES, Family, family};
use crate::model::Identity;
use crate::watch::{AddressFormat, Formats, Wallet, WalletFormat, check_wallet_text};

/// Why a text is no wallet of a family.
pub enum NoWallet {
    /// It is of another family's kind, so that family has more to say.
    Foreign(String),
    Faulty(String),
}

impl From<String> for NoWallet {
    fn from(cause: String) -> Self {
        Self::Faulty(cause)
    }
}

/// The family and id of each of these chains, or every family with no id if there is no chain.
fn readers(chains: &[Identity]) -> Vec<(&'static dyn Family, Option<String>)> {
    let of_chains: Vec<_> = chains.iter().filter_map(|c| Some((family(&c.family)?, Some(c.id.clone())))).collect();
    if of_chains.is_empty() { FAMILIES.iter().map(|family| (*family, None)).collect() } else { of_chains }
}

/// Reads the addresses of any of these chains, or of any chain at all if none is given.
pub fn address_format(chains: &[Identity]) -> AddressFormat {
    let readers = readers(chains);
    Arc::new(move |text| {
        let mut cause = None;
        for (family, id) in &readers {
            match family.address(id.as_deref(), text) {
                Ok(address) => return Ok(address),
                Err(error) if cause.is_none() || family.resembles_address(text) => cause = Some(error),
                Err(_) => {}
            }
        }
        Err(cause.unwrap_or_default())
    })
}

/// As [`address_format`], for an address that chains which come later are to watch too.
///
/// Litecoin takes Bitcoin's `3…` and spells it `M…`, which Bitcoin would no longer take.
fn portable_address_format(chains: &[Identity]) -> AddressFormat {
    let (of_these, of_any) = (address_format(chains), address_format(&[]));
    Arc::new(move |text| match of_these(text)? {
        address if address.text == text => Ok(address),
        respelt => Ok(of_any(text).ok().filter(|address| address.key == respelt.key).unwrap_or(respelt)),
    })
}

fn wallet_format(chains: &[Identity]) -> WalletFormat {
    let readers = readers(chains);
    Arc::new(move |text| {
        check_wallet_text(text)?;
        let (mut read, mut faulty, mut foreign) = (None, None, None);
        for (family, id) in &readers {
            match family.wallet(id.as_deref(), text) {
                Ok(wallet) => read = read.or(Some(wallet)),
                Err(NoWallet::Faulty(cause)) => faulty = faulty.or(Some(cause)),
                Err(NoWallet::Foreign(cause)) => foreign = foreign.or(Some(cause)),
            }
        }
        let Some(wallet) = read else { return Err(faulty.or(foreign).unwrap_or_default()) };
        // An account's xpub looks like one of Bitcoin's.
        let elsewhere =
            faulty.map(|cause| format!("a wallet is not watched on every chain that it may be meant for: {cause}"));
        Ok(Wallet { caution: elsewhere.or(wallet.caution), ..wallet })
    })
}

/// Reads the addresses and wallets of any of these chains, or of any chain at all if none is given.
pub fn formats(chains: &[Identity]) -> Formats {
    Formats { address: address_format(chains), wallet: wallet_format(chains) }
}

/// The same, for what chains that come later are to watch too.
pub fn portable_formats(chains: &[Identity]) -> Formats {
    Formats { address: portable_address_format(chains), wallet: wallet_format(chains) }
}

/// The ways in which the events of these chains spell an address.
pub fn address_spellings(chains: &[Identity], text: &str) -> Result<Vec<String>, String> {
    let portable = portable_address_format(chains)(text)?.text;
    let own = chains.chunks(1).filter_map(|chain| address_format(chain)(&portable).ok());
    let distinct: BTreeSet<_> = own.map(|own| own.text).chain([portable.clone()]).collect();
    Ok(distinct.into_iter().collect())
}

/// The ways in which the events of these chains spell a transaction's hash.
pub fn tx_hash_spellings(chains: &[Identity], text: &str) -> Result<Vec<String>, String> {
    let (mut spellings, mut first_cause) = (BTreeSet::new(), None);
    for (family, _) in readers(chains) {
        match family.tx_hash(text) {
            Ok(spelling) => drop(spellings.insert(spelling)),
            Err(cause) => drop(first_cause.get_or_insert(cause)),
        }
    }
    match first_cause {
        Some(cause) if spellings.is_empty() => Err(cause),
        _ => Ok(spellings.into_iter().collect()),
    }
}

/// A whole hash of some family, out of what a user has pasted: the hash itself, or an explorer's link to it.
pub fn pasted_tx_hash(text: &str) -> Result<String, String> {
    let is_whole = |spelling: &String| const_hex::decode(spelling).ok().is_none_or(|bytes| bytes.len() == 32);
    let is_hash = |word: &&str| tx_hash_spellings(&[], word).is_ok_and(|spellings| spellings.iter().any(is_whole));
    let words = || text.split(|letter: char| !letter.is_alphanumeric());
    // A mail or a chat may have broken it over lines.
    let joined: String = words().collect();
    let mut hashes = words().filter(is_hash);
    match (hashes.next().or(Some(&*joined).filter(is_hash)), hashes.next()) {
        (Some(hash), None) => Ok(hash.to_owned()),
        (Some(_), Some(_)) => Err("give one transaction hash at a time".to_owned()),
        (None, _) => Err("this is no transaction hash, which is 64 hex digits, or on Solana a signature".to_owned()),
    }
}

/// The ways in which the events of these chains spell a token that is given by its contract.
pub fn asset_spellings(chains: &[Identity], text: &str) -> Vec<String> {
    readers(chains).into_iter().filter_map(|(family, _)| family.asset(text, "").ok()).collect()
}

/// Hex in either case, with or without `0x`, as bare digits in lower case.
pub(super) fn hex_hash(text: &str) -> Result<String, String> {
    const_hex::decode(text.to_ascii_lowercase()).map(const_hex::encode).map_err(|_| "not hex".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chains(families: &[&str]) -> Vec<Identity> {
        let identity = |family: &&str| Identity { family: (*family).to_owned(), id: "1".to_owned(), genesis: None };
        families.iter().map(identity).collect()
    }

    #[test]
    fn case_is_dropped_only_where_the_family_says_that_it_means_nothing() {
        let hashes = |families, text| tx_hash_spellings(&chains(families), text).map(|found| found.join(" "));
        assert_eq!(hashes(&["evm"], "AB12"), Ok("0xab12".to_owned()));
        assert_eq!(hashes(&["evm", "antelope", "sparse"], "0XAB12"), Ok("0xab12 ab12".to_owned()));
        assert_eq!(hashes(&["evm", "sparse"], "TxaB"), Ok("TxaB".to_owned()));
        assert_eq!(hashes(&["evm"], "TxaB"), Err("not hex".to_owned()));

        let addresses = |text| address_spellings(&chains(&["antelope", "sparse"]), text).unwrap();
        assert_eq!([addresses("Alice"), addresses("@Alice")], [["alice"], ["@Alice"]]);
    }
}
