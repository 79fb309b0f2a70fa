//! The tokens to report.

use std::collections::BTreeMap;
use std::path::Path;

use alloy_primitives::U256;
use anyhow::Result;

use super::columns::Layout;
use super::entries::explain;
use super::secrets::quoted;
use super::sheet;
use crate::error::bad_input;
use crate::model::{NATIVE, Transfer, storable_text};
use crate::redact::excerpt;

const MOST_NAMED: usize = 5;

const COLUMNS: &[&[&str]] = &[
    &["contract", "contractaddress", "tokenaddress", "address", "asset", "token", "mint", "mintaddress"],
    &["symbol", "ticker"],
    &["decimals", "precision"],
    &["minimum", "min", "minimumamount"],
];

/// Makes an asset's name from the contract and symbol cells of a row.
pub type AssetFormat<'a> = &'a dyn Fn(&str, &str) -> Result<String, String>;

/// What the list says of one token. If `decimals` is given, a transfer that names others is of another token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Asset {
    /// Only for showing, since anyone can give a token any symbol.
    pub symbol: Option<String>,
    pub decimals: Option<u8>,
    /// In the asset's smallest unit.
    pub minimum: U256,
}

/// What the list says of one transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// The chain's own coin or a listed token, in an amount that counts.
    Accepted,
    BelowMinimum,
    /// A token, where there is no list. Anyone could have made it.
    Unlisted,
    /// A token that the list leaves out.
    Excluded,
}

/// Which tokens are reported, by their names in events. The default reports every token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assets(Option<BTreeMap<String, Asset>>);

impl Assets {
    /// Excludes every other token. The chain's own coin is reported even if it is not listed.
    pub fn only(assets: impl IntoIterator<Item = (String, Asset)>) -> Self {
        Self(Some(assets.into_iter().collect()))
    }

    /// Refuses a file with a bad row, or with none.
    pub fn from_file(path: &Path, format: AssetFormat) -> Result<Self> {
        let name_of = |contract: &str, symbol: &str| match contract.eq_ignore_ascii_case(NATIVE) {
            true => Ok(NATIVE.to_owned()),
            false => format(contract, symbol).map_err(|cause| explain(contract, &cause)),
        };
        let mut listed = BTreeMap::new();
        let is_key = |cell: &str| name_of(cell, "").or_else(|_| name_of(cell, "A")).is_ok();
        sheet::read(path, &Layout { names: COLUMNS, unnamed: COLUMNS.len(), is_key: &is_key }, |_, cells| {
            let &[contract, symbol, decimals, minimum] = cells else { unreachable!("a cell for each of the columns") };
            let name = name_of(contract, symbol)?;
            let symbol = (!symbol.is_empty()).then(|| storable_text(symbol.as_bytes()));
            let asset = Asset { symbol, decimals: decimals_in(decimals)?, minimum: minimum_in(minimum)? };
            match listed.insert(name.clone(), asset.clone()) {
                Some(earlier) if (earlier.decimals, earlier.minimum) != (asset.decimals, asset.minimum) => {
                    Err(format!("{name} is listed above with other values"))
                }
                _ => Ok(()),
            }
        })?;
        // A failed export would otherwise silence every token's deposits.
        if listed.is_empty() {
            return Err(bad_input!(
                "{}: it lists no contract; for the chain's coin alone, list `{NATIVE}`",
                path.display()
            ));
        }
        Ok(Self(Some(listed)))
    }

    /// Whether there is no list, so that no token is excluded.
    pub fn reports_all(&self) -> bool {
        self.0.is_none()
    }

