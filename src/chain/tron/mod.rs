//! Tron, through java-tron's HTTP API.
//!
//! A block's id proves its transactions, and so every payment of TRX or TRC-10 that one makes itself. Nothing proves
//! their infos, which hold every transfer of a contract's token.

mod account;
mod block;
mod body;
mod check;
mod client;
mod contract;
mod datasets;
mod header;
mod infos;
mod internal;
mod log;
mod network;
mod protobuf;
mod reply;
mod ret;
#[cfg(test)]
mod tests;
mod token;
mod transaction;
mod transfers;
mod usdt;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::account::Account;
use self::client::Client;
use self::network::{Network, Rules, short_id};
use self::token::Token;
use super::extended::account_wallet;
use super::{Chain, ChainParams, Check, Family, NoWallet, Options, Unseen, hex_hash};
use crate::abi;
use crate::dataset::TRANSFERS;
use crate::mention::Setting;
use crate::model::{Address, Denomination, Identity};
use crate::pool::{EndpointId, Fault, Pool};
use crate::watch::Assets;
use crate::watch::Wallet;

/// Of SHA-256.
type Hash = [u8; 32];
/// The virtual machine's unit, big-endian.
type Word = [u8; 32];

/// The family whose nodes answer at `/wallet`. A chain's id is that of its block 0.
pub struct Tron;

#[async_trait]
impl Family for Tron {
    fn name(&self) -> &'static str {
        "tron"
    }

    fn checks(&self) -> &'static [Check] {
        check::ALL
    }

    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault> {
        Ok(Identity { family: self.name().to_owned(), id: client::network_id(pool, endpoint).await?, genesis: None })
    }

    async fn refuse_guise(&self, pool: &Pool, endpoint: EndpointId, passed_for: &Identity) -> Result<(), String> {
        client::refuse_json_rpc(pool, endpoint, passed_for).await
    }

    fn chain_name(&self, id: &str) -> String {
        Network::of(id).map_or_else(|| format!("tron-{}", short_id(id)), |network| network.name.to_owned())
    }

    fn coin(&self, _id: &str) -> Option<Denomination> {
        Some(Denomination::new("TRX", 6))
    }

    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String> {
        options.refuse_dialect()?;
        let rules = Rules::new(id, &options);
        let params = ChainParams {
            block_time: Duration::from_secs(3),
            has_fixed_slots: true,
            least_poll: Duration::ZERO,
            stall_after: Duration::from_mins(5),
            typical_block_bytes: 256 << 10,
            confirmations: options.confirmations,
            has_unproved_transfers: true,
            unseen: Unseen {
                coin: "a contract's own staking, or a trade on the protocol's exchange",
                token: "a token that rebases or takes a fee, or a TRC-10 token's issue or trade",
            },
            id_scheme: "",
            datasets: vec![&datasets::BLOCKS, &datasets::TRANSACTIONS, &datasets::LOGS, &TRANSFERS],
            cautions: cautions(&rules, &options.assets),
            assets: options.assets,
        };
        Ok(Arc::new(Client::new(pool, rules, params)))
    }

    fn address(&self, _id: Option<&str>, text: &str) -> Result<Address, String> {
        Account::parse(text).map(Account::address)
    }

    fn wallet(&self, _id: Option<&str>, text: &str) -> Result<Wallet, NoWallet> {
        account_wallet(text, |account| Account::of_contract(account.into()).address())
    }

    fn resembles_address(&self, text: &str) -> bool {
        Account::resembles(text)
    }

    fn tx_hash(&self, text: &str) -> Result<String, String> {
        hex_hash(text)
    }

    fn asset(&self, contract: &str, _symbol: &str) -> Result<String, String> {
        let is_short_number = contract.len() < 20 && contract.starts_with(|letter: char| letter.is_ascii_digit());
        match is_short_number {
            true => Token::parse(contract).map(|token| token.to_string()),
            false => Account::parse(contract).map(|account| account.to_string()),
        }
    }

    fn abi_addresses(&self) -> Option<abi::Addresses> {
        Some(abi::Addresses::Own(|bytes| Account::of_contract(bytes).to_string()))
    }

    #[cfg(any(test, fuzzing))]
    fn read_anything(&self, data: &[u8]) {
        read_anything(data);
    }
}

/// What a scan with these settings does not cover.
fn cautions(rules: &Rules, assets: &Assets) -> Vec<String> {
    let mut cautions = Vec::new();
    if !rules.reads_internal {
        let give = Setting::Traces.give();
        cautions.push(format!("internal transfers (TRX and TRC-10 sent by contracts) are not covered; {give}"));
    }
    cautions.extend(super::unlisted_tokens_caution(assets));
    if !rules.has_quorum {
        cautions.push(format!(
            "no hash covers a TRC-20 transfer, so its events say verified: false; use {} with nodes of different \
             operators",
            Setting::Quorum
        ));
    }
    cautions
}

/// Takes the bytes as a transaction's own, and also as a block's JSON with its infos' after a NUL.
#[cfg(any(test, fuzzing))]
fn read_anything(data: &[u8]) {
    use serde_json::json;

    use super::list::List;
    use super::{Body, Checks, Select};
    use crate::pool::Reply;

    let zero = "0".repeat(64);
    let transactions = json!([{ "txID": zero, "raw_data_hex": const_hex::encode(data) }]);
    let around =
        json!({ "blockID": zero, "block_header": { "raw_data": { "number": 1 } }, "transactions": transactions });
    let mut replies = data.split(|byte| *byte == 0).map(Reply::ok);
    let blocks = [Reply::ok(around.to_string()), replies.next().expect("a first part")];
    let infos = replies.next().unwrap_or_else(|| Reply::ok("[]"));
    for (block, checks) in blocks.iter().flat_map(|block| [(block, Checks::default()), (block, Checks::none())]) {
        let rules = Arc::new(Rules { checks, reads_internal: true, has_quorum: true, ..Rules::default() });
        let _ = (|| {
            let block = Arc::new(block::Block::verified(&reply::parse(block)?, &rules)?);
            let infos = infos::verified(&reply::parse::<List<_>>(&infos)?, &block, &rules)?;
            let body = body::Executed { rules: rules.clone(), block, infos };
            let _ = [&datasets::BLOCKS, &datasets::TRANSACTIONS, &datasets::LOGS].map(|dataset| body.rows(dataset));
            let _ = body.premises();
            body.movements(Select::Everything)
        })();
    }
}
