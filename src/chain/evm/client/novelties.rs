//! Transactions whose fields do not give their bytes, as those of a type that a fork has just brought.
//!
//! They stop no scan. But a node could make one up to be excused from a root, so such a block is read twice.

use alloy_primitives::keccak256;
use serde_json::json;

use super::{Client, quantity};
use crate::chain::evm::block::Block;
use crate::chain::evm::body::Executed;
use crate::chain::evm::check;
use crate::chain::evm::dialect::Provable;
use crate::chain::evm::hex::Hex;
use crate::chain::jsonrpc::{self, request};
use crate::chain::{Body, Proof, Select, Warnings};
use crate::mention::Setting;
use crate::model::{Concern, Warning};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Reply, Route};

/// What has been said of each type, and of whether its blocks were proved.
#[derive(Default)]
pub struct Novelties(Warnings<(u8, bool)>);

impl Novelties {
    /// Logs a warning for each type in this block that has not had one yet.
    pub fn note(&self, Executed { block, proof, rules, .. }: &Executed) {
        let is_whole = *proof != Proof::Partial;
        let is_provable = block.dialect.provable == Provable::Everything;
        let opaque = block.opaque(rules);
        for index in block.rooted.clone().filter(|_| is_provable) {
            let tx = &block.transactions[index];
            let what = match (tx.layout, opaque.contains(&index)) {
                (Some(_), false) => continue,
                (Some(_), true) => "can be proved only by its raw bytes, which no endpoint gives",
                (None, _) => "is unknown, so a payment of its own other than its value would be missed",
            };
            let cost = if is_whole { "its value says" } else { "all transfers of its blocks say" };
            let cure = if tx.layout.is_some() { "add a node that does" } else { "look for a newer chaintap" };
            self.0.raise((tx.kind, is_whole), || {
                let (kind, height) = (tx.kind, block.header.number);
                let cause =
                    format!("transaction type {kind:#x} (in block {height}) {what}; {cost} verified: false; {cure}");
                let next_step = format!("until then, use {} with nodes of different operators", Setting::Quorum);
                Warning { concern: Concern::Unproved, cause, next_step }
            });
        }
    }

    /// All that were logged so far, in the order of the types.
    pub fn warnings(&self) -> Vec<Warning> {
        self.0.all()
    }
}

impl Client {
    /// Proves the transactions root, if the nodes give the bytes that are lacking for it.
    pub(super) async fn supply_opaque(&self, block: &mut Block, source: EndpointId, route: Route) -> Result<(), Fault> {
        let opaque = block.opaque(&self.rules);
        for index in &opaque {
            let Some(raw) = self.raw(block, *index, route).await? else { return Ok(()) };
            // A payment that passed for another type would be taken on the node's word.
            if raw.first() != Some(&block.transactions[*index].kind) {
                return Err(self
                    .pool
                    .blame(source, check::TRANSACTIONS.failed("a transaction is not of its named type")));
            }
            block.supply_raw(*index, &raw);
        }
        if opaque.is_empty() {
            Ok(())
        } else {
            block.check_transactions(&self.rules).map_err(|f| self.pool.blame(source, f))
        }
    }

    /// `None` if the nodes answer, but not with the bytes.
    async fn raw(&self, block: &Block, index: usize, route: Route) -> Result<Option<Vec<u8>>, Fault> {
        let (hash, position) = (block.transactions[index].hash, quantity(index as u64));
        let check = move |reply: &Reply| {
            let mut raw = Vec::new();
            jsonrpc::result::<Hex>(reply)?.append_to(&mut raw)?;
            (keccak256(&raw) == hash).then_some(raw).ok_or_else(|| FaultKind::Absent.because("other raw bytes"))
        };
        for request in [
            request("eth_getRawTransactionByBlockHashAndIndex", json!([block.header.hash.to_string(), position])),
            request("eth_getRawTransactionByHash", json!([hash.to_string()])),
            request("eth_getRawTransactionByBlockNumberAndIndex", json!([quantity(block.header.number), position])),
        ] {
            match self.pool.call(route.attempts(3).with_substitute(), request, check).await {
                Ok(raw) => return Ok(Some(raw.value)),
                Err(fault) if matches!(fault.kind, FaultKind::Unreachable | FaultKind::TimedOut) => return Err(fault),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// Takes a block that no root proves once two readings agree: those of two endpoints, where two give one.
    pub(super) async fn read_again(&self, first: Answer<Executed>, route: Route) -> Result<Answer<Executed>, Fault> {
        let view = |Answer { value, .. }: &Answer<Executed>| {
            value.movements(Select::Everything).map(|movements| (value.block.header.hash, movements.transfers))
        };
        let (mut views, mut fault) = (Vec::new(), None);
        // The first reading may be made of several endpoints' replies, so it stands for none of them.
        for endpoint in self.pool.endpoints_for(route) {
            match self.read(first.value.block.header.number, route.only(endpoint)).await {
                Ok(again) if again.value.proof != Proof::Partial => return Ok(again),
                Ok(again) => match view(&again)? {
                    seen if views.contains(&seen) => return Ok(again),
                    new => views.push(new),
                },
                Err(failure) => fault = Some(failure),
            }
        }
        match (&views[..], fault) {
            // The endpoint that would contradict it may answer the next time.
            (_, Some(fault)) if fault.kind.may_pass() => Err(fault),
            ([only], _) if *only == view(&first)? => Ok(first),
            ([], Some(fault)) => Err(fault),
            _ => {
                Err(FaultKind::Unknown.because("two readings of a block that no root proves differ in their transfers"))
            }
        }
    }
}
