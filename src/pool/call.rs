//! One call from start to end: queued, sent, hedged, checked and retried.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Fuse, FusedFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::queue::{Permit, QueuedRequest};
use super::{Answer, EndpointId, Fault, FaultKind, Needs, Pool, Reply, Request, Route};

const MOST_AT_ONCE: usize = 4;
const MOST_REFUSALS: u32 = 40;
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// Errors are small. Checking them before the permit is released lets a refusal slow the very next call.
const CHECKED_IN_PLACE: usize = 4096;

struct Sent {
    permit: Permit,
    took: Duration,
    outcome: Result<Reply, Fault>,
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
        let spare_endpoints = if route.only.is_some() { 0 } else { self.len() as u32 - 1 };
        let attempts = route.attempts + spare_endpoints;
        let (mut tried, mut failures, mut refusals) = (Vec::new(), 0, 0);
        let mut telling: Option<Fault> = None;
        loop {
            let sent = match self.race(route, &request, &mut tried).await {
                Ok(sent) => sent,
                Err(fault) => return Err(telling.unwrap_or(fault)),
            };
            let endpoint = sent.permit.endpoint;
            let fault = match self.judge(sent, route, &request, check.clone()).await {
                Ok(value) => return Ok(Answer { value, endpoint }),
                Err(fault) => fault,
            };
            match fault.kind {
                FaultKind::Throttled => {
                    refusals += 1;
                    tried.retain(|id| *id != endpoint);
                }
                FaultKind::TimedOut | FaultKind::TooLarge | FaultKind::Refused | FaultKind::Unprovable => {
                    failures += route.attempts.max(spare_endpoints + 1).div_ceil(spare_endpoints + 1)
                }
                _ => failures += 1,
            }
            let should_split = request.calls > self.batch_size(endpoint);
            let is_shut_out = fault.kind == FaultKind::Throttled
                && route.has_substitute
                && self.queue.read().endpoints[endpoint].method(request.method).keeps_failing(Instant::now());
            // "Not here" from one endpoint says less than another's error, and must not pass for missing history.
            let kept = telling.take().filter(|earlier| says_more(earlier.kind, fault.kind));
            let is_backing_off = !matches!(fault.kind, FaultKind::Throttled | FaultKind::Unsupported);
            let fault = kept.unwrap_or(fault);
            if failures >= attempts || refusals >= MOST_REFUSALS || should_split || is_shut_out {
                return Err(fault);
            }
            telling = Some(fault);
            if is_backing_off && failures > spare_endpoints {
                sleep(self.runtime.backoff(failures - spare_endpoints, FIRST_BACKOFF, LONGEST_BACKOFF)).await;
            }
        }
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
                    // A hedge that was turned away does not end the call that it was meant to help.
                    let is_answer = sent.outcome.as_ref().is_ok_and(|reply| reply.status == 200);
                    let is_timeout = sent.outcome.as_ref().is_err_and(|fault| fault.kind == FaultKind::TimedOut);
                    if !is_answer && !is_timeout && !running.is_empty() {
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
                        let slow_after = self.queue.read().endpoints[permit.endpoint].hedge_after(request.method);
                        let hedges = (tried.len() - first_attempt).min(8);
                        tried.push(permit.endpoint);
                        running.push(self.send(permit, route, request));
                        // A call that is slow by nature would only be slower for being made twice.
                        if request.patience < 10 {
                            hedge_timer.set(sleep_until(Instant::now() + slow_after * (1 << hedges)).fuse());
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

    async fn send(&self, permit: Permit, route: Route, request: &Request) -> Sent {
        let is_quick_probe = route.needs == Needs::Nothing && request.patience == 1;
        let limit = if is_quick_probe { self.request_timeout / 4 } else { self.request_timeout * request.patience };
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

    async fn judge<T: Send + 'static>(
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
            let (endpoint, now) = (&mut self.queue.read().endpoints[endpoint], Instant::now());
            endpoint.method(request.method).answered(now);
            if is_work {
                endpoint.proved_good(now);
            }
        }
        verdict.map_err(|fault| self.count_against(endpoint, fault, request.method, request.calls))
    }
}

fn says_more(earlier: FaultKind, later: FaultKind) -> bool {
    let rank = |kind| match kind {
        FaultKind::Throttled | FaultKind::Unsupported => 0,
        FaultKind::Absent | FaultKind::Unreachable | FaultKind::Unknown => 1,
        FaultKind::TimedOut | FaultKind::WarmingUp | FaultKind::TooLarge | FaultKind::Refused => 2,
        FaultKind::False | FaultKind::Unprovable => 3,
    };
    rank(earlier) > rank(later)
}