    /// What is listed, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Asset)> {
        self.0.iter().flatten()
    }

    /// Whether it is the chain's own coin or a listed token.
    pub fn lists(&self, asset: &str) -> bool {
        asset == NATIVE || self.0.as_ref().is_some_and(|listed| listed.contains_key(asset))
    }

    /// A token with a listed name and other decimals counts as not on the list.
    pub fn listing(&self, transfer: &Transfer) -> Listing {
        let is_same_token =
            |asset: &&Asset| asset.decimals.zip(transfer.decimals).is_none_or(|(ours, real)| ours == real);
        match self.0.as_ref().and_then(|listed| listed.get(&transfer.asset)).filter(is_same_token) {
            Some(asset) if transfer.amount < asset.minimum => Listing::BelowMinimum,
            Some(_) => Listing::Accepted,
            None if transfer.asset == NATIVE => Listing::Accepted,
            None if self.reports_all() => Listing::Unlisted,
            None => Listing::Excluded,
        }
    }

    /// How it differs from an earlier list, in words.
    pub fn changes_from(&self, before: &Self) -> String {
        let Some(now) = &self.0 else { return "the list of assets is gone, so every token is reported".to_owned() };
        let mut earlier: BTreeMap<_, _> = before.iter().map(|(name, asset)| (name.clone(), asset.clone())).collect();
        // The coin is reported whether it has a row or not.
        let mut now = now.clone();
        for list in [&mut earlier, &mut now] {
            list.entry(NATIVE.to_owned()).or_default();
        }
        let rule = |asset: &Asset| (asset.decimals, asset.minimum);
        let parts = [
            named("listed", now.iter().filter(|(name, _)| !earlier.contains_key(*name))),
            named(
                "changed",
                now.iter().filter(|(name, new)| earlier.get(*name).is_some_and(|old| rule(old) != rule(new))),
            ),
            named("unlisted", earlier.iter().filter(|(name, _)| !now.contains_key(*name))),
            before.reports_all().then(|| "no other token is reported".to_owned()),
        ];
        match parts.into_iter().flatten().collect::<Vec<_>>().join("; ") {
            parts if parts.is_empty() => "the assets file has changed, but lists the same".to_owned(),
            parts => format!("the assets have changed ({parts})"),
        }
    }

    /// A short text that differs whenever the list does.
    pub fn summary(&self) -> String {
        let Some(listed) = &self.0 else { return "all".to_owned() };
        let line = |(name, asset): (&String, &Asset)| {
            format!("{name} {} {}\n", asset.decimals.map_or(-1, i16::from), asset.minimum)
        };
        let digest = alloy_primitives::keccak256(listed.iter().map(line).collect::<String>());
        format!("{} listed, digest {}", listed.len(), const_hex::encode(&digest[..6]))
    }
}

/// `None` if there are none.
fn named<'a>(verb: &str, assets: impl Iterator<Item = (&'a String, &'a Asset)>) -> Option<String> {
    let name = |(name, asset): (&String, &Asset)| match &asset.symbol {
        Some(symbol) => format!("{} {name}", excerpt(symbol)),
        None => name.clone(),
    };
    let mut names: Vec<_> = assets.map(name).collect();
    if names.len() > MOST_NAMED {
        let more = names.drain(MOST_NAMED..).count();
        names.push(format!("{more} more"));
    }
    (!names.is_empty()).then(|| format!("{verb}: {}", names.join(", ")))
}

/// The digits of a whole number. A spreadsheet may have added `.0` or `.00`; `.000` could be a thousand.
fn whole_number(cell: &str) -> Option<&str> {
    let (digits, fraction) = cell.split_once(['.', ',']).unwrap_or((cell, "0"));
    (matches!(fraction, "0" | "00") && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

fn decimals_in(cell: &str) -> Result<Option<u8>, String> {
    let number = whole_number(cell).and_then(|digits| digits.parse().ok());
    match number {
        None if !cell.is_empty() => {
            Err(format!("decimals is {}, but must be a whole number from 0 to 255", quoted(cell)))
        }
        _ => Ok(number),
    }
}

fn minimum_in(cell: &str) -> Result<U256, String> {
    whole_number(cell).and_then(|digits| U256::from_str_radix(digits, 10).ok()).ok_or_else(|| {
        format!(
            "minimum is {}, but must be plain digits in the asset's smallest unit \
             (1000000 for one token with 6 decimals)",
            quoted(cell)
        )
    })
}
