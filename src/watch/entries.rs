//! Addresses on their way into the watch list, all checked before any is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::branches::{BranchEntry, Branches, Gap};
use super::columns::Layout;
use super::secrets::{self, quoted};
use super::sheet;
use super::wallet::{BranchId, WalletFormat, is_one_wallet, resembles_wallet};
use crate::error::bad_input;
use crate::model::{Address, Role};

const MAX_TEXT_BYTES: usize = 1024;
const COLUMNS: &[&[&str]] = &[
    &["address", "addresses", "depositaddress", "walletaddress", "addr", "wallet", "account", "descriptor", "xpub"],
    &["label", "name", "customer", "user", "account"],
    &["memo"],
    &["role"],
    &["gap"],
];

/// Reads an address of some chain, or says why the text is none.
pub type AddressFormat = Arc<dyn Fn(&str) -> Result<Address, String> + Send + Sync>;

/// How some chains write what can be watched.
#[derive(Clone)]
pub struct Formats {
    pub address: AddressFormat,
    pub wallet: WalletFormat,
}

/// An address in its canonical form. Its label and its memo are never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub address: Address,
    pub label: Option<String>,
    pub memo: Option<String>,
    /// `None` leaves the address the role that it has. All entries of one address have the same.
    pub role: Option<Role>,
}

/// An entry as it was written. The label and the memo may be empty.
#[derive(Clone, Copy, Default)]
pub struct Row<'a> {
    /// Or a wallet.
    pub address: &'a str,
    pub label: &'a str,
    pub memo: &'a str,
    pub role: Option<Role>,
    pub gap: Option<Gap>,
}

/// Two lines that say different things of one address.
struct Clash {
    first_line: u32,
    second_line: u32,
    cause: String,
}

impl Clash {
    fn new(a: &Slot, b: &Slot, address: &str, what: &str) -> Self {
        Self {
            first_line: a.line.min(b.line),
            second_line: a.line.max(b.line),
            cause: format!("{address} has another {what} than"),
        }
    }
}

/// An entry's place in the shared text. A million `String`s would take three times the memory.
struct Slot {
    /// The start of the key. Sorting by it makes the store's inserts sequential.
    order: u64,
    start: u32,
    line: u32,
    /// In the order of [`Cells`].
    lengths: [u16; 3],
    role: Option<Role>,
}

/// The texts of one entry. They compare in this order, which brings the repeats of an address and memo together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cells<'a> {
    address: &'a str,
    memo: &'a str,
    label: &'a str,
}

impl Slot {
    fn cells<'a>(&self, text: &'a str) -> Cells<'a> {
        let mut start = self.start as usize;
        let [address, memo, label] = self.lengths.map(|length| {
            start += usize::from(length);
            &text[start - usize::from(length)..start]
        });
        Cells { address, memo, label }
    }
}

/// Valid entries in the order of their keys, with each address and memo once.
pub struct Entries {
    /// None of them has ever been paid, so none holds a coin.
    pub are_unused: bool,
    formats: Formats,
    text: String,
    slots: Vec<Slot>,
    branches: Branches,
}

impl Entries {
    fn new(formats: Formats) -> Self {
        Self { are_unused: false, formats, text: String::new(), slots: Vec::new(), branches: Branches::default() }
    }

    /// `role` and `gap` are for the rows that name none. One bad row refuses the file, and the error names its line.
    pub fn from_file(path: &Path, formats: Formats, role: Option<Role>, gap: Option<Gap>) -> Result<Self> {
        let mut entries = Self::new(formats.clone());
        let is_key = |cell: &str| is_one_wallet(cell) || (formats.address)(cell).is_ok();
        sheet::read(path, &Layout { names: COLUMNS, unnamed: 3, is_key: &is_key }, |line, cells| {
            let &[address, label, memo, own_role, own_gap] = cells else { unreachable!("a cell for each column") };
            let own_gap = (!own_gap.is_empty() && resembles_wallet(address)).then(|| own_gap.parse()).transpose()?;
            entries.push(line, Row { address, label, memo, role: role_in(own_role)?.or(role), gap: own_gap.or(gap) })
        })?;
        if entries.slots.is_empty() && entries.branches().is_empty() {
            tracing::warn!("{}: it has no rows, so it adds no address", path.display());
        }
        entries.finish().map_err(|Clash { first_line, second_line, cause }| {
            bad_input!("{}, line {second_line}: {cause} on line {first_line}; keep one of them", path.display())
        })
    }

