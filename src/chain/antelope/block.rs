//! A block's transactions and their actions: from the bytes that it commits to, or from a trace that fits them.

use std::io::Read;

use flate2::read::ZlibDecoder;

use super::check;
use super::header::{Hash, Header, Packer, bytes, hash};
use super::name::Name;
use super::wire::{self, Content, Status};
use crate::chain::reader::Reader;
use crate::chain::{Checks, malformed};
use crate::pool::{Fault, FaultKind};

/// All of a block's transactions together. Nodes allow about a megabyte a block on the wire, and one for each inflated.
const MAX_INFLATED_BYTES: u64 = 64 << 20;
/// An action takes 18 bytes at least, and inflated zeros could make millions.
const MAX_ACTIONS: usize = 500_000;

/// An account, and the one of its permissions under which it acts.
#[derive(Clone, Copy)]
pub struct PermissionLevel {
    pub actor: Name,
    pub permission: Name,
}

/// A call of the contract `account`. Its data is never decoded by the node.
#[derive(Clone)]
pub struct Action {
    pub account: Name,
    pub name: Name,
    pub authorization: Vec<PermissionLevel>,
    pub data: Vec<u8>,
    /// Known only from a trace.
    pub global_sequence: Option<u64>,
    /// The block's own bytes hold it. Otherwise a contract sent it or it was deferred, which is the node's word.
    pub is_proved: bool,
}

/// What the block says came of a transaction.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub status: Status,
    pub cpu_usage_us: u32,
    /// In words of 8 bytes.
    pub net_usage_words: u32,
}

impl Receipt {
    /// Its leaf in the block's merkle tree. `content` is a packed transaction's digest, or a deferred one's id.
    fn digest(self, content: Hash) -> Hash {
        let mut packer = Packer::default();
        packer.raw([self.status as u8]).raw(self.cpu_usage_us.to_le_bytes()).varuint(self.net_usage_words as usize);
        packer.raw(content).finish()
    }
}

/// A transaction that a block lists, or the `onblock` that only its trace shows.
#[derive(Clone)]
pub struct Transaction {
    pub id: Hash,
    /// `None` for `onblock`.
    pub receipt: Option<Receipt>,
    /// Only those that took effect, without notifications.
    pub actions: Vec<Action>,
}

/// What is left of a block's limits.
struct Budget {
    inflated_bytes: u64,
    actions: usize,
}

/// Reads a packed transaction, and hashes it as a node would write it again. Its id is that of the plain form, and
/// anyone can send one with padded numbers or with bytes at the end.
struct Unpacker<'a> {
    reader: Reader<'a>,
    plain: Packer,
}

impl<'a> Unpacker<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        self.reader.take(length).inspect(|bytes| _ = self.plain.raw(bytes))
    }

    fn varuint(&mut self) -> Result<usize, Fault> {
        self.reader.varuint().inspect(|number| _ = self.plain.varuint(*number))
    }

    fn name(&mut self) -> Result<Name, Fault> {
        Reader::new(self.take(8)?).u64().map(Name)
    }

    fn counted(&mut self) -> Result<&'a [u8], Fault> {
        self.varuint().and_then(|length| self.take(length))
    }

    fn actions(&mut self, budget: &mut Budget) -> Result<Vec<Action>, Fault> {
        let count = self.varuint()?;
        budget.actions =
            budget.actions.checked_sub(count).ok_or_else(|| malformed(format!("over {MAX_ACTIONS} actions")))?;
        let mut actions = Vec::new();
        for _ in 0..count {
            let account = self.name()?;
            let name = self.name()?;
            let mut authorization = Vec::new();
            for _ in 0..self.varuint()? {
                authorization.push(PermissionLevel { actor: self.name()?, permission: self.name()? });
            }
            let data = self.counted()?.to_vec();
            actions.push(Action { account, name, authorization, data, global_sequence: None, is_proved: true });
        }
        Ok(actions)
    }

    /// Returns its id and its actions.
    fn transaction(mut self, budget: &mut Budget) -> Result<(Hash, Vec<Action>), Fault> {
        let _expiration_and_reference = self.take(10)?;
        let _max_net_usage_words = self.varuint()?;
        let _max_cpu_usage_ms = self.take(1)?;
        let _delay_sec = self.varuint()?;
        let _context_free_actions = self.actions(budget)?;
        let actions = self.actions(budget)?;
        for _extension in 0..self.varuint()? {
            self.take(2).and_then(|_| self.counted())?;
        }
        Ok((self.plain.finish(), actions))
    }
}

/// What the content of a receipt comes to.
struct Unpacked {
    id: Hash,
    actions: Vec<Action>,
    /// What stands for it in the receipt's digest.
    digest: Hash,
}

fn unpack(packed: &wire::Packed, budget: &mut Budget) -> Result<Unpacked, Fault> {
    let is_compressed = match packed.compression.get() {
        "\"none\"" | "0" => false,
        "\"zlib\"" | "1" => true,
        _ => return Err(malformed("an unknown compression")),
    };
    let as_sent = bytes(packed.packed_trx)?;
    let mut packer = Packer::default();
    packer.varuint(packed.signatures.len());
    for signature in packed.signatures.iter() {
        packer.key(signature)?;
    }
    let prunable = packer.counted(&bytes(packed.packed_context_free_data)?).finish();
    let digest = packer.raw([u8::from(is_compressed)]).counted(&as_sent).raw(prunable).finish();

    let plain = if is_compressed { inflate(&as_sent, budget)? } else { as_sent };
    let (id, actions) = Unpacker { reader: Reader::new(&plain), plain: Packer::default() }.transaction(budget)?;
    Ok(Unpacked { id, actions, digest })
}

