//! Notes which derived addresses have been used.
//!
//! A window must move before the block that moves it is judged, or change to the next address would pass for a payment
//! to a stranger. That takes locks which come before a commit's. So the commit rolls back, the windows move in a
//! transaction of their own, and the commit is made again from the blocks in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::windows::{Change, Payment};
use crate::model::{Address, Height, Transfer};
use crate::store::sql::{Tx, list, values};
use crate::store::{Store, watch};
use crate::watch::BranchId;

/// By an address's key, the lowest height at which it is used.
#[derive(Debug, Default, thiserror::Error)]
#[error("a wallet's window has yet to move")]
pub struct Uses {
    heights: BTreeMap<Vec<u8>, Height>,
    /// They may never be mined, so those beyond a window are left to their blocks.
    pub are_unmined: bool,
}

impl Uses {
    /// An earlier use stands.
    pub fn add(&mut self, address: &Address, height: Height) {
        let lowest = self.heights.entry(address.key.clone()).or_insert(height);
        *lowest = height.min(*lowest);
    }

    /// Both ends count, since a withdrawal may be read before the deposit that it spends.
    pub fn add_ends(&mut self, transfers: &[Transfer], height: Height) {
        for transfer in transfers.iter().filter(|transfer| transfer.failed || !transfer.amount.is_zero()) {
            let recipient = transfer.to.iter().filter(|_| !transfer.failed);
            transfer.from.iter().chain(recipient).for_each(|address| self.add(address, height));
        }
    }

    /// Those of derived addresses that the store does not know of, with their keys.
    fn unnoted(&self, tx: &mut Tx, chain: &str) -> Result<Vec<(Vec<u8>, Payment)>> {
        let statement = format!(
            "SELECT key, branch, position, used_at FROM watch \
             WHERE key = {}($1) AND memo = '' AND chain = $2 AND branch IS NOT NULL AND NOT (removed AND $3)",
            tx.syntax().any
        );
        let rows: Vec<(Vec<u8>, BranchId, u64, Option<Height>)> =
            tx.all(&statement, &values![list(self.heights.keys()), chain, self.are_unmined])?;
        let if_unnoted = |(key, branch, position, used_at): (_, _, _, Option<Height>)| {
            let height = *self.heights.get(&key).filter(|height| used_at.is_none_or(|noted| **height < noted))?;
            Some((key, Payment { branch, chain: chain.to_owned(), position, height }))
        };
        Ok(rows.into_iter().filter_map(if_unnoted).collect())
    }
}

/// Fails if any of the uses that it collects is news, which [`Store::write_within_windows`] then sees to.
pub fn require_noted(tx: &mut Tx, chain: &str, collect: impl FnOnce(&mut Uses)) -> Result<()> {
    if tx.first::<BranchId>("SELECT id FROM branches WHERE chain = $1 LIMIT 1", &values![chain])?.is_none() {
        return Ok(());
    }
    let mut uses = Uses::default();
    collect(&mut uses);
    if uses.unnoted(tx, chain)?.is_empty() { Ok(()) } else { Err(uses.into()) }
}

impl Store {
    /// A write that calls [`require_noted`]. It is repeated until no window has to move.
    pub(in crate::store) async fn write_within_windows<T: Send + 'static>(
        &self,
        chain: &str,
        work: impl Fn(&mut Tx) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let work = Arc::new(work);
        loop {
            let work = work.clone();
            match self.write(move |tx| work(tx)).await {
                Ok(value) => return Ok(value),
                Err(error) => self.note(chain.to_owned(), error.downcast()?).await?,
            }
        }
    }

    async fn note(&self, chain: String, uses: Uses) -> Result<()> {
        let runtime = self.runtime.clone();
        self.write(move |tx| {
            let version = watch::begin_change(tx)?;
            let (payments, mut change) = (uses.unnoted(tx, &chain)?, Change::new(tx, &runtime, version)?);
            change.load(tx, payments.iter().map(|(_, payment)| &payment.branch).collect::<BTreeSet<_>>())?;
            for (key, payment) in payments {
                let statement = "UPDATE watch SET used_at = $3 WHERE key = $1 AND memo = '' AND chain = $2";
                tx.execute(statement, &values![key, chain, payment.height])?;
                change.see(payment);
            }
            change.save(tx)?;
            watch::publish(tx, version)
        })
        .await
    }
}
