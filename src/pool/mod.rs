//! Routes calls to endpoints, and retries, hedges and cancels them.
//!
//! The pool knows no chain. It is handed a check to run on each reply, so that a false reply counts against its
//! endpoint. Every call ends exactly once: answered, failed or cancelled. No fault leaves it unscrubbed.

mod budget;
mod call;
mod endpoint;
mod fault;
mod http;
mod limiter;
mod method;
mod pace;
mod queue;
mod spec;
#[cfg(test)]
mod tests;
mod transport;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::endpoint::Endpoint;
pub use self::endpoint::EndpointStatus;
pub use self::fault::{Fault, FaultKind};
pub use self::http::{http_client, install_tls, retry_after, tls_provider};
pub use self::limiter::Caps;
pub use self::pace::Suspension;
use self::queue::Queue;
pub use self::spec::{EndpointOptions, nodes};
pub use self::transport::{Reply, Request, Transport};
use crate::model::{ChainHead, Height};
use crate::redact::{Secrets, host_of};
use crate::runtime::Runtime;

const ASIDE_FOR: Duration = Duration::from_secs(600);
const LONGEST_START: Duration = Duration::from_mins(3);
const NOTABLE_PAUSE: Duration = Duration::from_secs(5);

/// An endpoint's position among the nodes that the pool was made with.
pub type EndpointId = usize;

/// The way to one endpoint. Only its label may be shown.
#[derive(Clone)]
pub struct Node {
    pub label: String,
    pub secrets: Secrets,
    pub caps: Caps,
    pub transport: Arc<dyn Transport>,
}

/// The order in which queued calls are sent: the first variant goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Probe,
    Tip,
    NewlyFinal,
    Backlog,
    /// No deposit waits for it.
    Background,
}

/// What an endpoint must have reported before it is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    Head(Height),
    Final(Height),
}

impl Needs {
    /// The block that is needed, or 0 if none is.
    pub fn height(self) -> Height {
        match self {
            Self::Nothing => 0,
            Self::Head(height) | Self::Final(height) => height,
        }
    }
}

/// Which endpoints may take a call, how soon, and how often it is tried.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub needs: Needs,
    pub urgency: Urgency,
    pub only: Option<EndpointId>,
    /// Failures to bear, and one more for each further endpoint. Being told to slow down is no failure.
    pub attempts: u32,
    /// The caller has another way, so a call that an endpoint only ever turns away ends soon.
    pub has_substitute: bool,
}

impl Route {
    /// To any endpoint that has what is needed, with six attempts.
    pub fn new(needs: Needs, urgency: Urgency) -> Self {
        Self { needs, urgency, only: None, attempts: 6, has_substitute: false }
    }

    /// A question to one endpoint, whatever its health.
    pub fn probe(endpoint: EndpointId) -> Self {
        Self::new(Needs::Nothing, Urgency::Probe).only(endpoint).attempts(4)
    }

    /// Keeps the call to one endpoint. It then fails, rather than waits, if that lacks what is needed.
    pub fn only(self, endpoint: EndpointId) -> Self {
        Self { only: Some(endpoint), ..self }
    }

    /// Bears so many failures in place of the default.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Lets a call that keeps being throttled, or a probe that the endpoint lacks, fail early, so that the caller can
    /// make another.
    pub fn with_substitute(self) -> Self {
        Self { has_substitute: true, ..self }
    }
}

/// A reply that has passed its check, and the endpoint to blame if it proves false later.
pub struct Answer<T> {
    pub value: T,
    pub endpoint: EndpointId,
}

/// The endpoints of one chain. Until one's head is [reported](Self::report), it gets only probes.
pub struct Pool {
    nodes: Vec<Node>,
    queue: Arc<Queue>,
    request_timeout: Duration,
    runtime: Runtime,
    made_at: Instant,
    _timer: AbortOnDropHandle<()>,
}

impl Pool {
    /// Must be called on a Tokio runtime, where it starts a timer that ends with the pool.
    pub fn new(nodes: Vec<Node>, request_timeout: Duration, runtime: Runtime) -> Arc<Self> {
        let queue = Queue::new(nodes.iter().map(|node| Endpoint::new(node.caps, Instant::now())).collect());
        let _timer = AbortOnDropHandle::new(tokio::spawn(queue.clone().run_timer()));
        Arc::new(Self { nodes, queue, request_timeout, runtime, made_at: Instant::now(), _timer })
    }

