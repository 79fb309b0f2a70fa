//! Blocks and receipts as nodes send them.

use super::hex::Hex;
use crate::chain::fill::{Fill, object};
use crate::chain::json::Json;
use crate::chain::list::List;
use crate::chain::malformed;
use crate::pool::Fault;

object! {
    /// `T` is a whole transaction, or ignored where only the header is wanted.
    Block<'a, T> {
        b"hash" hash: Hex<'a>,
        b"parentHash" parent_hash: Hex<'a>,
        b"sha3Uncles" sha3_uncles: Hex<'a>,
        b"miner" miner: Hex<'a>,
        b"author" author: Hex<'a>,
        b"stateRoot" state_root: Hex<'a>,
        b"transactionsRoot" transactions_root: Hex<'a>,
        b"receiptsRoot" receipts_root: Hex<'a>,
        b"logsBloom" logs_bloom: Hex<'a>,
        b"difficulty" difficulty: Hex<'a>,
        b"number" number: Hex<'a>,
        b"gasLimit" gas_limit: Hex<'a>,
        b"gasUsed" gas_used: Hex<'a>,
        b"timestamp" timestamp: Hex<'a>,
        b"extraData" extra_data: Hex<'a>,
        b"mixHash" mix_hash: Hex<'a>,
        b"nonce" nonce: Hex<'a>,
        b"baseFeePerGas" base_fee_per_gas: Hex<'a>,
        b"withdrawalsRoot" withdrawals_root: Hex<'a>,
        b"blobGasUsed" blob_gas_used: Hex<'a>,
        b"excessBlobGas" excess_blob_gas: Hex<'a>,
        b"parentBeaconBlockRoot" parent_beacon_block_root: Hex<'a>,
        b"requestsHash" requests_hash: Hex<'a>,
        b"blockAccessListHash" block_access_list_hash: Hex<'a>,
        b"slotNumber" slot_number: Hex<'a>,
        b"transactions" transactions: Option<List<T>>,
        b"withdrawals" withdrawals: List<Withdrawal<'a>>,
        // Gnosis before its merge, in Erigon's spelling and in Nethermind's.
        b"auraStep" aura_step: Hex<'a>,
        b"auraSeal" aura_seal: Hex<'a>,
        b"step" step: Hex<'a>,
        b"signature" signature: Hex<'a>,
        // Avalanche.
        b"extDataHash" ext_data_hash: Hex<'a>,
        b"extDataGasUsed" ext_data_gas_used: Hex<'a>,
        b"blockGasCost" block_gas_cost: Hex<'a>,
        b"timestampMilliseconds" timestamp_milliseconds: Hex<'a>,
        b"minDelayExcess" min_delay_excess: Hex<'a>,
        b"targetExponent" target_exponent: Hex<'a>,
        b"minPriceExponent" min_price_exponent: Hex<'a>,
        b"settledHeight" settled_height: Hex<'a>,
        b"settledGasUnix" settled_gas_unix: Hex<'a>,
        b"settledGasNumerator" settled_gas_numerator: Hex<'a>,
        b"settledExcess" settled_excess: Hex<'a>,
        // Berachain.
        b"parentProposerPubkey" parent_proposer_pubkey: Hex<'a>,
    }
}

object! {
    Withdrawal<'a> {
        b"index" index: Hex<'a>,
        b"validatorIndex" validator_index: Hex<'a>,
        b"address" address: Hex<'a>,
        b"amount" amount: Hex<'a>,
    }
}

