//! A transaction type as data: which fields its hash covers, and what that says of its sender and its value.

use std::ops::Range;

use super::hex::Hex;
use super::rlp::Rlp;
use super::wire;
use crate::pool::Fault;

/// What a transaction's type says about its sender and its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The sender follows from the signature.
    Signed,
    /// The hash covers the sender itself.
    Stated,
    /// Its value comes over a bridge and leaves no account on this chain.
    Bridged,
    /// It has no value, and acts for no account.
    Bookkeeping,
    /// It files one of Arbitrum's retryable tickets, whose value moves when the ticket is run.
    Ticket,
    /// Polygon's bridge, whose logs tell all that it pays.
    StateSync,
    /// Its sender and its value are the node's word.
    #[default]
    Unproved,
}

/// By its name in a node's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    ChainId,
    Nonce,
    GasPrice,
    MaxPriorityFeePerGas,
    MaxFeePerGas,
    Gas,
    From,
    To,
    Value,
    Input,
    AccessList,
    MaxFeePerBlobGas,
    BlobVersionedHashes,
    AuthorizationList,
    V,
    YParity,
    R,
    S,
    SourceHash,
    Mint,
    IsSystemTx,
    EthValue,
    /// Left out if the reply has none.
    EthTxValue,
    FeeCurrency,
    QueueIndex,
    Sender,
    RequestId,
    TicketId,
    RefundTo,
    MaxRefund,
    SubmissionFeeRefund,
    L1BaseFee,
    DepositValue,
    RetryTo,
    RetryValue,
    RetryData,
    Beneficiary,
    MaxSubmissionFee,
}

/// What follows the type's number in the bytes that are hashed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    List(&'static [Field]),
    /// The call data as it is.
    Input,
    /// No reply holds the fields, so the raw bytes must be asked for.
    Opaque,
}

/// What follows the logs in a receipt, if the reply has it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ReceiptTail {
    #[default]
    Nothing,
    DepositNonceAndVersion,
    BaseFee,
}

/// One transaction type of a dialect. `kind` is its number, which is 0 for legacy transactions.
pub struct Layout {
    pub kind: u8,
    pub role: Role,
    pub encoding: Encoding,
    pub receipt_tail: ReceiptTail,
}

/// What a transaction's encoding needs beside its reply.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    /// Decoded once, for the datasets too.
    pub input: &'a [u8],
    /// Some replies leave it out.
    pub chain_id: u64,
}

impl Layout {
    /// A type whose receipts are of Ethereum's form.
    pub const fn new(kind: u8, role: Role, encoding: Encoding) -> Self {
        Self { kind, role, encoding, receipt_tail: ReceiptTail::Nothing }
    }

    /// A type that is hashed as an RLP list of these fields, in this order.
    pub const fn list(kind: u8, role: Role, fields: &'static [Field]) -> Self {
        Self::new(kind, role, Encoding::List(fields))
    }

    /// The same type, with more after the logs of its receipts.
    pub const fn with_receipt(self, receipt_tail: ReceiptTail) -> Self {
        Self { receipt_tail, ..self }
    }

    /// Whether the transaction's hash proves this field.
    pub fn covers(&self, field: Field) -> bool {
        matches!(self.encoding, Encoding::List(fields) if fields.contains(&field))
    }

    /// Appends the bytes that the hash covers, and says where they lie. There are none if they are opaque.
    pub fn encode(&self, tx: &wire::Transaction, parts: Parts, rlp: &mut Rlp) -> Result<Range<usize>, Fault> {
        match self.encoding {
            Encoding::List(fields) => {
                rlp.typed(self.kind, |rlp| fields.iter().try_fold(rlp, |rlp, field| field.write(tx, parts, rlp)))
            }
            Encoding::Input => Ok(rlp.raw(&[&[self.kind], parts.input])),
            Encoding::Opaque => Ok(0..0),
        }
    }
}

impl Field {
    fn write<'w>(self, tx: &wire::Transaction, parts: Parts, rlp: &'w mut Rlp) -> Result<&'w mut Rlp, Fault> {
        match self {
            Self::ChainId => rlp.number(tx.chain_id.or(Hex::Number(parts.chain_id))),
            Self::Nonce => rlp.number(tx.nonce),
            Self::GasPrice => rlp.number(tx.gas_price),
            Self::MaxPriorityFeePerGas => rlp.number(tx.max_priority_fee_per_gas),
            // Arbitrum's nodes give the cap of type 0x65 only as its price.
            Self::MaxFeePerGas => rlp.number(tx.max_fee_per_gas.or(tx.gas_price)),
            Self::Gas => rlp.number(tx.gas),
            Self::From => rlp.data(tx.from),
            Self::To => rlp.data(tx.to),
            Self::Value => rlp.number(tx.value),
            Self::Input => Ok(rlp.string(parts.input)),
            Self::AccessList => rlp.list_of(tx.access_list.iter(), |rlp, access| {
                rlp.list(|rlp| rlp.data(access.address)?.list_of(access.storage_keys.iter().copied(), Rlp::data))
            }),
            Self::MaxFeePerBlobGas => rlp.number(tx.max_fee_per_blob_gas),
            Self::BlobVersionedHashes => rlp.list_of(tx.blob_versioned_hashes.iter().copied(), Rlp::data),
            Self::AuthorizationList => rlp.list_of(tx.authorization_list.iter(), |rlp, grant| {
                let rest = [grant.nonce, grant.y_parity.or(grant.v), grant.r, grant.s];
                rlp.list(|rlp| rlp.number(grant.chain_id)?.data(grant.address)?.numbers(rest))
            }),
            Self::V => rlp.number(tx.v),
            // Some nodes give `v` in its legacy form for every type.
            Self::YParity => rlp.number(Hex::Number(match tx.y_parity.or(tx.v).count()? {
                parity @ (0 | 1) => parity,
                v => 1 - v % 2,
            })),
            Self::R => rlp.number(tx.r),
            Self::S => rlp.number(tx.s),
            Self::SourceHash => rlp.data(tx.source_hash),
            Self::Mint => rlp.number(tx.mint),
            Self::IsSystemTx => rlp.number(tx.is_system_tx),
            Self::EthValue => rlp.number(tx.eth_value),
            Self::EthTxValue if tx.eth_tx_value.is_present() => rlp.number(tx.eth_tx_value),
            Self::EthTxValue => Ok(rlp),
            Self::FeeCurrency => rlp.data(tx.fee_currency),
            Self::QueueIndex => rlp.number(tx.queue_index),
            Self::Sender => rlp.data(tx.sender),
            Self::RequestId => rlp.data(tx.request_id),
            Self::TicketId => rlp.data(tx.ticket_id),
            Self::RefundTo => rlp.data(tx.refund_to),
            Self::MaxRefund => rlp.number(tx.max_refund),
            Self::SubmissionFeeRefund => rlp.number(tx.submission_fee_refund),
            Self::L1BaseFee => rlp.number(tx.l1_base_fee),
            Self::DepositValue => rlp.number(tx.deposit_value),
            Self::RetryTo => rlp.data(tx.retry_to),
            Self::RetryValue => rlp.number(tx.retry_value),
            Self::RetryData => rlp.data(tx.retry_data),
            Self::Beneficiary => rlp.data(tx.beneficiary),
            Self::MaxSubmissionFee => rlp.number(tx.max_submission_fee),
        }
    }
}
