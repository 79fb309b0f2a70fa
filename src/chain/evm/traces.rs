//! Call traces from `callTracer` or `trace_block`, in one form. No root covers them, so they are only held against the
//! transactions and receipts.

use std::borrow::Cow;
use std::ops::Range;

use alloy_primitives::{Address, B256, U256};
use serde::Deserialize;

use super::block::Block;
use super::hex::Hex;
use super::layout::Role;
use super::receipts::Receipts;
use super::tokens::Payment;
use super::transaction::Transaction;
use crate::chain::list::{List, MAX_DEPTH};
use crate::chain::malformed;
use crate::pool::{Fault, FaultKind};
use crate::redact::excerpt;

/// The type of a frame. Tracers spell it in either case.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CallType {
    Call,
    Create,
    Create2,
    #[strum(to_string = "selfdestruct", serialize = "suicide")]
    SelfDestruct,
    /// On Arbitrum, a payment that no call makes, such as that of an expired ticket to its beneficiary.
    #[strum(to_string = "invalid")]
    SystemPayment,
    DelegateCall,
    CallCode,
    StaticCall,
    Other,
}

impl CallType {
    /// As the `traces` dataset spells it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it moves its value to `to`. The others show a value at most.
    fn pays(self) -> bool {
        matches!(self, Self::Call | Self::Create | Self::Create2 | Self::SelfDestruct | Self::SystemPayment)
    }
}

/// One transaction in the reply of `callTracer`. It has no result if the node could not trace it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct CallTrace<'a> {
    tx_hash: Hex<'a>,
    result: Option<Call<'a>>,
}

/// A frame of `callTracer`, and also the `action` and the `result` of `trace_block`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    r#type: Option<&'a str>,
    from: Hex<'a>,
    to: Hex<'a>,
    value: Hex<'a>,
    gas: Hex<'a>,
    gas_used: Hex<'a>,
    input: Hex<'a>,
    output: Hex<'a>,
    error: Option<Cow<'a, str>>,
    calls: List<Call<'a>>,
    call_type: Option<&'a str>,
    creation_method: Option<&'a str>,
    address: Hex<'a>,
    refund_address: Hex<'a>,
    balance: Hex<'a>,
    init: Hex<'a>,
    code: Hex<'a>,
}

/// One frame in the reply of `trace_block`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct FlatTrace<'a> {
    r#type: &'a str,
    action: Call<'a>,
    result: Option<Call<'a>>,
    error: Option<Cow<'a, str>>,
    subtraces: usize,
    trace_address: List<usize>,
    block_hash: Hex<'a>,
    transaction_hash: Hex<'a>,
}

/// One call. The transaction's own has depth 0, and the ranges point into [`Traces::data`].
pub struct Frame {
    pub depth: usize,
    pub kind: CallType,
    pub from: Option<Address>,
    pub to: Option<Address>,
    pub value: U256,
    pub gas: Option<u64>,
    pub gas_used: Option<u64>,
    pub input: Range<usize>,
    pub output: Range<usize>,
    pub error: Option<String>,
    /// It failed, or a frame above it did.
    pub reverted: bool,
}

impl Frame {
    /// The value that reached another account from inside a transaction.
    pub fn payment(&self) -> Option<Payment> {
        let (from, to) = self.from.zip(self.to)?;
        let pays = self.depth > 0 && !self.reverted && self.kind.pays() && from != to && !self.value.is_zero();
        pays.then_some(Payment { from, to, amount: self.value })
    }
}

/// A frame of `callTracer` that is still to be read.
struct PendingCall<'a> {
    call: &'a Call<'a>,
    depth: usize,
    /// A frame above it has failed.
    is_undone: bool,
}

/// A frame of `trace_block` whose inner frames are being read.
struct OpenFrame {
    /// How many of those are still to come.
    remaining: usize,
    is_undone: bool,
}