object! {
    Transaction<'a> {
        b"hash" hash: Hex<'a>,
        b"type" r#type: Hex<'a>,
        b"chainId" chain_id: Hex<'a>,
        b"from" from: Hex<'a>,
        b"to" to: Hex<'a>,
        b"nonce" nonce: Hex<'a>,
        b"value" value: Hex<'a>,
        b"input" input: Hex<'a>,
        b"gas" gas: Hex<'a>,
        b"gasPrice" gas_price: Hex<'a>,
        b"maxFeePerGas" max_fee_per_gas: Hex<'a>,
        b"maxPriorityFeePerGas" max_priority_fee_per_gas: Hex<'a>,
        b"maxFeePerBlobGas" max_fee_per_blob_gas: Hex<'a>,
        b"accessList" access_list: List<Access<'a>>,
        b"blobVersionedHashes" blob_versioned_hashes: List<Hex<'a>>,
        b"authorizationList" authorization_list: List<Authorization<'a>>,
        b"v" v: Hex<'a>,
        b"yParity" y_parity: Hex<'a>,
        b"r" r: Hex<'a>,
        b"s" s: Hex<'a>,
        // OP Stack.
        b"sourceHash" source_hash: Hex<'a>,
        b"mint" mint: Hex<'a>,
        b"isSystemTx" is_system_tx: Hex<'a>,
        // Mantle.
        b"ethValue" eth_value: Hex<'a>,
        b"ethTxValue" eth_tx_value: Hex<'a>,
        // Celo.
        b"feeCurrency" fee_currency: Hex<'a>,
        // Scroll.
        b"queueIndex" queue_index: Hex<'a>,
        b"sender" sender: Hex<'a>,
        // Arbitrum.
        b"requestId" request_id: Hex<'a>,
        b"ticketId" ticket_id: Hex<'a>,
        b"refundTo" refund_to: Hex<'a>,
        b"maxRefund" max_refund: Hex<'a>,
        b"submissionFeeRefund" submission_fee_refund: Hex<'a>,
        b"l1BaseFee" l1_base_fee: Hex<'a>,
        b"depositValue" deposit_value: Hex<'a>,
        b"retryTo" retry_to: Hex<'a>,
        b"retryValue" retry_value: Hex<'a>,
        b"retryData" retry_data: Hex<'a>,
        b"beneficiary" beneficiary: Hex<'a>,
        b"maxSubmissionFee" max_submission_fee: Hex<'a>,
    }
}

object! {
    Access<'a> {
        b"address" address: Hex<'a>,
        b"storageKeys" storage_keys: List<Hex<'a>>,
    }
}

object! {
    Authorization<'a> {
        b"chainId" chain_id: Hex<'a>,
        b"address" address: Hex<'a>,
        b"nonce" nonce: Hex<'a>,
        b"yParity" y_parity: Hex<'a>,
        b"v" v: Hex<'a>,
        b"r" r: Hex<'a>,
        b"s" s: Hex<'a>,
    }
}

object! {
    Receipt<'a> {
        b"transactionHash" transaction_hash: Hex<'a>,
        b"blockHash" block_hash: Hex<'a>,
        b"from" from: Hex<'a>,
        b"status" status: Hex<'a>,
        b"root" root: Hex<'a>,
        b"cumulativeGasUsed" cumulative_gas_used: Hex<'a>,
        b"gasUsed" gas_used: Hex<'a>,
        b"effectiveGasPrice" effective_gas_price: Hex<'a>,
        b"contractAddress" contract_address: Hex<'a>,
        b"logsBloom" logs_bloom: Hex<'a>,
        b"logs" logs: List<Log<'a>>,
        b"depositNonce" deposit_nonce: Hex<'a>,
        b"depositReceiptVersion" deposit_receipt_version: Hex<'a>,
        b"baseFee" base_fee: Hex<'a>,
        b"blobGasUsed" blob_gas_used: Hex<'a>,
        b"blobGasPrice" blob_gas_price: Hex<'a>,
        // Rollups.
        b"l1Fee" l1_fee: Hex<'a>,
        b"operatorFeeScalar" operator_fee_scalar: Hex<'a>,
        b"operatorFeeConstant" operator_fee_constant: Hex<'a>,
        b"daFootprintGasScalar" da_footprint_gas_scalar: Hex<'a>,
    }
}

object! {
    Log<'a> {
        b"address" address: Hex<'a>,
        b"topics" topics: Topics<'a>,
        b"data" data: Hex<'a>,
    }
}

/// A log has at most four topics, so they need no allocation.
#[derive(Default)]
pub struct Topics<'a>(pub [Hex<'a>; 4]);

impl<'a> Fill<'a> for Topics<'a> {
    fn fill(&mut self, json: &mut Json<'a>) -> Result<(), Fault> {
        *self = Self::default();
        let mut topics = self.0.iter_mut();
        json.array(|json| topics.next().ok_or_else(|| malformed("a log with more than four topics"))?.fill(json))
    }
}
