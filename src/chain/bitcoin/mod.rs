//! Bitcoin, Litecoin and Dogecoin.

mod auxpow;
mod block;
mod body;
mod check;
mod client;
mod coins;
mod descriptor;
mod lookup;
mod mempool;
mod network;
mod owner;
mod parsed;
mod seeding;
mod spends;
#[cfg(test)]
mod tests;
mod work;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use self::client::{Client, hash};
use self::network::{Coin, NETWORKS, Network};
use super::{Chain, ChainParams, Check, Family, NoWallet, Options, Unseen, hex_hash, jsonrpc};
use crate::dataset::TRANSFERS;
use crate::mention::Setting;
use crate::model::{Address, Denomination, Identity};
use crate::pool::{EndpointId, Fault, Pool};
use crate::watch::Wallet;

/// The family whose nodes take Bitcoin Core's calls. A chain's id is the name of its network.
pub struct Bitcoin;

#[async_trait]
impl Family for Bitcoin {
    fn name(&self) -> &'static str {
        "bitcoin"
    }

    fn checks(&self) -> &'static [Check] {
        check::ALL
    }

    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault> {
        let genesis = hash(&jsonrpc::introduce(pool, endpoint, "getblockhash", json!([0])).await?)?;
        let id = match Network::with_genesis(&genesis) {
            Some(network) if client::parting(pool, endpoint, network.checkpoints).await?.is_some() => {
                format!("{}-fork", network.name)
            }
            known => known.map_or("unknown", |network| network.name).to_owned(),
        };
        Ok(Identity { family: self.name().to_owned(), id, genesis: Some(genesis) })
    }

    fn chain_name(&self, id: &str) -> String {
        id.to_owned()
    }

    fn coin(&self, id: &str) -> Option<Denomination> {
        Some(Denomination::new(Network::named(id)?.flavour.coin().symbol, 8))
    }

    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String> {
        let network = Network::named(id).ok_or_else(|| match id.strip_suffix("-fork") {
            Some(name) => format!("the node follows a fork that has parted from {name}; use a node of {name} itself"),
            None => "the node's network is none of Bitcoin, Litecoin, Dogecoin and their test networks".to_owned(),
        })?;
        options.refuse_dialect()?;
        if options.traces == Some(true) {
            return Err(format!("{id} has no traces, and needs none; leave out {}", Setting::Traces));
        }
        let Coin { block_seconds, confirmations, .. } = network.flavour.coin();
        let params = ChainParams {
            block_time: Duration::from_secs(block_seconds),
            has_fixed_slots: false,
            // Blocks come at no set time. Those of regtest come when a test asks, which then waits.
            least_poll: Duration::from_secs(if network.is_regtest() { 0 } else { (block_seconds / 30).min(5) }),
            stall_after: Duration::from_hours(6),
            typical_block_bytes: 4 << 20,
            confirmations: options.confirmations.or(Some(confirmations)),
            has_unproved_transfers: !options.checks.are_complete(),
            unseen: Unseen {
                coin: "a coin from before the scan knew the address, whose spend made no withdrawal",
                token: "",
            },
            id_scheme: "",
            assets: options.assets,
            datasets: vec![&body::BLOCKS, &body::TRANSACTIONS, &body::INPUTS, &body::OUTPUTS, &TRANSFERS],
            cautions: Vec::new(),
        };
        Ok(Arc::new(Client { pool, network, checks: options.checks, params, checked_heads: Mutex::default() }))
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

    fn wallet(&self, id: Option<&str>, text: &str) -> Result<Wallet, NoWallet> {
        let network = id.and_then(Network::named).unwrap_or_else(|| descriptor::likeliest_network(text));
        let wallet = descriptor::wallet(text, network)?;
        if id.is_none() && wallet.branches.iter().any(|branch| branch.path.is_none()) {
            let cause = "without a *, it is one address, whose spelling depends on the chain; give that, or scan first";
            return Err(cause.to_owned().into());
        }
        Ok(wallet)
    }

    fn resembles_address(&self, text: &str) -> bool {
        text.len() >= 25 && !text.starts_with("0x") && !text.starts_with("0X") && const_hex::check(text).is_err()
    }

    fn tx_hash(&self, text: &str) -> Result<String, String> {
        hex_hash(text)
    }

    fn asset(&self, _contract: &str, _symbol: &str) -> Result<String, String> {
        Err("this chain has no tokens, so its only asset is `native`".to_owned())
    }

    #[cfg(any(test, fuzzing))]
    fn read_anything(&self, data: &[u8]) {
        read_anything(data);
    }
}

/// Takes a byte that picks the network, and a raw block.
#[cfg(any(test, fuzzing))]
fn read_anything(data: &[u8]) {
    use super::{Body, Checks, Select};

    let Some((choice, raw)) = data.split_first() else { return };
    let network = &NETWORKS[usize::from(*choice) % NETWORKS.len()];
    let hash = block::show(&block::double_sha256(&[raw.get(..80).unwrap_or_default()]));
    if let Ok(Some(alone)) = parsed::Parsed::unmined(raw.to_vec(), network) {
        let _ = (alone.movements(Select::Anyone, None), alone.without_witnesses());
    }
    let of_work = Checks::default().without(&[check::TRANSACTIONS]);
    for checks in [Checks::default(), of_work, Checks::none()] {
        if let Ok(block) = body::Block::verified(&const_hex::encode(raw), 1, &hash, network, &checks) {
            let _ = block.movements(Select::Everything);
            let _ =
                [&body::BLOCKS, &body::TRANSACTIONS, &body::INPUTS, &body::OUTPUTS].map(|dataset| block.rows(dataset));
        }
    }
}
