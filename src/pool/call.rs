//! One call from start to end: queued, sent, hedged, checked and retried.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Fuse, FusedFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, timeout};

use super::queue::{Permit, QueuedRequest};
use super::{Answer, EndpointId, Fault, FaultKind, Needs, Pool, Reply, Request, Route};

/// Counts the first request of an attempt and its hedges.
const MOST_AT_ONCE: usize = 4;
const MOST_THROTTLES: u32 = 40;
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// Errors are small. Checking them before the permit is released lets a refusal slow the very next call.
const CHECKED_IN_PLACE: usize = 4096;

/// A request that has ended, and whose reply has not been checked. It still holds its place at the endpoint.
struct Sent {
    permit: Permit,
    took: Duration,
    outcome: Result<Reply, Fault>,
}

impl Sent {
    /// A request that was turned away must not end the others, which may yet be answered.
    fn ends_race(&self) -> bool {
        match &self.outcome {
            Ok(reply) => reply.status == 200,
            Err(fault) => fault.kind == FaultKind::TimedOut,
        }
    }
}

/// What one call has spent of its route's attempts.
struct Retries {
    route_attempts: u32,
    /// The endpoints beside the first that the route may take. Each earns the call one more attempt.
    other_endpoints: u32,
    /// The endpoints that it has been sent to, once for each time.
    tried: Vec<EndpointId>,
    failures: u32,
    throttles: u32,
}

impl Retries {
    fn new(route: Route, endpoints: usize) -> Self {
        let other_endpoints = if route.only.is_some() { 0 } else { endpoints as u32 - 1 };
        Self { route_attempts: route.attempts, other_endpoints, tried: Vec::new(), failures: 0, throttles: 0 }
    }

    fn count(&mut self, kind: FaultKind, endpoint: EndpointId) {
        match kind {
            FaultKind::Throttled => {
                self.throttles += 1;
                self.tried.retain(|id| *id != endpoint);
            }
            // The same endpoint would most likely say the same again, so these spend its whole share.
            FaultKind::TimedOut | FaultKind::TooLarge | FaultKind::Refused | FaultKind::Unprovable => {
                let endpoints = self.other_endpoints + 1;
                self.failures += self.route_attempts.max(endpoints).div_ceil(endpoints);
            }
            _ => self.failures += 1,
        }
    }

    fn are_spent(&self) -> bool {
        self.failures >= self.route_attempts + self.other_endpoints || self.throttles >= MOST_THROTTLES
    }

    /// The step of the backoff after such a fault, from 1. `None` retries at once, as while others are left to ask.
    fn backoff_step(&self, kind: FaultKind) -> Option<u32> {
        let backs_off = !matches!(kind, FaultKind::Throttled | FaultKind::Unsupported);
        (backs_off && self.failures > self.other_endpoints).then(|| self.failures - self.other_endpoints)
    }
}

impl Pool {
    /// Makes a call until `check` accepts a reply or the route's attempts are spent.
    ///
    /// While no endpoint covers the route, the call waits. Dropping the future cancels it, queued or in flight.
    pub async fn call<T: Send + 'static>(
        &self,
        route: Route,
        request: Request,
        check: impl Fn(&Reply) -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Result<Answer<T>, Fault> {
        let check = Arc::new(check);
        let mut retries = Retries::new(route, self.len());
        let mut earlier: Option<Fault> = None;
        loop {
            let sent = match self.race(route, &request, &mut retries.tried).await {
                Ok(sent) => sent,
                Err(fault) => return Err(earlier.unwrap_or(fault)),
            };
            let endpoint = sent.permit.endpoint;
            let fault = match self.check_reply(sent, route, &request, check.clone()).await {
                Ok(value) => return Ok(Answer { value, endpoint }),
                Err(fault) => fault,
            };
            let kind = fault.kind;
            retries.count(kind, endpoint);
            let clearest = clearer_of(earlier.take(), fault);
            if retries.are_spent() || self.should_ask_otherwise(route, &request, endpoint, kind) {
                return Err(clearest);
            }
            earlier = Some(clearest);
            if let Some(step) = retries.backoff_step(kind) {
                sleep(self.runtime.backoff(step, FIRST_BACKOFF, LONGEST_BACKOFF)).await;
            }
        }
    }

    /// Whether the caller does better than a retry would, by splitting its batch or by making its substitute call.
    fn should_ask_otherwise(&self, route: Route, request: &Request, endpoint: EndpointId, kind: FaultKind) -> bool {
        let should_split = request.calls > self.batch_size(endpoint);
        let is_shut_out = kind == FaultKind::Throttled
            && route.has_substitute
            && self.queue.lock().endpoints[endpoint].method(request.method).keeps_failing(Instant::now());
        should_split || is_shut_out
    }

