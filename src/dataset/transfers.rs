//! The one dataset that is the same for every family.

use super::Type::{Amount, Count, Flag, Text, Time};
use super::{Batch, Cell, Dataset};
use crate::model::{Header, Transfer};

pub static TRANSFERS: Dataset = Dataset {
    name: "transfers",
    columns: &[
        ("block_number", Count),
        ("block_hash", Text),
        ("timestamp", Time),
        ("transaction_hash", Text),
        ("transfer_id", Text),
        ("kind", Text),
        ("asset", Text),
        ("from_address", Text),
        ("to_address", Text),
        ("amount", Amount),
        ("token_id", Amount),
        ("memo", Text),
        ("verified", Flag),
    ],
};

/// One block's rows of [`TRANSFERS`], in the order given. Failed transfers are left out.
pub fn transfer_rows(chain: &str, header: &Header, transfers: &[Transfer]) -> Batch {
    let mut batch = Batch::new(&TRANSFERS, transfers.len());
    for transfer in transfers.iter().filter(|transfer| !transfer.failed) {
        batch.push(&[
            header.height.into(),
            header.hash.as_str().into(),
            Cell::time(header.timestamp),
            transfer.tx_hash.as_ref().into(),
            (&transfer.id(chain)).into(),
            transfer.kind.name().into(),
            (&transfer.asset).into(),
            transfer.from.as_ref().map(|address| &address.text).into(),
            transfer.to.as_ref().map(|address| &address.text).into(),
            transfer.amount.into(),
            transfer.token_id.into(),
            transfer.memo.text().as_ref().into(),
            transfer.verified.into(),
        ]);
    }
    batch
}
