//! An Antelope node with traces, whose blocks a test writes. Each holds one transaction.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{serve, text};

/// So many blocks at the head are not irreversible.
const REVERSIBLE: usize = 3;
const EPOCH_SECONDS: i64 = 946_684_800;

#[derive(Clone)]
pub struct Action {
    account: &'static str,
    name: &'static str,
    actor: &'static str,
    data: Vec<u8>,
}

fn name(text: &str) -> [u8; 8] {
    let code = |(index, letter)| (".12345abcdefghijklmnopqrstuvwxyz".find(letter).unwrap() as u64) << (59 - 5 * index);
    (0..).zip(text.chars()).map(code).sum::<u64>().to_le_bytes()
}

fn digest(parts: &[&[u8]]) -> [u8; 32] {
    Sha256::digest(parts.concat()).into()
}

impl Action {
    /// A payment of EOS, in its smallest unit.
    pub fn transfer(from: &'static str, to: &str, amount: u64, memo: &str) -> Self {
        let quantity = [&amount.to_le_bytes()[..], b"\x04EOS\0\0\0\0"].concat();
        let data = [&name(from)[..], &name(to), &quantity, &[memo.len() as u8], memo.as_bytes()].concat();
        Self { account: "eosio.token", name: "transfer", actor: from, data }
    }

    /// New EOS for their issuer.
    pub fn issue(issuer: &'static str, amount: u64) -> Self {
        let payment = Self::transfer(issuer, issuer, amount, "");
        Self { name: "issue", data: payment.data[8..].to_vec(), ..payment }
    }

    fn packed(&self) -> Vec<u8> {
        let authorization = [&[1][..], &name(self.actor), &name("active")].concat();
        [&name(self.account)[..], &name(self.name), &authorization, &[self.data.len() as u8], &self.data].concat()
    }

    fn traced(&self) -> Value {
        json!({
            "receiver": self.account, "account": self.account, "action": self.name,
            "authorization": [{ "account": self.actor, "permission": "active" }], "data": const_hex::encode(&self.data),
        })
    }
}

#[derive(Default)]
struct State {
    /// Each block with its trace, from block 1 on.
    blocks: Vec<(Value, Value)>,
}

pub struct Nodeos {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Nodeos {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let url = serve(move |path, _, body| {
            let (status, answer) = shared.lock().unwrap().answer(path, &serde_json::from_slice(body).unwrap());
            (status, answer.to_string())
        });
        Self { url, state }
    }

    /// Mines a transaction of one action, which sends the `inline` ones. Returns the new block's height.
    pub fn mine(&self, action: &Action, inline: &[Action]) -> u64 {
        let blocks = &mut self.state.lock().unwrap().blocks;
        let number = blocks.len() as u32 + 1;
        let previous = blocks.last().map_or(vec![0; 32], |(block, _)| const_hex::decode(text(&block["id"])).unwrap());
        let packed = [&number.to_le_bytes()[..], &[0; 10], &[1], &action.packed(), &[0]].concat();
        assert!(packed.len() < 128, "its length must fit one byte");
        let content = digest(&[&[0, packed.len() as u8], &packed, &digest(&[&[0, 0]])]);
        let root = digest(&[&[0, 1, 0, 0, 0, 1], &content]);
        let mut id = digest(&[&(2 * number).to_le_bytes(), &name("eosio"), &[0; 2], &previous, &root, &[0; 32 + 6]]);
        id[..4].copy_from_slice(&number.to_be_bytes());

        let hex = |bytes: &[u8]| const_hex::encode(bytes);
        let trx = json!({
            "signatures": [], "compression": "none", "packed_context_free_data": "", "packed_trx": hex(&packed),
        });
        let block = json!({
            "id": hex(&id), "previous": hex(&previous), "producer": "eosio", "confirmed": 0, "schedule_version": 0,
            "timestamp": jiff::Timestamp::from_second(EPOCH_SECONDS + i64::from(number)).unwrap().to_string(),
            "transaction_mroot": hex(&root), "action_mroot": hex(&[0; 32]),
            "transactions": [{ "status": "executed", "cpu_usage_us": 1, "net_usage_words": 1, "trx": trx }],
        });
        let actions: Vec<_> = [action].into_iter().chain(inline).map(Action::traced).collect();
        let traced = json!({ "id": hex(&digest(&[&packed])), "status": "executed", "actions": actions });
        blocks.push((block, json!({ "id": hex(&id), "transactions": [traced] })));
        number.into()
    }
}

impl State {
    fn answer(&self, path: &str, body: &Value) -> (u16, Value) {
        let height = body["block_num"].as_u64().or(text(&body["block_num_or_id"]).parse().ok()).unwrap_or(1);
        match (path, self.blocks.get((height as usize).wrapping_sub(1))) {
            ("/v1/chain/get_info", _) => {
                let (head, irreversible) = (self.blocks.len(), self.blocks.len().saturating_sub(REVERSIBLE));
                let (chain_id, head_id) = ("ab".repeat(32), &self.blocks[head - 1].0["id"]);
                let info = json!({
                    "chain_id": chain_id, "head_block_num": head, "head_block_id": head_id,
                    "last_irreversible_block_num": irreversible,
                });
                (200, info)
            }
            ("/v1/chain/get_block", Some((block, _))) => (200, block.clone()),
            ("/v1/trace_api/get_block", Some((_, trace))) => (200, trace.clone()),
            ("/v1/chain/get_block" | "/v1/trace_api/get_block", None) => {
                (400, json!({ "error": { "code": 3_100_002 } }))
            }
            _ => (404, json!({ "message": "Not Found" })),
        }
    }
}
