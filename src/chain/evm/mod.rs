//! Ethereum and the chains that speak its JSON-RPC.

mod account;
mod block;
mod body;
mod check;
mod client;
mod datasets;
mod dialect;
mod dialects;
mod fees;
mod header;
mod hex;
mod keccak;
mod layout;
mod movements;
mod profile;
mod receipts;
mod retryable;
mod rlp;
mod rules;
mod sender;
#[cfg(test)]
mod tests;
mod tokens;
mod traces;
mod transaction;
mod transfers;
mod trie;
mod wire;
mod wrapped;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use self::client::Client;
use self::dialect::{Provable, Unsigned};
use self::header::HeaderForm;
use self::profile::{Finality, Profile};
use self::rules::Rules;
use super::extended::account_wallet;
use super::{Chain, ChainParams, Check, Family, NoWallet, Options, Unseen, hex_hash, jsonrpc, malformed};
use crate::abi;
use crate::dataset::TRANSFERS;
use crate::mention::Setting;
use crate::model::{Address, Denomination, Identity};
use crate::pool::{EndpointId, Fault, Pool, Route};
use crate::watch::Assets;
use crate::watch::Wallet;

/// The family whose nodes take Ethereum's calls. A chain's id is its `eth_chainId` in decimal.
pub struct Evm;

#[async_trait]
impl Family for Evm {
    fn name(&self) -> &'static str {
        "evm"
    }

    fn checks(&self) -> &'static [Check] {
        check::ALL
    }

    fn dialects(&self) -> Vec<&'static str> {
        rules::dialect_names()
    }

    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault> {
        let id = jsonrpc::introduce(pool, endpoint, "eth_chainId", json!([])).await?;
        let id = id.parse::<alloy_primitives::U64>().map_err(malformed)?;
        let genesis = client::tagged(pool, "0x0", Route::probe(endpoint).attempts(3)).await.ok();
        let genesis = genesis.filter(|header| header.number == 0).map(|header| header.hash.to_string());
        Ok(Identity { family: self.name().to_owned(), id: id.to_string(), genesis })
    }

    fn chain_name(&self, id: &str) -> String {
        let built_in = id.parse().ok().map(|id| Profile::of(id).name).filter(|name| !name.is_empty());
        built_in.map_or(format!("evm-{id}"), str::to_owned)
    }

    fn coin(&self, id: &str) -> Option<Denomination> {
        Some(Denomination::new(Profile::of(id.parse().ok()?).native_symbol, 18))
    }

    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String> {
        let rules = Arc::new(Rules::new(id.parse().map_err(|_| format!("{id} is no chain id"))?, &options)?);
        let Rules { profile, dialect, .. } = *rules;
        let traces = options.traces.unwrap_or(false);
        let mut datasets =
            vec![&datasets::BLOCKS, &datasets::TRANSACTIONS, &datasets::LOGS, &TRANSFERS, &datasets::WITHDRAWALS];
        datasets.extend(traces.then_some(&datasets::TRACES));
        let cautions = cautions(&rules, traces, &options.assets);
        let stall_minutes = match profile.finality {
            Finality::AtOnce => 5,
            Finality::Tag(minutes) => minutes,
        };
        let has_unrooted = matches!(dialect.unsigned, Unsigned::StateSync | Unsigned::System)
            || dialect.header == HeaderForm::Avalanche;
        let params = ChainParams {
            block_time: Duration::from_millis(profile.block_millis),
            has_fixed_slots: false,
            least_poll: Duration::ZERO,
            stall_after: Duration::from_mins(stall_minutes),
            typical_block_bytes: 1 << 20,
            confirmations: options.confirmations.or(is_final_at_once(&rules).then_some(1)),
            has_unproved_transfers: traces || has_unrooted || !rules.checks.are_complete(),
            unseen: Unseen {
                coin: "a payment by the protocol itself, such as a block reward",
                token: "a token that rebases, takes a fee or mints without a Transfer log",
            },
            id_scheme: "",
            assets: options.assets,
            datasets,
            cautions,
        };
        Ok(Arc::new(Client::new(pool, rules, params, traces)))
    }

    fn address(&self, _id: Option<&str>, text: &str) -> Result<Address, String> {
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
        let digits = digits.ok_or("an EVM address is 0x and 40 hex digits")?;
        if digits.len() != 40 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(format!(
                "0x must be followed by 40 hex digits, not by these {} characters",
                digits.chars().count()
            ));
        }
        let address: alloy_primitives::Address = digits.parse().map_err(|error| format!("{error}"))?;
        let has = |case: fn(&u8) -> bool| digits.as_bytes().iter().any(case);
        if has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase) && address.to_checksum(None)[2..] != *digits {
            return Err(
                "its EIP-55 checksum (the mix of capitals) is wrong, which points to a typing mistake".to_owned()
            );
        }
        Ok(transfers::canonical(address))
    }

    fn wallet(&self, _id: Option<&str>, text: &str) -> Result<Wallet, NoWallet> {
        account_wallet(text, transfers::canonical)
    }

    fn resembles_address(&self, text: &str) -> bool {
        text.starts_with("0x") || text.starts_with("0X")
    }

    fn tx_hash(&self, text: &str) -> Result<String, String> {
        Ok(format!("0x{}", hex_hash(text)?))
    }

    fn asset(&self, contract: &str, _symbol: &str) -> Result<String, String> {
        Ok(self.address(None, contract)?.text)
    }

    fn abi_addresses(&self) -> Option<abi::Addresses> {
        Some(abi::Addresses::Ethereum)
    }

    #[cfg(any(test, fuzzing))]
    fn read_anything(&self, data: &[u8]) {
        read_anything(data);
    }
}