/// For each transaction, its frames in the order in which they began.
#[derive(Default)]
pub struct Traces {
    pub frames: Vec<Vec<Frame>>,
    pub data: Vec<u8>,
}

fn untrue(what: impl std::fmt::Display) -> Fault {
    FaultKind::False.because(format!("the traces are incomplete or of another block: {what}"))
}

impl Traces {
    /// From `callTracer`. It fails if a transaction lacks its trace, or a trace contradicts its receipt.
    pub fn from_calls(traces: &[CallTrace], block: &Block, receipts: &Receipts) -> Result<Self, Fault> {
        let required = (0..block.transactions.len()).filter(|index| needs_trace(block, *index)).count();
        if traces.len() < required || traces.len() > receipts.list.len() {
            return Err(untrue(format!("{} traces for {required} transactions", traces.len())));
        }
        let mut all = Self::default();
        // So many traces are of transactions that need none.
        let mut spare = traces.len() - required;
        let mut traces = traces.iter().peekable();
        for (index, tx) in block.transactions.iter().enumerate() {
            let is_needed = needs_trace(block, index);
            let may_be_its =
                |trace: &&CallTrace| trace.tx_hash.if_fixed::<32, B256>().is_none_or(|hash| hash == tx.hash);
            let trace = traces.next_if(|trace| may_be_its(trace) && (is_needed || spare > 0));
            spare -= usize::from(trace.is_some() && !is_needed);
            let root = match (trace, trace.and_then(|trace| trace.result.as_ref())) {
                (_, Some(root)) if tx.role != Role::StateSync => root,
                _ if !is_needed => {
                    all.frames.push(Vec::new());
                    continue;
                }
                (None, _) => return Err(untrue(format!("another trace stands in place of {}", tx.hash))),
                (Some(_), _) => return Err(FaultKind::Unknown.because(format!("the node could not trace {}", tx.hash))),
            };
            let frames = all.flatten(root, block)?;
            all.frames.push(frames);
        }
        all.checked(block, receipts)
    }

    /// A transaction's frames in the order in which they began. They may nest too deep for recursion.
    fn flatten(&mut self, root: &Call, block: &Block) -> Result<Vec<Frame>, Fault> {
        let mut frames = Vec::new();
        let mut pending = vec![PendingCall { call: root, depth: 0, is_undone: false }];
        while let Some(PendingCall { call, depth, is_undone }) = pending.pop() {
            let frame = self.frame(call, depth, is_undone, block)?;
            let inner = |call| PendingCall { call, depth: depth + 1, is_undone: frame.reverted };
            pending.extend(call.calls.iter().rev().map(inner));
            frames.push(frame);
        }
        Ok(frames)
    }

