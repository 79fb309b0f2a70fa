//! A store with a made-up chain, and short ways to drive it.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::U256;

use crate::backlog::plan::Plan;
use crate::backlog::*;
use crate::chain::{Body, Dependent, Movements, Past, Select, address_format};
use crate::dataset::{Batch, Dataset, TRANSFERS};
use crate::extract::{Extraction, Slot};
use crate::model::{
    Address, BlockHash, Failure, Header, Height, Heights, Holding, HoldingId, Identity, JobId, Transfer,
};
use crate::pool::Fault;
use crate::runtime::Runtime;
use crate::status::{ChainStatus, Report};
use crate::store::*;
use crate::watch::{AddressFilter, Entries, Row};

pub const LEASE: Duration = Duration::from_secs(2);

/// A block's content. It stands for any family, with state or without.
#[derive(Clone, Default)]
pub struct Made {
    pub transfers: Vec<Transfer>,
    pub creates: Vec<Holding>,
    pub refers_to: Vec<HoldingId>,
}

impl Dependent for Made {
    fn creates(&self) -> &[Holding] {
        &self.creates
    }

    fn refers_to(&self) -> Vec<&HoldingId> {
        self.refers_to.iter().collect()
    }

    fn parties(&self) -> Vec<&Address> {
        Vec::new()
    }

    fn needs_seeded<'a>(&self, _: &'a [Transfer]) -> Vec<&'a Address> {
        Vec::new()
    }

    /// The holdings that it refers to are withdrawn, and fund all of its transfers.
    fn resolve(&self, transfers: &[Transfer], past: &Past) -> Vec<Transfer> {
        let used: Vec<_> = self.refers_to.iter().filter_map(|id| past.holdings.get(id)).collect();
        let funded_by: Vec<_> = used.iter().filter_map(|held| (past.role_of)(&held.owner)).collect();
        let withdrawn =
            used.iter().map(|held| Transfer { from: Some(held.owner.clone()), to: None, ..transfers[0].clone() });
        let funded = transfers.iter().map(|transfer| Transfer { funded_by: funded_by.clone(), ..transfer.clone() });
        withdrawn.chain(funded).collect()
    }
}

impl Body for Made {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        let mut transfers = self.transfers.clone();
        transfers.retain(|transfer| transfer.to.as_ref().is_some_and(|to| select.wants(&to.key)));
        Ok(Movements { dependent: Some(Box::new(self.clone())), ..transfers.into() })
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        Batch::new(dataset, 0)
    }

    fn bytes(&self) -> usize {
        0
    }
}

pub fn pay(tx: &str, to: &str) -> Transfer {
    Transfer { to: address_format(&[])(to).ok(), ..Transfer::native(Some(tx.to_owned()), "0".to_owned(), U256::MAX) }
}

pub fn scan() -> JobId {
    JobId::scan("c")
}

pub struct Bench {
    pub location: Location,
    pub store: Store,
    filter: Arc<AddressFilter>,
}

impl Bench {
    pub async fn new(location: Location) -> Self {
        let store = Store::open(&location, LEASE, Runtime::real()).await.unwrap();
        store.create_datasets(crate::store::Tables { datasets: vec![&TRANSFERS], ..Default::default() }).await.unwrap();
        Self { location, store, filter: Arc::default() }
    }

    pub fn job(&self, id: &str, confirms_in_order: bool) -> JobSpec {
        let identity = Identity { family: "antelope".to_owned(), id: id.to_owned(), genesis: None };
        JobSpec {
            id: scan(),
            is_named: false,
            identity,
            id_scheme: "",
            confirms_in_order,
            block_time: LEASE,
            stall_after: LEASE,
            first: 1,
        }
    }

    pub fn member(&self, name: &str) -> Member {
        Member { job: scan(), id: name.to_owned().into(), lease_timeout: LEASE, settings: Default::default() }
    }

    /// Starts a scan from block 1 by the worker `w`, which watches `ours`.
    pub async fn start(&self, finalized: Height, confirms_in_order: bool) {
        self.store.open_job(self.job("1", confirms_in_order)).await.unwrap();
        self.store.join(&self.member("w"), None).await.unwrap();
        self.watch([["ours", "", ""]], None).await;
        self.plan(finalized).await;
    }

    pub async fn plan(&self, finalized: Height) {
        let plan = Plan { head: finalized + 5, finalized: Some(finalized), through: Some(finalized), urgent: 0 };
        self.store.plan(&scan(), plan).await.unwrap();
    }

    pub fn entries<const N: usize>(&self, list: [[&str; 3]; N]) -> Arc<Entries> {
        Arc::new(
            Entries::from_list(
                list.map(|[address, label, memo]| Row { address, label, memo, ..Row::default() }),
                crate::chain::formats(&[]),
            )
            .unwrap(),
        )
    }

