//! Reads a search as a user has typed it. What could match no event, such as an unknown chain, is refused.

use std::ops::RangeInclusive;

use anyhow::Result;

use crate::chain::{address_spellings, asset_spellings, pasted_tx_hash, tx_hash_spellings};
use crate::error::{BadInput, bad_input};
use crate::model::{Denomination, EventType, Identity, Moment, NATIVE, NoticeType, StoredChain};
use crate::store::{EventQuery, Store};

/// An event must pass every part that is given.
#[derive(Default, PartialEq)]
pub struct Filter {
    pub chain: Option<String>,
    pub address: Option<String>,
    pub tx_hash: Option<String>,
    pub asset: Option<String>,
    /// With commas between them.
    pub r#type: Option<String>,
    pub from_time: Option<String>,
    pub to_time: Option<String>,
}

impl Filter {
    /// The query for all of its events, which still lacks its limit.
    pub async fn query(self, store: &Store) -> Result<EventQuery> {
        let mut query = EventQuery { times: self.times()?, ..EventQuery::default() };
        if self == Self::default() {
            return Ok(query);
        }
        let mut chains = store.chains().await?;
        if let Some(name) = self.chain {
            let known = chains.iter().map(|stored| stored.name.clone()).collect();
            chains.retain(|stored| stored.name == name.trim());
            query.chain = vec![chains.first().ok_or(BadInput::UnknownChain { name, known })?.name.clone()];
        }
        let identities = identities(&chains);
        if let Some(text) = self.address {
            let spellings = address_spellings(&identities, text.trim());
            query.address = spellings.map_err(|cause| bad_input!("address is not valid: {cause}"))?;
        }
        if let Some(text) = self.tx_hash {
            let spellings =
                tx_hash_spellings(&identities, &pasted_tx_hash(&text).unwrap_or_else(|_| text.trim().to_owned()));
            query.tx_hash = spellings.map_err(|cause| bad_input!("tx_hash is {cause}"))?;
        }
        if let Some(text) = self.asset {
            query.asset = assets_named(store, &chains, &text).await?;
        }
        if let Some(text) = self.r#type {
            query.r#type = types(&text)?;
        }
        Ok(query)
    }

    /// The same for notices, whose types are others.
    pub async fn notice_query(mut self, store: &Store) -> Result<EventQuery> {
        let names = self.r#type.take().unwrap_or_default().to_ascii_lowercase();
        let types = names.split_terminator(',').map(|name| Ok(name.trim().parse::<NoticeType>()?.to_string()));
        let wrong =
            |_: strum::ParseError| bad_input!("a notice is a deposit.pending, a deposit.dropped or a deposit.depth");
        Ok(EventQuery { r#type: types.collect::<Result<_, _>>().map_err(wrong)?, ..self.query(store).await? })
    }

    fn times(&self) -> Result<Option<RangeInclusive<i64>>> {
        let read = |text: &Option<String>| text.as_deref().map(str::parse::<Moment>).transpose();
        let range = || Moment::range(read(&self.from_time)?, read(&self.to_time)?);
        range().map_err(|cause| bad_input!("{cause}"))
    }
}

fn identities(chains: &[StoredChain]) -> Vec<Identity> {
    chains.iter().map(|stored| stored.identity.clone()).collect()
}

/// The assets that a text stands for on these chains. A symbol is only ever that of a coin or of a listed token.
pub async fn assets_named(store: &Store, chains: &[StoredChain], text: &str) -> Result<Vec<String>> {
    let text = text.trim();
    if text.eq_ignore_ascii_case(NATIVE) {
        return Ok(vec![NATIVE.to_owned()]);
    }
    let mut assets = asset_spellings(&identities(chains), text);
    let mut known = store.denominations().await?;
    known.retain(|(chain, _), _| chains.iter().any(|stored| stored.name == *chain));
    let has_symbol =
        |known: &Denomination| known.symbol.as_ref().is_some_and(|symbol| symbol.eq_ignore_ascii_case(text));
    for ((chain, asset), _) in known.iter().filter(|(_, denomination)| has_symbol(denomination)) {
        // Every chain's coin has one name, and so may two chains' tokens.
        if known.iter().any(|((_, other), denomination)| other == asset && !has_symbol(denomination)) {
            return Err(bad_input!(
                "{text} is {asset} on {chain}, which is something else elsewhere; name the chain too"
            ));
        }
        assets.push(asset.clone());
    }
    if assets.is_empty() {
        return Err(bad_input!("an asset is `{NATIVE}`, a token's contract, or the symbol of a listed token"));
    }
    Ok(assets)
}

fn types(text: &str) -> Result<Vec<String>> {
    let mut types = Vec::new();
    for name in text.to_ascii_lowercase().split(',').map(str::trim) {
        let direction = name.trim_end_matches(".*");
        let stages = ["seen", "confirmed", "reverted", "failed"].map(|stage| format!("{direction}.{stage}").parse());
        let of_direction: Vec<EventType> = stages.into_iter().flatten().collect();
        match of_direction.is_empty() {
            true => types.push(name.parse().map_err(|cause| bad_input!("{cause}"))?),
            false => types.extend(of_direction),
        }
    }
    Ok(types.into_iter().map(String::from).collect())
}