    /// Sends the request, and again whenever it is slow. The first to end wins, and the others are cancelled.
    async fn race(&self, route: Route, request: &Request, tried: &mut Vec<EndpointId>) -> Result<Sent, Fault> {
        let enqueue = |tried: &[EndpointId], is_hedge| {
            let Request { name, method, calls, .. } = *request;
            let queued = QueuedRequest { route, name, method, calls, tried: tried.to_vec(), is_hedge };
            self.queue.acquire(queued).fuse()
        };
        let mut queued = pin!(enqueue(tried, false));
        let mut hedge_timer = pin!(Fuse::terminated());
        let mut running = FuturesUnordered::new();
        let first_attempt = tried.len();
        loop {
            tokio::select! {
                biased;
                Some(sent) = running.next() => {
                    let sent: Sent = sent;
                    if !sent.ends_race() && !running.is_empty() {
                        self.turned_away(&sent, request);
                        continue;
                    }
                    let slowest = tried[first_attempt];
                    if slowest != sent.permit.endpoint {
                        self.queue.update(|state, now| state.endpoints[slowest].strike(1, now));
                    }
                    return Ok(sent);
                }
                grant = &mut queued, if !queued.is_terminated() => match grant {
                    Ok(permit) => {
                        let hedge_delay = self.hedge_delay(permit.endpoint, request, tried.len() - first_attempt);
                        tried.push(permit.endpoint);
                        running.push(self.send(permit, route, request));
                        if let Some(delay) = hedge_delay {
                            hedge_timer.set(sleep(delay).fuse());
                        }
                    }
                    Err(fault) if running.is_empty() => return Err(fault),
                    Err(_) => {}
                },
                () = &mut hedge_timer, if !hedge_timer.is_terminated() && running.len() < MOST_AT_ONCE => {
                    queued.set(enqueue(tried, true));
                }
            }
        }
    }

    /// How long a request runs before it is hedged. `None` for a call that is slow by nature, which would only be
    /// slower for being made twice.
    fn hedge_delay(&self, endpoint: EndpointId, request: &Request, hedges_so_far: usize) -> Option<Duration> {
        let slow_after = self.queue.lock().endpoints[endpoint].hedge_after(request.method);
        (request.timeout_factor < 10).then(|| slow_after * (1 << hedges_so_far.min(8)))
    }

    async fn send(&self, permit: Permit, route: Route, request: &Request) -> Sent {
        let is_quick_probe = route.needs == Needs::Nothing && request.timeout_factor == 1;
        let limit =
            if is_quick_probe { self.request_timeout / 4 } else { self.request_timeout * request.timeout_factor };
        let started = Instant::now();
        let outcome = timeout(limit, self.nodes[permit.endpoint].transport.send(request)).await;
        let outcome =
            outcome.unwrap_or_else(|_| Err(FaultKind::TimedOut.because(format!("no reply within {limit:?}"))));
        Sent { permit, took: started.elapsed(), outcome }
    }

    fn turned_away(&self, sent: &Sent, request: &Request) {
        let fault = match &sent.outcome {
            Err(fault) => fault.clone(),
            Ok(reply) => {
                let kind = if reply.status == 429 { FaultKind::Throttled } else { FaultKind::Unknown };
                Fault { retry_after: reply.retry_after, ..kind.because(format!("HTTP {}", reply.status)) }
            }
        };
        self.count_against(sent.permit.endpoint, fault, request.method, request.calls);
    }

    /// Runs `check` on the reply, and records the outcome for or against the endpoint.
    async fn check_reply<T: Send + 'static>(
        &self,
        Sent { permit, took, outcome }: Sent,
        route: Route,
        request: &Request,
        check: Arc<impl Fn(&Reply) -> Result<T, Fault> + Send + Sync + 'static>,
    ) -> Result<T, Fault> {
        let endpoint = permit.endpoint;
        // Probes are lighter than real work, and would make the node look overloaded by it.
        let is_work = route.needs != Needs::Nothing;
        let served =
            || self.queue.update(|s, now| s.endpoints[endpoint].served(request.method, request.calls, took, now));
        let verdict = match outcome {
            Ok(reply) if reply.status != 200 || reply.body.len() <= CHECKED_IN_PLACE => {
                let retry_after = reply.retry_after;
                let verdict = check(&reply).map_err(|f| Fault { retry_after: retry_after.or(f.retry_after), ..f });
                if verdict.is_ok() && is_work {
                    served();
                }
                verdict
            }
            Ok(reply) => {
                if is_work {
                    served();
                }
                drop(permit);
                self.runtime.compute(move || check(&reply)).await
            }
            Err(fault) => Err(fault),
        };
        if verdict.is_ok() {
            let endpoint = &mut self.queue.lock().endpoints[endpoint];
            let now = Instant::now();
            endpoint.method(request.method).answered(now);
            if is_work {
                endpoint.proved_good(now);
            }
        }
        verdict.map_err(|fault| self.count_against(endpoint, fault, request.method, request.calls))
    }
}

/// "Not here" from one endpoint says less than another's error, and must not pass for missing history.
fn clearer_of(earlier: Option<Fault>, later: Fault) -> Fault {
    let rank = |kind| match kind {
        FaultKind::Throttled | FaultKind::Unsupported => 0,
        FaultKind::Absent | FaultKind::Unreachable | FaultKind::Unknown => 1,
        FaultKind::TimedOut | FaultKind::WarmingUp | FaultKind::TooLarge | FaultKind::Refused => 2,
        FaultKind::False | FaultKind::Unprovable => 3,
    };
    earlier.filter(|earlier| rank(earlier.kind) > rank(later.kind)).unwrap_or(later)
}