    /// One bad row refuses the list, and the error names its place, from 1.
    pub fn from_list<'a>(list: impl IntoIterator<Item = Row<'a>>, formats: Formats) -> Result<Self> {
        let (mut entries, list) = (Self::new(formats), Vec::from_iter(list));
        // A shell cuts a phrase into its words, each of which is an account on Antelope.
        if secrets::holds_seed_words(&list.iter().map(|row| row.address).collect::<Vec<_>>().join(" ")) {
            return Err(bad_input!("{}", secrets::REFUSAL));
        }
        for (number, row) in (1..).zip(list) {
            let row = Row { address: row.address.trim(), ..row };
            entries.push(number, row).map_err(|cause| bad_input!("address {number}: {cause}"))?;
        }
        let refusal = |Clash { first_line, second_line, cause }| {
            bad_input!("address {second_line}: {cause} address {first_line}")
        };
        entries.finish().map_err(refusal)
    }

    fn push(&mut self, line: u64, row: Row) -> Result<(), String> {
        if resembles_wallet(row.address) { self.push_wallet(line, row) } else { self.push_address(line, row) }
    }

    fn push_wallet(&mut self, line: u64, row: Row) -> Result<(), String> {
        check_label(row.label)?;
        let mut wallet = (self.formats.wallet)(row.address)?;
        for single in wallet.branches.extract_if(.., |branch| branch.path.is_none()) {
            let address = &single.address(0).map(|address| address.text).unwrap_or_default();
            let role = if single.is_change { Some(Role::Treasury) } else { row.role };
            self.push_address(line, Row { address, role, ..row })?;
        }
        self.branches.push(row, wallet)
    }

    fn push_address(&mut self, line: u64, Row { address, label, memo, role, .. }: Row) -> Result<(), String> {
        if [address, label, memo].iter().any(|cell| cell.len() > MAX_TEXT_BYTES || cell.contains('\0')) {
            return Err(format!("an address, label or memo has over {MAX_TEXT_BYTES} bytes or a NUL character"));
        }
        let address = (self.formats.address)(address).map_err(|cause| explain(address, &cause))?;
        if [label, memo].iter().any(|cell| secrets::is_secret(cell) || secrets::unlocks(cell, &address)) {
            return Err(secrets::REFUSAL.to_owned());
        }
        if is_spreadsheet_number(memo) {
            return Err(format!("a spreadsheet turned the memo into {memo}; format the column as text"));
        }
        let mut order = [0; 8];
        order.iter_mut().zip(&address.key).for_each(|(slot, byte)| *slot = *byte);
        let cells = [address.text.as_str(), memo, label];
        let (Ok(start), Ok(line)) = (u32::try_from(self.text.len()), u32::try_from(line)) else {
            return Err("too many addresses".to_owned());
        };
        let lengths = cells.map(|cell| cell.len() as u16);
        self.slots.push(Slot { order: u64::from_be_bytes(order), start, line, lengths, role });
        self.text.extend(cells);
        Ok(())
    }

    /// Drops repeats. An address with two labels is refused, since a deposit would go to the wrong customer.
    fn finish(mut self) -> Result<Self, Clash> {
        self.branches.cautions.iter().for_each(|caution| tracing::warn!("{caution}"));
        let text = &self.text;
        self.slots.sort_unstable_by(|a, b| a.order.cmp(&b.order).then_with(|| b.cells(text).cmp(&a.cells(text))));
        for same in self.slots.chunk_by_mut(|a, b| a.order == b.order && a.cells(text).address == b.cells(text).address)
        {
            share_role(same, text)?;
        }
        let mut clash = None;
        self.slots.dedup_by(|later, kept| {
            let (ours, theirs) = (later.cells(text), kept.cells(text));
            let is_repeat = ours.address == theirs.address && ours.memo == theirs.memo;
            if is_repeat && !ours.label.is_empty() && ours.label != theirs.label {
                clash = Some(Clash::new(later, kept, ours.address, "label"));
            }
            is_repeat
        });
        clash.map_or(Ok(self), Err)
    }

    /// Repeats are not counted. An address counts once for each of its memos.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// How many descriptors and extended keys there are beside the addresses.
    pub fn wallets(&self) -> usize {
        self.branches.wallets()
    }

    /// Those of its wallets.
    pub fn branches(&self) -> &BTreeMap<BranchId, BranchEntry> {
        &self.branches.by_id
    }

    /// Such as `3 addresses and 1 wallets`.
    pub fn summary(&self) -> String {
        match (self.len(), self.wallets()) {
            (addresses, 0) => format!("{addresses} addresses"),
            (0, wallets) => format!("{wallets} wallets"),
            (addresses, wallets) => format!("{addresses} addresses and {wallets} wallets"),
        }
    }

    /// The roles that its addresses name.
    pub fn roles(&self) -> BTreeSet<Role> {
        self.slots.iter().filter_map(|slot| slot.role).collect()
    }

    /// Parses each address anew, since only its text is kept.
    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.slots.iter().map(|slot| {
            let Cells { address, memo, label } = slot.cells(&self.text);
            let filled = |cell: &str| (!cell.is_empty()).then(|| cell.to_owned());
            let address = (self.formats.address)(address).expect("the canonical form of an address is an address");
            Entry { address, label: filled(label), memo: filled(memo), role: slot.role }
        })
    }
}

