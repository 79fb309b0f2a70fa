//! Bitcoin, Litecoin and Dogecoin.

mod block;
mod body;
mod client;
mod network;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use self::client::{Client, hash, hash_at};
use self::network::{NETWORKS, Network};
use super::{Chain, Facts, Family, Options, jsonrpc};
use crate::dataset::TRANSFERS;
use crate::model::{Address, Height, Identity};
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Route};

/// Bitcoin Cash and its forks share Bitcoin's genesis, and part from it at this block.
const AFTER_THE_SPLIT: (Height, &str) = (478_559, "00000000000000000019f112ec0a9982926f1258cdcc558dd7c3b7e5dc7fa148");

pub struct Bitcoin;

#[async_trait]
impl Family for Bitcoin {
    fn name(&self) -> &'static str {
        "bitcoin"
    }

    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault> {
        let genesis = hash(&jsonrpc::introduce(pool, endpoint, "getblockhash", json!([0])).await?)?;
        let mut id = Network::with_genesis(&genesis).map_or("unknown", |network| network.name);
        if id == "bitcoin" {
            match hash_at(pool, AFTER_THE_SPLIT.0, Route::probe(endpoint).attempts(2)).await {
                Ok(hash) if hash != AFTER_THE_SPLIT.1 => id = "bitcoin-fork",
                Err(fault) if fault.kind != FaultKind::Absent => return Err(fault),
                _ => {}
            }
        }
        Ok(Identity { family: self.name().to_owned(), id: id.to_owned(), genesis: Some(genesis) })
    }

    fn chain_name(&self, id: &str) -> String {
        id.to_owned()
    }

    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String> {
        let network = Network::named(id)
            .ok_or("the node's network is none of Bitcoin, Litecoin, Dogecoin and their test networks")?;
        options.refuse_dialect()?;
        if options.traces == Some(true) {
            return Err(format!("{id} has no traces, and needs none; leave out --traces"));
        }
        let (native_symbol, block_seconds, confirmations) = network.flavour.coin();
        let facts = Facts {
            native_symbol,
            block_time: Duration::from_secs(block_seconds),
            // Blocks come at no set time. Those of regtest come when a test asks, which then waits.
            least_poll: Duration::from_secs(if id.ends_with("regtest") { 0 } else { (block_seconds / 30).min(5) }),
            stall_after: Duration::from_hours(6),
            confirmations: options.confirmations.or(Some(confirmations)),
            traces: None,
            confirms_in_order: true,
            has_unproved_transfers: !options.checks.are_complete(),
            dialect: None,
            id_scheme: "",
            subscription: None,
            assets: options.assets,
            datasets: vec![&body::BLOCKS, &body::TRANSACTIONS, &body::INPUTS, &body::OUTPUTS, &TRANSFERS],
            cautions: Vec::new(),
        };
        Ok(Arc::new(Client { pool, network, checks: options.checks, facts }))
    }

    fn address(&self, id: Option<&str>, text: &str) -> Result<Address, String> {
        let mut outcome = Err("it is no address of a known network".to_owned());
        for network in NETWORKS.iter().filter(|network| id.is_none_or(|id| id == network.name)) {
            outcome = network
                .script(text)
                .and_then(|script| network.address(&script).ok_or("it is no standard address".into()));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn resembles_address(&self, text: &str) -> bool {
        text.len() >= 25 && !text.starts_with("0x") && !text.starts_with("0X") && const_hex::check(text).is_err()
    }

    fn asset(&self, _contract: &str, _symbol: &str) -> Result<String, String> {
        Err("this chain has no tokens, so its only asset is `native`".to_owned())
    }
}

/// Takes a byte that picks the network, and a raw block.
#[cfg(any(test, fuzzing))]
pub fn read_anything(data: &[u8]) {
    use super::{Body, Checks, Select};

    let Some((choice, raw)) = data.split_first() else { return };
    let network = &NETWORKS[usize::from(*choice) % NETWORKS.len()];
    for checks in [Checks::default(), Checks::none()] {
        if let Ok(block) = body::Block::verified(&const_hex::encode(raw), 1, "", network, &checks) {
            let _ = block.movements(Select::Everything);
            let _ =
                [&body::BLOCKS, &body::TRANSACTIONS, &body::INPUTS, &body::OUTPUTS].map(|dataset| block.rows(dataset));
        }
    }
}
