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

#[derive(Clone)]
pub struct Action {
    pub account: Name,
    pub name: Name,
    /// Each actor with its permission.
    pub authorization: Vec<(Name, Name)>,
    pub data: Vec<u8>,
    /// Known only from a trace.
    pub global_sequence: Option<u64>,
    /// The block's own bytes hold it. Otherwise a contract sent it or it was deferred, which is the node's word.
    pub is_proved: bool,
}

#[derive(Clone)]
pub struct Transaction {
    pub id: Hash,
    /// The status, the CPU time and the net words. `onblock` has no receipt.
    pub receipt: Option<(Status, u32, u32)>,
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
            let (account, name) = (self.name()?, self.name()?);
            let authorization = (0..self.varuint()?).map(|_| Ok((self.name()?, self.name()?)));
            let (authorization, data) = (authorization.collect::<Result<_, Fault>>()?, self.counted()?.to_vec());
            actions.push(Action { account, name, authorization, data, global_sequence: None, is_proved: true });
        }
        Ok(actions)
    }

    fn transaction(mut self, budget: &mut Budget) -> Result<(Hash, Vec<Action>), Fault> {
        let (_expiration_and_reference, _net, _cpu, _delay) =
            (self.take(10)?, self.varuint()?, self.take(1)?, self.varuint()?);
        let (_context_free, actions) = (self.actions(budget)?, self.actions(budget)?);
        for _extension in 0..self.varuint()? {
            self.take(2).and_then(|_| self.counted())?;
        }
        Ok((self.plain.finish(), actions))
    }
}

/// The transaction's id and actions, and the digest of its packed form.
fn unpack(packed: &wire::Packed, budget: &mut Budget) -> Result<(Hash, Vec<Action>, Hash), Fault> {
    let is_compressed = match packed.compression.get() {
        "\"none\"" | "0" => false,
        "\"zlib\"" | "1" => true,
        _ => return Err(malformed("an unknown compression")),
    };
    let (mut plain, mut packer) = (bytes(packed.packed_trx)?, Packer::default());
    packer.varuint(packed.signatures.len());
    packed.signatures.iter().try_for_each(|signature| packer.key(signature).map(drop))?;
    let prunable = packer.counted(&bytes(packed.packed_context_free_data)?).finish();
    let digest = packer.raw([u8::from(is_compressed)]).counted(&plain).raw(prunable).finish();
    if is_compressed {
        let mut inflated = Vec::new();
        ZlibDecoder::new(&plain[..]).take(budget.inflated_bytes + 1).read_to_end(&mut inflated).map_err(malformed)?;
        let left = budget.inflated_bytes.checked_sub(inflated.len() as u64);
        budget.inflated_bytes =
            left.ok_or_else(|| malformed(format!("over {} MB when inflated", MAX_INFLATED_BYTES >> 20)))?;
        plain = inflated;
    }
    let (id, actions) = Unpacker { reader: Reader::new(&plain), plain: Packer::default() }.transaction(budget)?;
    Ok((id, actions, digest))
}

pub fn verified(block: &wire::Block, checks: &Checks) -> Result<(Header, Vec<Transaction>), Fault> {
    let header = Header::verified(block, checks)?;
    let mut budget = Budget { inflated_bytes: MAX_INFLATED_BYTES, actions: MAX_ACTIONS };
    let (mut transactions, mut digests) = (Vec::new(), Vec::new());
    for receipt in block.transactions.iter() {
        let (id, mut actions, content) = match receipt.content().map_err(malformed)? {
            Content::Id(id) => (hash(id)?, Vec::new(), hash(id)?),
            Content::Packed(packed) => unpack(&packed, &mut budget)?,
        };
        let wire::Receipt { status, cpu_usage_us: cpu, net_usage_words: net, .. } = *receipt;
        digests.push(
            Packer::default().raw([status as u8]).raw(cpu.to_le_bytes()).varuint(net as usize).raw(content).finish(),
        );
        // A delayed transaction shows all its actions, but has not run.
        actions.retain(|_| status == Status::Executed);
        transactions.push(Transaction { id, receipt: Some((status, cpu, net)), actions });
    }
    if checks.include(check::TRANSACTIONS) {
        header.check_receipts(digests)?;
    }
    Ok((header, transactions))
}

fn traced_actions(trace: &wire::TransactionTrace, packed: &[Action]) -> Result<Vec<Action>, Fault> {
    let mut unmatched = packed.iter().peekable();
    let mut actions = Vec::new();
    // A notification repeats an action under another receiver, and any contract can send one.
    for traced in trace.actions.iter().filter(|traced| traced.receiver == traced.account) {
        let (account, name, data) = (traced.account, traced.action, bytes(traced.data)?);
        let packed = unmatched.next_if(|next| (next.account, next.name, &next.data) == (account, name, &data));
        // Who signed decides whether a deposit is credited, so the block's word goes before the trace's.
        let traced_levels = || traced.authorization.iter().map(|level| (level.account, level.permission)).collect();
        let (authorization, is_proved) =
            (packed.map_or_else(traced_levels, |packed| packed.authorization.clone()), packed.is_some());
        let global_sequence = traced.global_sequence.and_then(|number| number.get().trim_matches('"').parse().ok());
        actions.push(Action { account, name, authorization, data, global_sequence, is_proved });
    }
    match unmatched.next() {
        Some(action) => Err(FaultKind::False
            .because(format!("the trace lacks {}::{}, which the block holds", action.account, action.name))),
        None => Ok(actions),
    }
}

/// The block's transactions with their traced actions. No hash covers a trace, but it must fit the block.
pub fn with_trace(
    header: &Header,
    transactions: &[Transaction],
    trace: &wire::Trace,
) -> Result<Vec<Transaction>, Fault> {
    const ONBLOCK: Name = Name::parse("onblock").expect("a name");
    if trace.id != header.summary.hash.as_str() {
        return Err(FaultKind::Unknown.because("the trace is of another block at this height"));
    }
    let took_effect = |status| matches!(status, Status::Executed | Status::SoftFail);
    let mut traces = trace.transactions.iter().filter(|traced| traced.status.is_none_or(took_effect)).peekable();
    let is_listed = |id| transactions.iter().any(|tx| hash(id).is_ok_and(|id| id == tx.id));
    let mut traced = Vec::new();
    if let Some(first) =
        traces.next_if(|first| first.actions.first().is_some_and(|a| a.action == ONBLOCK) && !is_listed(first.id))
    {
        traced.push(Transaction { id: hash(first.id)?, receipt: None, actions: traced_actions(first, &[])? });
    }
    for tx in transactions {
        let status = tx.receipt.map(|(status, ..)| status);
        // For a soft failure, the trace shows what the error handler did.
        let own = traces.next_if(|next| status.is_some_and(took_effect) && hash(next.id).is_ok_and(|id| id == tx.id));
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