    /// From `trace_block`. It fails as [`Self::from_calls`] does, and also if an inner frame is missing.
    pub fn from_flat(traces: &[FlatTrace], block: &Block, receipts: &Receipts) -> Result<Self, Fault> {
        let mut all = Self::default();
        let mut traces = traces.iter().filter(|trace| trace.r#type != "reward").peekable();
        for (index, tx) in block.transactions.iter().enumerate() {
            let mut frames = Vec::new();
            let is_next = traces.peek().is_some_and(|trace| trace.transaction_hash.if_fixed() == Some(tx.hash));
            let is_read = needs_trace(block, index) || (is_next && tx.role != Role::StateSync);
            let mut open = vec![OpenFrame { remaining: usize::from(is_read), is_undone: false }];
            while let Some(OpenFrame { remaining, is_undone }) = open.pop() {
                if remaining == 0 {
                    continue;
                }
                let trace = traces.next().ok_or_else(|| untrue(format!("frames of {} are missing", tx.hash)))?;
                let is_in_place = trace.transaction_hash.fixed::<32, B256>()? == tx.hash
                    && trace.block_hash.if_fixed::<32, B256>().is_none_or(|hash| hash == block.header.hash)
                    && trace.trace_address.len() == open.len();
                if !is_in_place || open.len() > MAX_DEPTH {
                    return Err(untrue(format!("a frame of {} is missing or misplaced", tx.hash)));
                }
                let frame = all.frame(&trace.as_call(), open.len(), is_undone, block)?;
                open.push(OpenFrame { remaining: remaining - 1, is_undone });
                open.push(OpenFrame { remaining: trace.subtraces, is_undone: frame.reverted });
                frames.push(frame);
            }
            all.frames.push(frames);
        }
        all.checked(block, receipts)
    }

    fn frame(&mut self, call: &Call, depth: usize, is_undone: bool, block: &Block) -> Result<Frame, Fault> {
        let name = call.r#type.unwrap_or_default();
        let kind = match name.parse() {
            Ok(CallType::SystemPayment) if !block.dialect.pays_in_invalid_frames => CallType::Other,
            known => known.unwrap_or(CallType::Other),
        };
        let error = call.error.as_deref().filter(|error| !error.is_empty()).map(excerpt);
        let frame = Frame {
            depth,
            kind,
            from: call.from.if_fixed::<20, Address>(),
            to: call.to.if_fixed::<20, Address>(),
            value: call.value.amount()?,
            gas: call.gas.optional(Hex::count).unwrap_or(None),
            gas_used: call.gas_used.optional(Hex::count).unwrap_or(None),
            input: call.input.append_to(&mut self.data)?,
            output: call.output.append_to(&mut self.data)?,
            reverted: is_undone || error.is_some(),
            error,
        };
        let may_pay = depth > 0 && !frame.reverted && (kind == CallType::SelfDestruct || !frame.value.is_zero());
        if may_pay && kind != CallType::SystemPayment && (frame.from.is_none() || frame.to.is_none()) {
            let kind = kind.name();
            return Err(FaultKind::Unprovable.because(format!("the node's tracer leaves out who is paid by a {kind}")));
        }
        if may_pay && kind == CallType::Other {
            return Err(malformed(format!("a frame of the unknown type {name:?} has a value")));
        }
        Ok(frame)
    }

    fn checked(self, block: &Block, receipts: &Receipts) -> Result<Self, Fault> {
        for ((frames, tx), receipt) in self.frames.iter().zip(&block.transactions).zip(&receipts.list) {
            let Some(root) = frames.first() else { continue };
            let is_same_call = root.value == tx.value && root.to.zip(tx.to).is_none_or(|(ours, theirs)| ours == theirs);
            if tx.role == Role::Signed && (!is_same_call || receipt.succeeded == Some(root.reverted)) {
                return Err(untrue(format!("the trace of {} contradicts its receipt", tx.hash)));
            }
        }
        Ok(self)
    }

    /// The memory that the frames and their data take.
    pub fn bytes(&self) -> usize {
        self.data.len() + self.frames.iter().map(|frames| size_of_val(&frames[..])).sum::<usize>()
    }
}

/// Nodes differ on whether they trace what the system adds to a block, and may fail on a type that is new.
fn needs_trace(block: &Block, index: usize) -> bool {
    let Transaction { layout, role, .. } = block.transactions[index];
    block.rooted.contains(&index) && layout.is_some() && !matches!(role, Role::Bookkeeping | Role::StateSync)
}

impl FlatTrace<'_> {
    fn as_call(&self) -> Call<'_> {
        let (action, none) = (&self.action, Call::default());
        let result = self.result.as_ref().unwrap_or(&none);
        Call {
            r#type: action.call_type.or(action.creation_method).or(Some(self.r#type)),
            from: action.from.or(action.address),
            to: action.to.or(action.refund_address).or(result.address),
            value: action.value.or(action.balance),
            gas: action.gas,
            gas_used: result.gas_used,
            input: action.input.or(action.init),
            output: result.output.or(result.code),
            error: self.error.as_deref().map(Cow::Borrowed),
            ..Call::default()
        }
    }
}
