//! Chains of every family in one process, for the tests of whole stores.

use serde_json::{Value, json};

use crate::selection::{TOKEN, TRANSFER};
use crate::support::java_tron::{self, JavaTron, account, base58};
use crate::support::validator::{self, Validator};
use crate::support::{Action, Bitcoind, Keys, Node, Nodeos, Place, STRANGER, text, wait_until};

const BITCOIN_OWNERS: [u8; 4] = [1, 2, 3, 9];

/// One chain of each family, with the config and the lists that scan them. Its blocks are the same in every run.
pub struct Families {
    evm: Node,
    bitcoin: Bitcoind,
    has_all: bool,
}

impl Families {
    /// The three that it had.
    pub fn of_format_1(place: &Place, blocks: u64, webhook: &str) -> Self {
        let (evm, bitcoin, antelope) = (Node::start(place, blocks), Bitcoind::start(), Nodeos::start());
        let mut payments = Vec::new();
        for height in 1..=blocks {
            payments.push(bitcoin.pay(&[(1 + height as u8 % 3, 1000 + height)]));
            let spent = (height % 5 == 0).then(|| &payments[payments.len() - 4]);
            let withdrawal = spent.map(|coin| Bitcoind::spend(&[coin], &[(STRANGER, 600), (9, 300 + height)]));
            bitcoin.mine(&payments.last().into_iter().chain(&withdrawal).collect::<Vec<_>>());
            let from = if height % 7 == 0 { "hotwallet" } else { "alice" };
            antelope.mine(&Action::transfer(from, "exchange", height, &(height % 2).to_string()), &[]);
        }
        place.write("assets.csv", format!("contract\n{TOKEN}\n"));
        place.write("bitcoin.csv", BITCOIN_OWNERS.map(|owner| Bitcoind::address(owner) + "\n").concat());
        place.write("antelope.csv", "account,memo,label\nexchange,0,even\nexchange,1,odd\nhotwallet,,hot\n");
        let chains = [
            format!("name = 'antelope'\nrpc = '{}'\nwatch = 'antelope.csv'", antelope.url),
            format!("name = 'bitcoin'\nrpc = '{}'\nwatch = 'bitcoin.csv'\nconfirmations = 4", bitcoin.url),
            format!("name = 'evm'\nrpc = '{}'\nwatch = 'watch.csv'\nassets = 'assets.csv'", evm.url),
        ];
        let chains = chains.map(|chain| format!("[[chain]]\nfrom = 1\n{chain}\n")).concat();
        place.write("chaintap.toml", format!("{chains}[[relay]]\nwebhook = '{webhook}'\n"));
        Self { evm, bitcoin, has_all: false }
    }

    /// All five, with datasets, an ABI, a wallet and notices.
    pub fn start(place: &Place, blocks: u64, webhook: &str) -> Self {
        let older = Self::of_format_1(place, blocks, webhook);
        let (tron, solana) = (JavaTron::new(), Validator::with(&[]));
        for height in 1..=blocks {
            tron.mine(&[java_tron::Tx::trx(account(4), account(1), height).without_expiry()]);
            if solana_has(height) {
                let hash = bitcoin::base58::encode(&[height as u8; 32]);
                solana.fill(height, &[validator::Tx::sol("stranger", "customer", height)]);
                solana.edit(height, |block| block["blockhash"] = json!(hash)).finalize();
            }
        }
        place.write("tron.csv", base58(account(1)));
        place.write("solana.csv", validator::address("customer"));
        place.write("bitcoin.csv", place.read("bitcoin.csv") + &Keys::for_regtest(1).descriptor());
        place.write("token.abi", TRANSFER);
        let newer = [("solana", solana.url()), ("tron", tron.url())]
            .map(|(name, url)| format!("[[chain]]\nfrom = 1\nname = '{name}'\nrpc = '{url}'\nwatch = '{name}.csv'\n"));
        let config = (place.read("chaintap.toml") + &newer.concat())
            .replace("from = 1\n", "from = 1\nnotify-at = 1\ndatasets = 'blocks,transactions,transfers'\n")
            .replace("transfers'\nname = 'evm'", "transfers,logs,event_Transfer'\nname = 'evm'\nabi = 'token.abi'");
        place.write("chaintap.toml", config);
        Self { has_all: true, ..older }
    }

    /// Until all five are held as far as they are final, once they have so many blocks.
    #[track_caller]
    pub fn wait_for_checkpoints(place: &Place, blocks: u64) {
        wait_until("every chain", || {
            let status = place.whole_status();
            let state = |chain: &Value| json!([chain["checkpoint"], chain["backlog"]]);
            let reached: Value = status["chains"].as_array().into_iter().flatten().map(state).collect();
            reached == json!([3, 3, 10, 0, 2].map(|depth| [blocks - depth, 0]))
        });
    }

    /// Checks what stands confirmed once the chains have 45 blocks.
    pub fn assert_reported(&self, events: &[Value]) {
        let of = |chain: &str| events.iter().filter(|event| event["chain"] == chain).cloned().collect::<Vec<_>>();
        let sorted = |mut facts: Vec<Value>| {
            facts.sort_by_key(ToString::to_string);
            facts
        };
        let confirmed = |chain| {
            let confirmed = of(chain).into_iter().filter(|event| text(&event["type"]).ends_with("confirmed"));
            sorted(confirmed.map(|e| json!([e["type"], e["block_number"], e["address"], e["amount"]])).collect())
        };
        assert_eq!(confirmed("bitcoin"), sorted(self.bitcoin.truth(&BITCOIN_OWNERS, 42)));
        let paid = (1..=42).map(|at| json!(["deposit.confirmed", at, "exchange", at.to_string()]));
        let sent = (7..=42).step_by(7).map(|at| json!(["withdrawal.confirmed", at, "hotwallet", at.to_string()]));
        assert_eq!(confirmed("antelope"), sorted(paid.chain(sent).collect()));
        self.evm.assert_reported_of(&of("evm"), 1, 35, |paid| paid["kind"] != "internal" && paid["kind"] != "erc721");
        if self.has_all {
            let paid = |to: String| move |at: u64| json!(["deposit.confirmed", at, to, at.to_string()]);
            assert_eq!(confirmed("tron"), sorted((1..=43).map(paid(base58(account(1)))).collect()));
            let slots = (1..=45).filter(|slot| solana_has(*slot));
            assert_eq!(confirmed("solana"), sorted(slots.map(paid(validator::address("customer"))).collect()));
        }
    }
}

/// Its other slots are empty.
fn solana_has(slot: u64) -> bool {
    !slot.is_multiple_of(4)
}