/// Refuses a label that the store must not hold.
pub fn check_label(label: &str) -> Result<(), String> {
    if label.len() > MAX_TEXT_BYTES || label.contains('\0') {
        return Err(format!("a label has over {MAX_TEXT_BYTES} bytes or a NUL character"));
    }
    if secrets::is_secret(label) { Err(secrets::REFUSAL.to_owned()) } else { Ok(()) }
}

/// Gives all rows of one address the role that any of them names.
fn share_role(rows: &mut [Slot], text: &str) -> Result<(), Clash> {
    let mut naming = rows.iter().filter(|slot| slot.role.is_some());
    let Some(first) = naming.next() else { return Ok(()) };
    if let Some(other) = naming.find(|slot| slot.role != first.role) {
        return Err(Clash::new(first, other, first.cells(text).address, "role"));
    }
    let role = first.role;
    rows.iter_mut().for_each(|slot| slot.role = role);
    Ok(())
}

fn role_in(cell: &str) -> Result<Option<Role>, String> {
    match cell.parse().ok() {
        None if !cell.is_empty() => {
            Err(format!("the role is {}, but must be deposit, payout or treasury", quoted(cell)))
        }
        role => Ok(role),
    }
}

fn is_spreadsheet_number(cell: &str) -> bool {
    let is_rewritten = cell.to_ascii_uppercase().contains("E+") || cell.ends_with(".0") || cell.ends_with(",0");
    is_rewritten && cell.replace(',', ".").parse::<f64>().is_ok()
}

/// Why a cell is no address, in words that never quote what may be a private key.
pub(super) fn explain(cell: &str, cause: &str) -> String {
    if cell.is_empty() {
        "the address is missing".to_owned()
    } else if secrets::may_be_secret(cell) {
        "this is no address, and may be a private key or a seed phrase, which chaintap never needs".to_owned()
    } else if is_spreadsheet_number(cell) {
        format!("a spreadsheet turned the address into the number {cell}; format the column as text and enter it again")
    } else {
        format!("{} is not a valid address: {cause}", quoted(cell))
    }
}