    pub async fn watch<const N: usize>(&self, list: [[&str; 3]; N], since: Option<Height>) -> u64 {
        self.store.watch(None, self.entries(list), since).await.unwrap()
    }

    /// Renews nothing, and returns all that the worker then holds.
    async fn heartbeat(&self, member: Member, capacity: Capacity) -> Vec<Lease> {
        let heartbeat = Heartbeat { member, renew: Vec::new(), capacity, report: Report::default() };
        self.store.heartbeat(heartbeat).await.unwrap().leases
    }

    pub async fn lead(&self, member: Member) -> Fence {
        self.heartbeat(member, Capacity { can_lead: true, spans: None }).await[0].fence()
    }

    pub async fn claim_as(&self, member: Member, blocks: u64) -> Vec<Span> {
        let (within, cut) = (0..=1000, Cut::Shared { longest: 4 });
        let spans = SpanCapacity { within, finalized: Some(1000), blocks, urgent_blocks: 0, retry_blocks: blocks, cut };
        let leases = self.heartbeat(member, Capacity { can_lead: false, spans: Some(spans) }).await;
        leases.iter().filter_map(Lease::span).cloned().collect()
    }

    pub async fn claim(&self, blocks: u64) -> Vec<Span> {
        self.claim_as(self.member("w"), blocks).await
    }

    /// Blocks on a fork, such as `a`, with movements at some heights. The first one's parent is on `parent_fork`.
    pub fn blocks(&self, heights: Heights, [parent_fork, fork]: [&str; 2], moved: &[(Height, Made)]) -> Vec<Slot> {
        let extraction = Extraction {
            chain: "c".to_owned(),
            watch: Some(self.filter.clone()),
            selection: crate::extract::Selection::whole(vec![&TRANSFERS]),
        };
        let block = |height: Height| {
            let parent = format!("{}{}", height - 1, if height == *heights.start() { parent_fork } else { fork });
            let header =
                Header::dense(height, BlockHash::new(format!("{height}{fork}")), BlockHash::new(parent), 1_700_000_000);
            let movements =
                moved.iter().find(|(at, _)| *at == height).map(|(_, moved)| moved.clone()).unwrap_or_default();
            Slot::Block(Arc::new(extraction.apply(header, Box::new(movements)).unwrap()))
        };
        heights.clone().map(block).collect()
    }

    pub fn work(&self, span: &Span, moved: &[(Height, Made)]) -> Work {
        let slots = self.blocks(span.heights.clone(), ["a", "a"], moved);
        Work { slots, of: WorkOf::Span { span: span.clone(), failures: Vec::new() } }
    }

    pub fn failing(&self, span: &Span, failure: Failure) -> Work {
        let mut slots = self.work(span, &[]).slots;
        slots.retain(|slot| !failure.heights.contains(&slot.height()));
        Work { slots, of: WorkOf::Span { span: span.clone(), failures: vec![failure] } }
    }

    pub async fn commit(&self, work: Work) -> Outcome {
        let scope = Scope {
            member: self.member("w"),
            filter: self.filter.clone(),
            format: address_format(&[]),
            assets: Default::default(),
            is_seeded: false,
            notify_at: vec![1, 3],
        };
        self.store.commit(Arc::new(scope), vec![Arc::new(work)]).await.unwrap().outcomes.remove(0)
    }

    /// Claims and commits one span after another, until one comes that it can.
    pub async fn read_next(&self, moved: &[(Height, Made)]) -> Heights {
        loop {
            if let Some(span) = self.claim(1).await.first() {
                assert_eq!(self.commit(self.work(span, moved)).await, Outcome::Committed);
                return span.heights.clone();
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub async fn status(&self) -> ChainStatus {
        self.store.status().await.unwrap().chains.remove(0)
    }

    pub async fn events(&self) -> Vec<crate::model::Event> {
        self.store.events(EventQuery { limit: 100, ..EventQuery::default() }).await.unwrap()
    }

    pub async fn story(&self) -> Vec<String> {
        self.events()
            .await
            .into_iter()
            .map(|e| format!("{} {} {}", String::from(e.r#type), e.tx_hash.unwrap(), e.block_hash))
            .collect()
    }

    /// The block's hash and the amount of each row of the `transfers` table.
    pub async fn rows(&self) -> Vec<(String, String)> {
        self.store
            .read(|tx| tx.all("SELECT block_hash, CAST(amount AS TEXT) FROM transfers ORDER BY block_number", &[]))
            .await
            .unwrap()
    }
}

pub fn at<const N: usize>(height: Height, transfers: [Transfer; N]) -> (Height, Made) {
    (height, Made { transfers: transfers.into(), ..Made::default() })
}