    /// A pool of the same endpoints, for work that must not hold up this one's. Its calls do not count against the
    /// caps here.
    pub fn beside(&self) -> Arc<Self> {
        let pool = Self::new(self.nodes.clone(), self.request_timeout, self.runtime.clone());
        (0..pool.len()).for_each(|endpoint| pool.report(endpoint, Some(ChainHead::default())));
        pool
    }

    /// Counts every endpoint, up or down. Each id is below it.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The executors and randomness that the pool uses, for callers' work on its replies.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// How long one ordinary request may take. A call with its retries may take longer.
    pub fn request_timeout(&self) -> Duration {
        self.request_timeout
    }

    /// A name that holds no secret, for logs and messages.
    pub fn label(&self, endpoint: EndpointId) -> &str {
        &self.nodes[endpoint].label
    }

    /// An endpoint's URL without the end of its path, and with its keys masked. `None` if it ends otherwise.
    pub fn url_before(&self, endpoint: EndpointId, end: &str) -> Option<String> {
        let node = &self.nodes[endpoint];
        let url = node.transport.url()?;
        let path = node.secrets.scrub(url.path().trim_end_matches('/').strip_suffix(end)?);
        let query = if url.query().is_some() { "?***" } else { "" };
        Some(format!("{}://{}{path}{query}", url.scheme(), host_of(url)))
    }

    /// Passes each pushed message to `notice`, past the queue and its limits. It returns only if the endpoint has no
    /// push.
    pub async fn subscribe(&self, endpoint: EndpointId, subscription: &str, notice: &(dyn Fn(Vec<u8>) + Send + Sync)) {
        self.nodes[endpoint].transport.subscribe(subscription, notice).await;
    }

    /// Records an endpoint's head, or with `None` that it is down.
    pub fn report(&self, endpoint: EndpointId, chain_head: Option<ChainHead>) {
        self.queue.update(|state, now| state.endpoints[endpoint].reported(chain_head, now));
    }

    /// The head of each endpoint that is up and not set aside.
    pub fn chain_heads(&self) -> Vec<ChainHead> {
        let now = Instant::now();
        self.queue.lock().endpoints.iter().filter_map(|endpoint| endpoint.trusted_head(now).cloned()).collect()
    }

    /// `None` if the endpoint is down or set aside.
    pub fn chain_head_of(&self, endpoint: EndpointId) -> Option<ChainHead> {
        self.queue.lock().endpoints[endpoint].trusted_head(Instant::now()).cloned()
    }

    /// The endpoints of which this holds, best first.
    fn ranked_where(&self, holds: impl Fn(&Endpoint, Instant) -> bool) -> Vec<EndpointId> {
        let state = self.queue.lock();
        let now = Instant::now();
        let mut ids: Vec<_> = (0..self.len()).filter(|id| holds(&state.endpoints[*id], now)).collect();
        ids.sort_by_key(|id| {
            let endpoint = &state.endpoints[*id];
            (endpoint.paused_until > now, endpoint.is_rested(now), endpoint.limiter.expected_wait())
        });
        ids
    }

    /// The endpoints that may be asked, best first.
    pub fn covering(&self, needs: Needs) -> Vec<EndpointId> {
        self.ranked_where(|endpoint, now| endpoint.covers(needs, now))
    }

    /// How many endpoints could take such a call within `time`.
    pub fn ready_within(&self, needs: Needs, time: Duration) -> usize {
        self.ranked_where(|endpoint, now| endpoint.covers(needs, now) && endpoint.paused_until <= now + time).len()
    }

    /// The endpoints that may be asked and have answered for their heads since `then`.
    pub fn heard_since(&self, needs: Needs, then: Instant) -> Vec<EndpointId> {
        self.ranked_where(|endpoint, now| endpoint.covers(needs, now) && endpoint.heard_at > Some(then))
    }

    /// Whether a start that has run out of this much `patience` should wait on, since a suspension took some of it.
    pub fn is_start_delayed(&self, patience: Duration) -> bool {
        let now = Instant::now();
        let has_taken_some = |endpoint: &Endpoint| endpoint.suspended_until.is_some_and(|end| end + patience > now);
        now < self.made_at + LONGEST_START && self.queue.lock().endpoints.iter().any(has_taken_some)
    }

    /// Whether fewer than `count` usable endpoints have a higher head, or the same head and an earlier place.
    pub fn is_among_furthest(&self, endpoint: EndpointId, count: usize) -> bool {
        let state = self.queue.lock();
        let now = Instant::now();
        let rank = |id: EndpointId| {
            let endpoint = &state.endpoints[id];
            let head =
                endpoint.trusted_head(now).filter(|_| endpoint.paused_until <= now).map(|chain_head| chain_head.head);
            (head, std::cmp::Reverse(id))
        };
        (0..self.len()).filter(|other| rank(*other) > rank(endpoint)).count() < count
    }

