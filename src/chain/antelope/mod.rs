//! Antelope: EOS (Vaulta), WAX and Telos.

mod balances;
mod block;
mod body;
mod check;
mod client;
mod header;
mod name;
#[cfg(test)]
mod tests;
mod token;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::client::Client;
use self::name::Name;
use super::{Chain, ChainParams, Check, Checks, Family, Options, Unseen, hex_hash};
use crate::dataset::TRANSFERS;
use crate::mention::Setting;
use crate::model::{Address, Denomination, Identity};
use crate::pool::{EndpointId, Fault, Pool, Route};
use crate::watch::{Asset, Assets};

/// What is built in of a chain.
struct Profile {
    /// The start of its id.
    id_prefix: &'static str,
    /// `None` for a chain that is not known.
    name: Option<&'static str>,
    /// Its own tokens.
    tokens: &'static [Token],
}

/// A token that is reported without being listed.
struct Token {
    /// As `contract:SYMBOL`.
    asset: &'static str,
    precision: u8,
}

const EOS: Token = Token { asset: "eosio.token:EOS", precision: 4 };
const VAULTA: Token = Token { asset: "core.vaulta:A", precision: 4 };
const WAX: Token = Token { asset: "eosio.token:WAX", precision: 8 };
const TLOS: Token = Token { asset: "eosio.token:TLOS", precision: 4 };
const SYS: Token = Token { asset: "eosio.token:SYS", precision: 4 };

const PROFILES: [Profile; 4] = [
    Profile { id_prefix: "aca376f206b8fc25", name: Some("eos"), tokens: &[EOS, VAULTA] },
    Profile { id_prefix: "1064487b3cd1a897", name: Some("wax"), tokens: &[WAX] },
    Profile { id_prefix: "4667b205c6838ef7", name: Some("telos"), tokens: &[TLOS] },
    // Any other chain, most likely one for tests.
    Profile { id_prefix: "", name: None, tokens: &[EOS, SYS, VAULTA] },
];

impl Profile {
    fn of(id: &str) -> &'static Self {
        PROFILES.iter().find(|profile| id.starts_with(profile.id_prefix)).expect("the last profile fits every id")
    }

    /// What is reported when the user lists no assets.
    fn own_assets(&self) -> Assets {
        let listing = |token: &Token| Asset {
            symbol: token.asset.split_once(':').map(|(_, symbol)| symbol.to_owned()),
            decimals: Some(token.precision),
            ..Asset::default()
        };
        Assets::only(self.tokens.iter().map(|token| (token.asset.to_owned(), listing(token))))
    }
}

