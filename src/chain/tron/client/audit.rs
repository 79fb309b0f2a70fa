//! Signs that a node's infos leave transfers out. No reply says so, and no hash shows it.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::chain::Warnings;
use crate::chain::tron::account::Account;
use crate::chain::tron::body::Executed;
use crate::mention::Setting;
use crate::model::{Concern, Warning};
use crate::pool::EndpointId;

pub const HOW_TO_KEEP_INTERNAL: &str = "use a node that has run with vm.saveInternalTx = true";

/// What one endpoint's infos have shown of whether it keeps internal transactions.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    pub has_listed_any: bool,
    /// Successful calls since the last block in which it listed one.
    calls: u32,
    /// Those of them with a log of another contract than the one that was called, which only an inner call can reach.
    nested_calls: u32,
}

impl Evidence {
    /// Takes in one block, in any order.
    pub fn add(&mut self, executed: &Executed) {
        if executed.lists_internal() {
            *self = Self { has_listed_any: true, ..Self::default() };
            return;
        }
        for (tx, info) in executed.calls() {
            let is_nested = info.logs.iter().any(|log| Some(log.emitter) != tx.contract.recipient);
            self.calls = self.calls.saturating_add(1);
            self.nested_calls = self.nested_calls.saturating_add(is_nested.into());
        }
    }

    /// A node that has listed some may still lack those of older blocks, but that takes more to show.
    pub fn seems_not_to_keep_them(self) -> bool {
        if self.has_listed_any { self.nested_calls >= 40 } else { self.nested_calls >= 15 || self.calls >= 200 }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    UnloggedUsdt(EndpointId),
    NoInternal(EndpointId),
    OddTransfer(Account),
    StrayRoot,
}

/// What the blocks of one chain have given cause to warn of.
#[derive(Default)]
pub struct Audit {
    warnings: Warnings<Subject>,
    evidence: Mutex<BTreeMap<EndpointId, Evidence>>,
}

impl Audit {
    /// Looks at a block that is about to be used, whose infos are from this endpoint.
    pub fn note(&self, executed: &Executed, endpoint: EndpointId, label: &str) {
        self.note_unlogged_usdt(executed, endpoint, label);
        self.note_odd_transfers(executed);
        if executed.block.stray_root.is_some() && !executed.rules.has_quorum {
            self.warnings.raise(Subject::StrayRoot, || Warning {
                concern: Concern::Unproved,
                cause: format!(
                    "some blocks, such as {}, do not give their txTrieRoot, as when a sender hides a field; they are \
                     taken on two readings, and all their transfers say verified: false",
                    executed.block.header.height
                ),
                next_step: format!("use {} with nodes of different operators", Setting::Quorum),
            });
        }
    }

    /// All that were raised so far.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.all()
    }

    fn note_unlogged_usdt(&self, executed: &Executed, endpoint: EndpointId, label: &str) {
        let Some(tx) = executed.unlogged_usdt() else { return };
        let (height, id) = (executed.block.header.height, const_hex::encode(tx.id));
        tracing::error!(
            "block {height}: the USDT transfer {id} has succeeded, but endpoint {label} lacks its true log"
        );
        self.warnings.raise(Subject::UnloggedUsdt(endpoint), || Warning {
            concern: Concern::Missed,
            cause: format!("endpoint {label} lacks or has changed the logs of USDT transfers, as in block {height}"),
            next_step: "replace that node, and unless a quorum has outvoted it rescan each block that the log names"
                .to_owned(),
        });
    }

    fn note_odd_transfers(&self, executed: &Executed) {
        for (tx, info) in executed.transactions() {
            for log in
                info.logs.iter().filter(|log| executed.rules.listed.contains(&log.emitter) && log.is_odd_transfer())
            {
                self.warnings.raise(Subject::OddTransfer(log.emitter), || Warning {
                    concern: Concern::Missed,
                    cause: format!(
                        "the listed token {} logs a Transfer of no standard shape, as in transaction {}",
                        log.emitter,
                        const_hex::encode(tx.id)
                    ),
                    next_step: "book such transfers by hand, or take the token out of the assets file".to_owned(),
                });
            }
        }
    }

    /// What an endpoint has shown so far.
    pub fn evidence_on(&self, endpoint: EndpointId) -> Evidence {
        self.evidence.lock().get(&endpoint).copied().unwrap_or_default()
    }

    /// Looks at an endpoint's infos, whether or not they come to be used.
    pub fn note_internal(&self, executed: &Executed, endpoint: EndpointId, label: &str) {
        let mut all = self.evidence.lock();
        let evidence = all.entry(endpoint).or_default();
        evidence.add(executed);
        if evidence.seems_not_to_keep_them() {
            self.warnings.raise(Subject::NoInternal(endpoint), || Warning {
                concern: Concern::Missed,
                cause: format!(
                    "endpoint {label} seems not to keep internal transactions: it lists none for {} calls, around block {}",
                    evidence.calls, executed.block.header.height
                ),
                next_step: format!("{HOW_TO_KEEP_INTERNAL} in its place, and rescan"),
            });
        }
    }
}