    /// The endpoints that a route may take, best first.
    pub fn endpoints_for(&self, route: Route) -> Vec<EndpointId> {
        self.covering(route.needs).into_iter().filter(|id| route.only.is_none_or(|only| only == *id)).collect()
    }

    /// Spares an endpoint a call that has failed there while its substitute worked. It is tried again later.
    pub fn avoid(&self, endpoint: EndpointId, method: &'static str) {
        self.queue.update(|state, now| state.endpoints[endpoint].method(method).replaced(now));
    }

    /// The most calls to put in one batch to this endpoint, at least 1. It shrinks when batches fail.
    pub fn batch_size(&self, endpoint: EndpointId) -> u32 {
        self.queue.lock().endpoints[endpoint].batch_size()
    }

    /// The lower of the user's caps on an endpoint.
    pub fn cap(&self, endpoint: EndpointId) -> Option<u32> {
        let Caps { concurrency, rate } = self.nodes[endpoint].caps;
        concurrency.into_iter().chain(rate).min().map(Into::into)
    }

    /// The size of a batch for a caller that sends one at a time, and leaves most of any cap to others.
    pub fn lone_batch_size(&self, endpoint: EndpointId) -> u32 {
        let share = self.cap(endpoint).map_or(u32::MAX, |cap| cap / 4);
        self.queue.lock().endpoints[endpoint].largest_batch().min(share).max(1)
    }

    /// How many calls the endpoints that are up take at once.
    pub fn concurrency(&self) -> u32 {
        self.queue.lock().endpoints.iter().filter(|e| e.chain_head.is_some()).map(|e| e.limiter.limit()).sum()
    }

    /// Counts against an endpoint a fault that showed only when several replies were put together.
    pub fn blame(&self, endpoint: EndpointId, fault: Fault) -> Fault {
        self.count_against(endpoint, fault, "", 1)
    }

    /// Makes an endpoint's answer fit to be shown, without holding it against it.
    pub fn attribute(&self, endpoint: EndpointId, fault: Fault) -> Fault {
        let Node { label, secrets, .. } = &self.nodes[endpoint];
        let message = format!("endpoint {label}: {}", secrets.scrub(&fault.message));
        Fault { message, endpoint: Some(endpoint), ..fault }
    }

    fn count_against(&self, endpoint: EndpointId, mut fault: Fault, method: &'static str, calls: u32) -> Fault {
        let node = &self.nodes[endpoint];
        fault.message = node.secrets.scrub(&fault.message);
        fault.retry_after =
            fault.retry_after.map(|wait| wait.saturating_add(Duration::from_millis(self.runtime.random() % 100)));
        let was_paused = self.queue.update(|state, now| {
            let was_paused = state.endpoints[endpoint].paused_until > now;
            state.endpoints[endpoint].failed(&fault, method, calls, now);
            was_paused
        });
        fault.message = format!("endpoint {}: {}", node.label, fault.message);
        fault.endpoint = Some(endpoint);
        match fault.retry_after.filter(|wait| *wait >= NOTABLE_PAUSE && !was_paused) {
            Some(wait) => tracing::warn!("{fault}; it asks for a pause of {} s", wait.as_secs()),
            None => tracing::debug!("{method}: {fault}"),
        }
        fault
    }

    /// Forgets an endpoint's strikes and its last error.
    pub fn acquit(&self, endpoint: EndpointId) {
        self.queue.lock().endpoints[endpoint].acquit();
    }

    /// Stops using an endpoint for a while, because it serves another chain than the others.
    pub fn set_aside(&self, endpoint: EndpointId, reason: &str) {
        let is_news = self.queue.update(|state, now| {
            let endpoint = &mut state.endpoints[endpoint];
            endpoint.set_last_error(reason.to_owned());
            std::mem::replace(&mut endpoint.aside_until, now + ASIDE_FOR) <= now
        });
        if is_news {
            tracing::warn!("endpoint {} dissents and is set aside: {reason}", self.label(endpoint));
        }
    }

    /// One for each endpoint, in the order of their ids.
    pub fn status(&self) -> Vec<EndpointStatus> {
        let now = Instant::now();
        self.queue.lock().endpoints.iter().zip(&self.nodes).map(|(e, node)| e.status(&node.label, now)).collect()
    }
}
