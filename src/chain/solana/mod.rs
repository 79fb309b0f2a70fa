//! Solana, through a validator's JSON-RPC. A height is a slot, which may be empty.
//!
//! Amounts are the differences between the balances before and after a transaction, so no program can hide or fake a
//! deposit. No hash covers those balances: the checks catch a damaged reply, and only a quorum catches a careful liar.

mod attempts;
mod audit;
mod balances;
mod block;
mod body;
mod changes;
mod check;
mod client;
mod continuity;
mod datasets;
mod execution;
mod header;
mod key;
mod memo;
mod network;
mod programs;
mod reply;
mod rewards;
mod signed;
#[cfg(test)]
mod tests;
mod transaction;
mod transfers;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use self::client::Client;
use self::key::{Key, Signature};
use self::network::Rules;
use super::{Chain, ChainParams, Check, Family, Options, Unseen, jsonrpc, unlisted_tokens_caution};
use crate::dataset::TRANSFERS;
use crate::mention::Setting;
use crate::model::{Address, Denomination, Identity};
use crate::pool::{EndpointId, Fault, Pool};

/// The family whose nodes answer `getGenesisHash`. That hash is a chain's id.
pub struct Solana;

#[async_trait]
impl Family for Solana {
    fn name(&self) -> &'static str {
        "solana"
    }

    fn checks(&self) -> &'static [Check] {
        check::ALL
    }

    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault> {
        let genesis =
            Key::from_reply(jsonrpc::introduce(pool, endpoint, "getGenesisHash", json!([])).await?.as_bytes())?;
        Ok(Identity { family: self.name().to_owned(), id: genesis.to_string(), genesis: None })
    }

    fn chain_name(&self, id: &str) -> String {
        network::name(id)
    }

    fn coin(&self, _id: &str) -> Option<Denomination> {
        Some(Denomination::new("SOL", 9))
    }

    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String> {
        options.refuse_dialect()?;
        if options.traces == Some(true) {
            return Err(format!(
                "Solana needs no traces, since balances show every payment; leave out {}",
                Setting::Traces
            ));
        }
        let rules = Rules::new(id, &options);
        let params = ChainParams {
            block_time: Duration::from_millis(400),
            has_fixed_slots: false,
            least_poll: Duration::ZERO,
            stall_after: Duration::from_mins(5),
            typical_block_bytes: 1 << 20,
            confirmations: options.confirmations,
            has_unproved_transfers: true,
            unseen: Unseen {
                coin: "a block that a node has served in part",
                token: "a confidential balance, or a block that a node has served in part",
            },
            id_scheme: "",
            datasets: vec![&datasets::BLOCKS, &datasets::TRANSACTIONS, &TRANSFERS],
            cautions: cautions(&options),
            assets: options.assets,
        };
        Ok(Arc::new(Client::new(pool, rules, params)))
    }

    fn address(&self, _id: Option<&str>, text: &str) -> Result<Address, String> {
        Key::parse(text).map(Key::address)
    }

    fn resembles_address(&self, text: &str) -> bool {
        Key::resembles(text)
    }

    fn tx_hash(&self, text: &str) -> Result<String, String> {
        Signature::parse(text).map(|signature| signature.to_string())
    }

    fn asset(&self, contract: &str, _symbol: &str) -> Result<String, String> {
        Key::parse(contract).map(|mint| mint.to_string())
    }

    #[cfg(any(test, fuzzing))]
    fn read_anything(&self, data: &[u8]) {
        read_anything(data);
    }
}

/// What a scan with these settings does not cover.
fn cautions(options: &Options) -> Vec<String> {
    let unproved = (!options.has_quorum).then(|| {
        format!(
            "no hash covers a balance, so every event says verified: false; use {} with nodes of different operators",
            Setting::Quorum
        )
    });
    unlisted_tokens_caution(&options.assets).into_iter().chain(unproved).collect()
}

/// Takes the bytes as a transaction's own, and also as a reply with a block.
#[cfg(any(test, fuzzing))]
fn read_anything(data: &[u8]) {
    use super::{Body, Checks, Select};
    use crate::pool::Reply;

    if let Ok(signed) = signed::Signed::read(data) {
        let _ = signed.verify();
    }
    for checks in [Checks::default(), Checks::none()] {
        let rules = Arc::new(Rules { checks, has_quorum: true, ..Rules::default() });
        let read = |json: &mut super::json::Json| block::Block::read(json, crate::model::MAX_HEIGHT, &rules);
        let Ok(Some(block)) = reply::open(&Reply::ok(data), reply::Commitment::Confirmed, read) else { continue };
        let body = body::Served { block, rules, audit: Arc::default() };
        let _ = [&datasets::BLOCKS, &datasets::TRANSACTIONS].map(|dataset| body.rows(dataset));
        let _ = (body.premises(), body.movements(Select::Everything));
    }
}