fn is_symbol(text: &str) -> bool {
    (1..=7).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// How the blocks of one chain are read.
struct Rules {
    checks: Checks,
    /// The contracts whose tokens are reported.
    contracts: BTreeSet<Name>,
}

/// The family whose nodes answer at `/v1/chain`. A chain's id is the hex of its `chain_id`.
pub struct Antelope;

#[async_trait]
impl Family for Antelope {
    fn name(&self) -> &'static str {
        "antelope"
    }

    fn checks(&self) -> &'static [Check] {
        check::ALL
    }

    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault> {
        let id = client::info(pool, Route::probe(endpoint).attempts(1)).await?.chain_id;
        Ok(Identity { family: self.name().to_owned(), id, genesis: None })
    }

    fn chain_name(&self, id: &str) -> String {
        Profile::of(id).name.map_or_else(|| format!("antelope-{id:.8}"), str::to_owned)
    }

    fn coin(&self, _id: &str) -> Option<Denomination> {
        None
    }

    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String> {
        options.refuse_dialect()?;
        let profile = Profile::of(id);
        let traces = options.traces.unwrap_or(true);
        let cautions = cautions(profile, traces, &options.assets);
        let assets = if options.assets.reports_all() { profile.own_assets() } else { options.assets };
        let contracts = assets.iter().filter_map(|(asset, _)| Name::parse(asset.split_once(':')?.0)).collect();
        let params = ChainParams {
            block_time: Duration::from_millis(500),
            has_fixed_slots: false,
            least_poll: Duration::ZERO,
            stall_after: Duration::from_mins(5),
            typical_block_bytes: 1 << 20,
            confirmations: options.confirmations,
            has_unproved_transfers: traces || !options.checks.are_complete(),
            // An action's position among a transaction's differs with inline ones and without.
            unseen: Unseen {
                coin: "",
                token: "a token that changes balances by other actions than transfer, issue and retire",
            },
            id_scheme: if traces { "with traces" } else { "with --no-traces" },
            assets,
            datasets: vec![&body::BLOCKS, &body::TRANSACTIONS, &body::ACTIONS, &TRANSFERS],
            cautions,
        };
        Ok(Arc::new(Client {
            pool,
            rules: Arc::new(Rules { checks: options.checks, contracts }),
            params,
            reads_traces: traces,
        }))
    }

    fn address(&self, _id: Option<&str>, text: &str) -> Result<Address, String> {
        let name = Name::parse(&text.to_ascii_lowercase()).filter(|_| !text.is_empty() && !text.ends_with('.'));
        name.map(Name::address)
            .ok_or_else(|| "an account has up to 12 of a to z, 1 to 5 and dots, with no dot last".to_owned())
    }

    fn resembles_address(&self, text: &str) -> bool {
        text.len() < 20 && !text.starts_with("0x")
    }

    fn tx_hash(&self, text: &str) -> Result<String, String> {
        hex_hash(text)
    }

    fn asset(&self, contract: &str, symbol: &str) -> Result<String, String> {
        let (contract, symbol) = contract.split_once(':').unwrap_or((contract, symbol));
        match symbol.to_ascii_uppercase() {
            symbol if is_symbol(&symbol) => Ok(format!("{}:{symbol}", self.address(None, contract)?.text)),
            _ => Err("one contract can hold many tokens, so it needs a symbol of 1 to 7 letters beside it".to_owned()),
        }
    }

    #[cfg(any(test, fuzzing))]
    fn read_anything(&self, data: &[u8]) {
        read_anything(data);
    }
}

/// What a scan with these settings does not cover.
fn cautions(profile: &Profile, traces: bool, assets: &Assets) -> Vec<String> {
    let mut cautions = Vec::new();
    if !traces {
        let uncovered = "inline and deferred transfers (payouts by contracts, multisigs, swaps)";
        cautions.push(format!("without traces, {uncovered} are not covered"));
    }
    if profile.name.is_none() && assets.reports_all() {
        cautions.push(format!(
            "this chain is not built in, so only EOS, SYS and A are reported; list its tokens with {}",
            Setting::Assets
        ));
    }
    let lists_own = assets.iter().any(|(listed, _)| profile.tokens.iter().any(|own| listed == own.asset));
    if profile.name.is_some() && !assets.reports_all() && !lists_own {
        let cure = "list it as eosio.token with its symbol";
        cautions.push(format!("the assets file leaves out the chain's own token, so that is not reported; {cure}"));
    }
    cautions
}

/// Takes a block's JSON, and after a NUL its trace's.
#[cfg(any(test, fuzzing))]
fn read_anything(data: &[u8]) {
    use super::{Body, Select};

    let mut replies = data.split(|byte| *byte == 0).map(crate::pool::Reply::ok);
    let (block, trace) = (replies.next().expect("a first part"), replies.next());
    for checks in [Checks::default(), Checks::none()] {
        let Ok((header, packed)) = wire::parse(&block).and_then(|block| block::verified(&block, &checks)) else {
            continue;
        };
        let traced =
            trace.as_ref().and_then(|trace| block::with_trace(&header, &packed, &wire::parse(trace).ok()?).ok());
        let rules = Arc::new(Rules { checks, contracts: BTreeSet::new() });
        let body = body::Block { rules, header: Arc::new(header), transactions: traced.unwrap_or(packed) };
        let _ = body.movements(Select::Everything);
        let _ = [&body::BLOCKS, &body::TRANSACTIONS, &body::ACTIONS].map(|dataset| body.rows(dataset));
    }
}
