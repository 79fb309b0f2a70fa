//! Reads stored wallets as each chain does. That is dear, so each is read once.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;

use super::branch::BranchRow;
use crate::chain::formats;
use crate::model::StoredChain;
use crate::watch::{Branch, WalletFormat};

type Branches = Vec<Arc<Branch>>;

/// For one transaction.
pub struct Reader {
    formats: BTreeMap<String, WalletFormat>,
    /// By chain and wallet.
    read: Mutex<BTreeMap<(String, String), Branches>>,
}

impl Reader {
    /// Of the chains that are scanned.
    pub fn new(chains: Vec<StoredChain>) -> Self {
        let formats = chains.into_iter().map(|chain| (chain.name, formats(&[chain.identity]).wallet)).collect();
        Self { formats, read: Mutex::default() }
    }

    /// Their names.
    pub fn chains(&self) -> impl Iterator<Item = String> {
        self.formats.keys().cloned()
    }

    /// It fails with the reason if the wallet is none of that chain's.
    pub fn read(&self, chain: &str, wallet: &str) -> Result<Branches, String> {
        let key = (chain.to_owned(), wallet.to_owned());
        if let Some(branches) = self.read.lock().get(&key) {
            return Ok(branches.clone());
        }
        let format = self.formats.get(chain).ok_or("the store has no such chain")?;
        let branches: Branches = format(wallet)?.branches.into_iter().map(Arc::new).collect();
        self.read.lock().insert(key, branches.clone());
        Ok(branches)
    }

    /// The addresses of a row, as its chain spells them.
    pub fn branch(&self, row: &BranchRow) -> Result<Arc<Branch>> {
        let branches = self.read(&row.chain, &row.wallet).map_err(|cause| anyhow!("a stored wallet: {cause}"))?;
        branches.into_iter().find(|branch| branch.id == row.id).context("a stored wallet lacks its branch")
    }
}
