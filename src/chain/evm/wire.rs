//! Blocks and receipts as nodes send them.

use serde::Deserialize;

use super::hex::Hex;
use crate::chain::list::List;

/// `T` is a whole transaction, or ignored where only the header is wanted.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a, T: Deserialize<'de> + Default"))]
pub struct Block<'a, T> {
    pub hash: Hex<'a>,
    pub parent_hash: Hex<'a>,
    pub sha3_uncles: Hex<'a>,
    pub miner: Hex<'a>,
    pub author: Hex<'a>,
    pub state_root: Hex<'a>,
    pub transactions_root: Hex<'a>,
    pub receipts_root: Hex<'a>,
    pub logs_bloom: Hex<'a>,
    pub difficulty: Hex<'a>,
    pub number: Hex<'a>,
    pub gas_limit: Hex<'a>,
    pub gas_used: Hex<'a>,
    pub timestamp: Hex<'a>,
    pub extra_data: Hex<'a>,
    pub mix_hash: Hex<'a>,
    pub nonce: Hex<'a>,
    pub base_fee_per_gas: Hex<'a>,
    pub withdrawals_root: Hex<'a>,
    pub blob_gas_used: Hex<'a>,
    pub excess_blob_gas: Hex<'a>,
    pub parent_beacon_block_root: Hex<'a>,
    pub requests_hash: Hex<'a>,
    pub block_access_list_hash: Hex<'a>,
    pub slot_number: Hex<'a>,
    pub transactions: Option<List<T>>,
    pub withdrawals: List<Withdrawal<'a>>,
    // Gnosis before its merge, in Erigon's spelling and in Nethermind's.
    pub aura_step: Hex<'a>,
    pub aura_seal: Hex<'a>,
    pub step: Hex<'a>,
    pub signature: Hex<'a>,
    // Avalanche.
    pub ext_data_hash: Hex<'a>,
    pub ext_data_gas_used: Hex<'a>,
    pub block_gas_cost: Hex<'a>,
    pub timestamp_milliseconds: Hex<'a>,
    pub min_delay_excess: Hex<'a>,
    pub target_exponent: Hex<'a>,
    pub min_price_exponent: Hex<'a>,
    pub settled_height: Hex<'a>,
    pub settled_gas_unix: Hex<'a>,
    pub settled_gas_numerator: Hex<'a>,
    pub settled_excess: Hex<'a>,
    // Berachain.
    pub parent_proposer_pubkey: Hex<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Withdrawal<'a> {
    pub index: Hex<'a>,
    pub validator_index: Hex<'a>,
    pub address: Hex<'a>,
    pub amount: Hex<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Transaction<'a> {
    pub hash: Hex<'a>,
    pub r#type: Hex<'a>,
    pub chain_id: Hex<'a>,
    pub from: Hex<'a>,
    pub to: Hex<'a>,
    pub nonce: Hex<'a>,
    pub value: Hex<'a>,
    pub input: Hex<'a>,
    pub gas: Hex<'a>,
    pub gas_price: Hex<'a>,
    pub max_fee_per_gas: Hex<'a>,
    pub max_priority_fee_per_gas: Hex<'a>,
    pub max_fee_per_blob_gas: Hex<'a>,
    pub access_list: List<Access<'a>>,
    pub blob_versioned_hashes: List<Hex<'a>>,
    pub authorization_list: List<Authorization<'a>>,
    pub v: Hex<'a>,
    pub y_parity: Hex<'a>,
    pub r: Hex<'a>,
    pub s: Hex<'a>,
    // OP Stack.
    pub source_hash: Hex<'a>,
    pub mint: Hex<'a>,
    pub is_system_tx: Hex<'a>,
    // Mantle.
    pub eth_value: Hex<'a>,
    pub eth_tx_value: Hex<'a>,
    // Celo.
    pub fee_currency: Hex<'a>,
    // Scroll.
    pub queue_index: Hex<'a>,
    pub sender: Hex<'a>,
    // Arbitrum.
    pub request_id: Hex<'a>,
    pub ticket_id: Hex<'a>,
    pub refund_to: Hex<'a>,
    pub max_refund: Hex<'a>,
    pub submission_fee_refund: Hex<'a>,
    pub l1_base_fee: Hex<'a>,
    pub deposit_value: Hex<'a>,
    pub retry_to: Hex<'a>,
    pub retry_value: Hex<'a>,
    pub retry_data: Hex<'a>,
    pub beneficiary: Hex<'a>,
    pub max_submission_fee: Hex<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Access<'a> {
    pub address: Hex<'a>,
    pub storage_keys: List<Hex<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Authorization<'a> {
    pub chain_id: Hex<'a>,
    pub address: Hex<'a>,
    pub nonce: Hex<'a>,
    pub y_parity: Hex<'a>,
    pub v: Hex<'a>,
    pub r: Hex<'a>,
    pub s: Hex<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Receipt<'a> {
    pub transaction_hash: Hex<'a>,
    pub block_hash: Hex<'a>,
    pub from: Hex<'a>,
    pub status: Hex<'a>,
    pub root: Hex<'a>,
    pub cumulative_gas_used: Hex<'a>,
    pub gas_used: Hex<'a>,
    pub effective_gas_price: Hex<'a>,
    pub contract_address: Hex<'a>,
    pub logs_bloom: Hex<'a>,
    pub logs: List<Log<'a>>,
    pub deposit_nonce: Hex<'a>,
    pub deposit_receipt_version: Hex<'a>,
    pub base_fee: Hex<'a>,
    pub blob_gas_used: Hex<'a>,
    pub blob_gas_price: Hex<'a>,
    // Rollups.
    pub l1_fee: Hex<'a>,
    pub operator_fee_scalar: Hex<'a>,
    pub operator_fee_constant: Hex<'a>,
    pub da_footprint_gas_scalar: Hex<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Log<'a> {
    pub address: Hex<'a>,
    pub topics: Topics<'a>,
    pub data: Hex<'a>,
}

/// A log has at most four topics, so they need no allocation.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Topics<'a>(pub Hex<'a>, pub Hex<'a>, pub Hex<'a>, pub Hex<'a>);