fn inflate(compressed: &[u8], budget: &mut Budget) -> Result<Vec<u8>, Fault> {
    let mut inflated = Vec::new();
    ZlibDecoder::new(compressed).take(budget.inflated_bytes + 1).read_to_end(&mut inflated).map_err(malformed)?;
    let left = budget.inflated_bytes.checked_sub(inflated.len() as u64);
    budget.inflated_bytes =
        left.ok_or_else(|| malformed(format!("over {} MB when inflated", MAX_INFLATED_BYTES >> 20)))?;
    Ok(inflated)
}

/// The header and the transactions, proved as far as `checks` ask. Only executed ones have actions, and none inline.
pub fn verified(block: &wire::Block, checks: &Checks) -> Result<(Header, Vec<Transaction>), Fault> {
    let header = Header::verified(block, checks)?;
    let mut budget = Budget { inflated_bytes: MAX_INFLATED_BYTES, actions: MAX_ACTIONS };
    let (mut transactions, mut digests) = (Vec::new(), Vec::new());
    for listed in block.transactions.iter() {
        let Unpacked { id, mut actions, digest } = match listed.content().map_err(malformed)? {
            Content::Id(id) => hash(id).map(|id| Unpacked { id, actions: Vec::new(), digest: id })?,
            Content::Packed(packed) => unpack(&packed, &mut budget)?,
        };
        let wire::Receipt { status, cpu_usage_us, net_usage_words, .. } = *listed;
        let receipt = Receipt { status, cpu_usage_us, net_usage_words };
        digests.push(receipt.digest(digest));
        // A delayed transaction shows all its actions, but has not run.
        if status != Status::Executed {
            actions.clear();
        }
        transactions.push(Transaction { id, receipt: Some(receipt), actions });
    }
    if checks.include(check::TRANSACTIONS) {
        header.check_receipts(digests)?;
    }
    Ok((header, transactions))
}

/// The actions of a trace, among which all of `packed` must stand in their order.
fn traced_actions(trace: &wire::TransactionTrace, packed: &[Action]) -> Result<Vec<Action>, Fault> {
    let level = |traced: &wire::Authorization| PermissionLevel { actor: traced.account, permission: traced.permission };
    let mut unmatched = packed.iter().peekable();
    let mut actions = Vec::new();
    // A notification repeats an action under another receiver, and any contract can send one.
    for traced in trace.actions.iter().filter(|traced| traced.receiver == traced.account) {
        let (account, name) = (traced.account, traced.action);
        let data = bytes(traced.data)?;
        let in_block = unmatched.next_if(|next| next.account == account && next.name == name && next.data == data);
        // Who signed decides whether a deposit is credited, so the block's word goes before the trace's.
        let authorization = match in_block {
            Some(action) => action.authorization.clone(),
            None => traced.authorization.iter().map(level).collect(),
        };
        let global_sequence = traced.global_sequence.and_then(|number| number.get().trim_matches('"').parse().ok());
        actions.push(Action { account, name, authorization, data, global_sequence, is_proved: in_block.is_some() });
    }
    match unmatched.next() {
        Some(action) => Err(FaultKind::False
            .because(format!("the trace lacks {}::{}, which the block holds", action.account, action.name))),
        None => Ok(actions),
    }
}

fn is_trace_of(trace: &wire::TransactionTrace, tx: &Transaction) -> bool {
    hash(trace.id).is_ok_and(|id| id == tx.id)
}

/// Whether it is the system's own transaction. Anyone can name an action so, but theirs is among those `listed`.
fn is_onblock(trace: &wire::TransactionTrace, listed: &[Transaction]) -> bool {
    const ONBLOCK: Name = Name::parse("onblock").expect("a name");
    trace.actions.first().is_some_and(|first| first.action == ONBLOCK)
        && !listed.iter().any(|tx| is_trace_of(trace, tx))
}

/// The block's transactions with their traced actions. No hash covers a trace, but it must fit the block.
pub fn with_trace(
    header: &Header,
    transactions: &[Transaction],
    trace: &wire::Trace,
) -> Result<Vec<Transaction>, Fault> {
    if trace.id != header.summary.hash.as_str() {
        return Err(FaultKind::Unknown.because("the trace is of another block at this height"));
    }
    let mut traces =
        trace.transactions.iter().filter(|traced| traced.status.is_none_or(Status::took_effect)).peekable();
    let mut traced = Vec::new();
    if let Some(onblock) = traces.next_if(|first| is_onblock(first, transactions)) {
        traced.push(Transaction { id: hash(onblock.id)?, receipt: None, actions: traced_actions(onblock, &[])? });
    }
    for tx in transactions {
        let status = tx.receipt.map(|receipt| receipt.status);
        // For a soft failure, the trace shows what the error handler did.
        let own = traces.next_if(|next| status.is_some_and(Status::took_effect) && is_trace_of(next, tx));
        if own.is_none() && status == Some(Status::Executed) {
            return Err(FaultKind::False.because(format!("the trace lacks transaction {}", const_hex::encode(tx.id))));
        }
        let actions = own.map_or(Ok(Vec::new()), |own| traced_actions(own, &tx.actions))?;
        traced.push(Transaction { actions, ..*tx });
    }
    match traces.next() {
        Some(_) => Err(FaultKind::False.because("the trace has a transaction that the block did not execute")),
        None => Ok(traced),
    }
}