/// Avalanche's blocks are final at once too. Its tag only waits for the header that proves their receipts.
fn is_final_at_once(rules: &Rules) -> bool {
    matches!(rules.profile.finality, Finality::AtOnce)
        || (rules.dialect.header == HeaderForm::Avalanche && !rules.checks.include(check::RECEIPTS))
}

/// What a scan with these settings does not cover.
fn cautions(rules: &Rules, traces: bool, assets: &Assets) -> Vec<String> {
    let mut cautions = Vec::new();
    if !traces {
        let give = Setting::Traces.give();
        cautions.push(format!("internal transfers (coins sent by contracts) are not covered; {give} to include them"));
    }
    cautions.extend(super::unlisted_tokens_caution(assets));
    cautions.extend(rules.dialect.caution.map(str::to_owned));
    if rules.dialect.provable != Provable::Everything {
        cautions.push(format!(
            "this network's blocks cannot be proved from a node's replies, so events say verified: false; \
             use {} with nodes of different operators",
            Setting::Quorum
        ));
    }
    cautions
}

/// Takes the replies for a block, its receipts and its traces, with a NUL after each.
#[cfg(any(test, fuzzing))]
fn read_anything(data: &[u8]) {
    use super::list::List;
    use super::{Body, Checks, Select};

    let mut replies = data.split(|byte| *byte == 0).chain([&[][..]; 2]).map(crate::pool::Reply::ok);
    let [block, receipts, traces] = std::array::from_fn(|_| replies.next().expect("three parts"));
    let _ = jsonrpc::batch_results(&block, 3);
    let ids = [1, 10, 42161, 137, 43114, 100, 324, 901, 5000, 42220, 999, 8217];
    for checks in [Checks::default(), Checks::none()] {
        let rules = Arc::new(
            Rules::new(ids[data.len() % ids.len()], &Options { checks, ..Options::default() })
                .expect("no dialect is named"),
        );
        let _ = (|| {
            let block = block::Block::verified(&jsonrpc::filled(&block)?, &rules)?;
            let receipts = receipts::Receipts::verified(&jsonrpc::filled::<List<_>>(&receipts)?, &block, &rules)?;
            let calls = jsonrpc::deep_result::<List<_>>(&traces)
                .and_then(|t| traces::Traces::from_calls(&t, &block, &receipts));
            let flat = || traces::Traces::from_flat(&jsonrpc::result::<List<_>>(&traces)?, &block, &receipts);
            let traces = calls.or_else(|_| flat()).unwrap_or_default();
            let body = body::Executed::new(rules.clone(), Arc::new(block), Arc::new(receipts), traces);
            let all = [
                &datasets::BLOCKS,
                &datasets::TRANSACTIONS,
                &datasets::LOGS,
                &datasets::WITHDRAWALS,
                &datasets::TRACES,
            ];
            let _ = all.map(|dataset| body.rows(dataset));
            body.movements(Select::Everything)
        })();
    }
}
