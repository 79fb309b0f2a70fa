//! The chain's own word on what an address holds, against which the books are checked.

use alloy_primitives::U256;
use async_trait::async_trait;
use futures::future::join_all;
use futures::{StreamExt, stream};

use crate::model::{Address, BlockHash, BlockId, Height, Heights, Holding};
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Pool, Route, Urgency};

/// So many balances are asked for between two looks at a node's block. With more, a busy one would seldom stand still.
const BETWEEN_LOOKS: usize = 16;
const GROUPS_AT_ONCE: usize = 4;

/// One address's balance of one asset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub address: Address,
    pub asset: String,
}

/// One for each account that was asked about, in their order.
pub type Answers<T> = Vec<Result<T, Fault>>;

/// How a family's nodes tell balances.
pub enum Balances<'a> {
    Dated(&'a dyn DatedBalances),
    Present(&'a dyn PresentBalances),
    Unspent(&'a dyn UnspentHoldings),
}

/// A balance at the end of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Balance {
    pub amount: U256,
    /// It is proved against the block's hash.
    pub verified: bool,
    /// There is no such asset at that block, so the amount is zero.
    pub is_void: bool,
}

impl Balance {
    /// On a node's word.
    pub fn unproved(amount: U256) -> Self {
        Self { amount, verified: false, is_void: false }
    }

    /// A token that is listed by mistake has no deposits and no balances, and so would always agree.
    pub fn existing(self) -> Result<Self, Fault> {
        let cause = "no contract has this token's address; the assets file may have another chain's";
        if self.is_void { Err(FaultKind::Unprovable.because(cause)) } else { Ok(self) }
    }
}

/// Nodes that answer for any block whose state they still have.
#[async_trait]
pub trait DatedBalances: Sync {
    /// With the hash that the store holds at this height, what can be proved is. State that is gone is
    /// [`FaultKind::Absent`].
    async fn at(&self, height: Height, held: Option<&BlockHash>, accounts: Vec<Account>) -> Answers<Balance>;
}

/// A balance as a node has it now.
#[derive(Clone, Debug)]
pub struct PresentBalance {
    pub amount: U256,
    /// It is that of one of these blocks.
    pub heights: Heights,
    /// That of the last of them, where the node names it.
    pub hash: Option<BlockHash>,
}

/// Nodes that know only their latest state.
#[async_trait]
pub trait PresentBalances: Sync {
    async fn now(&self, accounts: Vec<Account>) -> Answers<PresentBalance>;
}

/// What some addresses hold at a node's head.
pub struct Unspent {
    /// Each with the block that made it.
    pub holdings: Vec<(Holding, Height)>,
    pub height: Height,
    pub hash: Option<BlockHash>,
}

/// Nodes that list holdings rather than balances.
#[async_trait]
pub trait UnspentHoldings: Sync {
    /// From a node that is no lower than `least_height`. It may take minutes.
    async fn unspent(&self, owners: &[Address], least_height: Height) -> Result<Unspent, Fault>;
}

/// That one endpoint lacks something must hide no failure that may pass, and no failure may hide a lie.
fn weight<T>(answer: &Result<T, Fault>) -> u8 {
    match answer.as_ref().map_err(|fault| fault.kind) {
        Err(FaultKind::Unsupported) => 0,
        Err(FaultKind::Absent) => 1,
        Err(FaultKind::False) => 3,
        Err(_) => 2,
        Ok(_) => 4,
    }
}

/// Asks one endpoint after another, the best first, about the items that have no answer yet. Its calls go last.
pub(super) async fn from_any<I: Clone, T, F: Future<Output = Answers<T>>>(
    pool: &Pool,
    needs: Needs,
    items: &[I],
    ask: impl Fn(EndpointId, Route, Vec<I>) -> F,
) -> Answers<T> {
    let mut answers: Vec<Option<Result<T, Fault>>> = items.iter().map(|_| None).collect();
    for endpoint in pool.covering(needs) {
        let open: Vec<_> = (0..items.len()).filter(|index| !matches!(answers[*index], Some(Ok(_)))).collect();
        if open.is_empty() {
            break;
        }
        let route = Route::new(needs, Urgency::Background).only(endpoint);
        let replies = ask(endpoint, route, open.iter().map(|index| items[*index].clone()).collect()).await;
        for (index, reply) in open.into_iter().zip(replies) {
            if answers[index].as_ref().is_none_or(|earlier| weight(&reply) > weight(earlier)) {
                answers[index] = Some(reply);
            }
        }
    }
    let none = || Err(FaultKind::Unreachable.because(format!("no endpoint that answers has block {}", needs.height())));
    answers.into_iter().map(|answer| answer.unwrap_or_else(none)).collect()
}

/// For a node whose balances name no block. Its `latest` one is looked at before and after each few of them.
pub(super) async fn between_looks<L, A>(
    accounts: Vec<Account>,
    latest: impl Fn() -> L,
    amount_of: impl Fn(Account) -> A,
) -> Answers<PresentBalance>
where
    L: Future<Output = Result<BlockId, Fault>>,
    A: Future<Output = Result<U256, Fault>>,
{
    let (latest, amount_of) = (&latest, &amount_of);
    let read = |group: Vec<Account>| async move {
        let count = group.len();
        let reading = async {
            let before = latest().await?;
            let amounts = join_all(group.into_iter().map(amount_of)).await;
            Ok((before, amounts, latest().await?))
        };
        match reading.await {
            Ok((before, amounts, BlockId { height, hash })) => {
                let heights = before.height.min(height)..=height;
                let dated = |amount| PresentBalance { amount, heights: heights.clone(), hash: Some(hash.clone()) };
                amounts.into_iter().map(|amount| amount.map(dated)).collect()
            }
            Err(fault) => vec![Err(fault); count],
        }
    };
    let groups: Vec<_> = accounts.chunks(BETWEEN_LOOKS).map(<[Account]>::to_vec).collect();
    stream::iter(groups).map(read).buffered(GROUPS_AT_ONCE).concat().await
}
