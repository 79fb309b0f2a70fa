//! Calls that wait for an endpoint, and the choice of endpoint for each.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::endpoint::Endpoint;
use super::{EndpointId, Fault, FaultKind, Needs, Route, Urgency};
use crate::model::Height;

/// What the choice of an endpoint needs to know of a request. The body stays with the caller.
pub struct QueuedRequest {
    pub route: Route,
    pub name: &'static str,
    pub method: &'static str,
    pub calls: u32,
    /// The endpoints that this call has been sent to, once for each time.
    pub tried: Vec<EndpointId>,
    pub is_hedge: bool,
}

/// A call's place in the queue, compared field by field. The lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    urgency: Urgency,
    /// False for a hedge, which so goes ahead.
    is_original: bool,
    /// The lowest block goes first, so that work which has begun ends before more begins.
    height: Height,
    arrival: u64,
}

/// A fault means that no endpoint offers the call now, or that its only one no longer covers the block.
type Grant = Result<Permit, Fault>;

/// A queued call, with the way to wake its caller.
struct Waiter {
    request: QueuedRequest,
    sender: oneshot::Sender<Grant>,
}

/// Calls that are alike but for their height have the same fate once one of them has to wait.
#[derive(PartialEq)]
struct Class {
    urgency: Urgency,
    method: &'static str,
    calls: u32,
}

impl QueuedRequest {
    /// `None` for a retry, a probe or a call to one endpoint, whose choice of endpoints is its own.
    fn class(&self) -> Option<Class> {
        let is_plain = self.tried.is_empty() && self.route.needs != Needs::Nothing && self.route.only.is_none();
        is_plain.then_some(Class { urgency: self.route.urgency, method: self.method, calls: self.calls })
    }
}

/// All that is under the pool's one lock.
pub struct State {
    pub endpoints: Vec<Endpoint>,
    waiting: BTreeMap<Position, Waiter>,
    arrivals: u64,
    /// When the timer will look at the queue next.
    alarm: Option<Instant>,
}

/// Hands out permits in order of urgency. [`Self::run_timer`] must run beside it.
pub struct Queue {
    state: Mutex<State>,
    alarm_moved: Notify,
}

/// What becomes of a queued call at this moment.
enum Choice {
    Send(EndpointId),
    Wait,
    Never(Fault),
}

impl State {
    /// Prefers the endpoints that have had this call least often, then those not rested, then the quickest with room.
    fn choose(&mut self, request: &QueuedRequest, now: Instant) -> Choice {
        let is_probe = request.route.needs == Needs::Nothing;
        let covering = |(id, endpoint): &(EndpointId, &Endpoint)| {
            request.route.only.is_none_or(|only| only == *id) && endpoint.covers(request.route.needs, now)
        };
        let mut able: Vec<_> = self.endpoints.iter().enumerate().filter(covering).collect();
        if able.is_empty() {
            return match request.route.only {
                Some(_) => Choice::Never(FaultKind::Unreachable.because("the endpoint no longer covers the block")),
                None => Choice::Wait,
            };
        }
        let is_always_sent = is_probe && !request.route.has_substitute;
        able.retain(|(_, endpoint)| is_always_sent || !endpoint.lacks(request.method, now));
        if able.is_empty() {
            return Choice::Never(FaultKind::Unsupported.because(format!("no endpoint offers {}", request.method)));
        }
        able.retain(|(_, endpoint)| endpoint.paused_until <= now);
        let rank = |(id, endpoint): &(EndpointId, &Endpoint)| {
            (request.tried.iter().filter(|tried| *tried == id).count(), endpoint.is_rested(now))
        };
        let best = able.iter().map(rank).min();
        able.retain(|candidate| Some(rank(candidate)) == best);
        able.sort_by_key(|(_, endpoint)| endpoint.limiter.expected_wait());
        let order: Vec<_> = able.into_iter().map(|(id, _)| id).collect();
        let has_room =
            |id: &EndpointId| self.endpoints[*id].limiter.has_room(request.calls, is_probe || request.is_hedge, now);
        order.into_iter().find(has_room).map_or(Choice::Wait, Choice::Send)
    }

    fn start(&mut self, request: &QueuedRequest, endpoint: EndpointId, now: Instant) {
        let Endpoint { limiter, tally, .. } = &mut self.endpoints[endpoint];
        limiter.start(request.calls, now);
        *tally.calls.entry(request.name).or_default() += u64::from(request.calls);
        tally.hedges += u64::from(request.is_hedge);
    }
}

impl Queue {
    /// The endpoints' positions are their ids.
    pub fn new(endpoints: Vec<Endpoint>) -> Arc<Self> {
        let state = State { endpoints, waiting: BTreeMap::new(), arrivals: 0, alarm: None };
        Arc::new(Self { state: Mutex::new(state), alarm_moved: Notify::new() })
    }

    /// A change made through this starts no waiting call; one that may make room goes through [`Self::update`].
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, then starts every waiting call that the change has made room for.
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State, Instant) -> T) -> T {
        let now = Instant::now();
        let mut state = self.state.lock();
        let value = change(&mut state, now);
        let grants = self.dispatch(&mut state, now);
        let alarm = state.endpoints.iter().filter_map(|endpoint| endpoint.next_change(now)).min();
        if !state.waiting.is_empty() && alarm.is_some_and(|alarm| state.alarm.is_none_or(|set| alarm < set)) {
            state.alarm = alarm;
            self.alarm_moved.notify_one();
        }
        // A permit that nobody takes is dropped, which needs the lock.
        drop(state);
        for (sender, grant) in grants {
            let _ = sender.send(grant);
        }
        value
    }

    fn dispatch(self: &Arc<Self>, state: &mut State, now: Instant) -> Vec<(oneshot::Sender<Grant>, Grant)> {
        let mut waiting = std::mem::take(&mut state.waiting);
        let mut decided = Vec::new();
        let mut stuck = Vec::new();
        for (position, Waiter { request, .. }) in &waiting {
            let class = request.class();
            if class.as_ref().is_some_and(|class| stuck.contains(class)) {
                continue;
            }
            match state.choose(request, now) {
                Choice::Send(endpoint) => {
                    state.start(request, endpoint, now);
                    decided.push((*position, Ok(Permit { queue: self.clone(), endpoint, calls: request.calls })));
                }
                Choice::Never(fault) => decided.push((*position, Err(fault))),
                Choice::Wait => stuck.extend(class),
            }
        }
        let grants =
            decided.into_iter().filter_map(|(position, grant)| Some((waiting.remove(&position)?.sender, grant)));
        let grants = grants.collect();
        state.waiting = waiting;
        grants
    }

    /// Waits for an endpoint with room. Dropping the future leaves the queue.
    pub async fn acquire(self: &Arc<Self>, request: QueuedRequest) -> Grant {
        let (sender, receiver) = oneshot::channel();
        let position = self.update(|state, _| {
            state.arrivals += 1;
            let position = Position {
                urgency: request.route.urgency,
                is_original: !request.is_hedge,
                height: request.route.needs.height(),
                arrival: state.arrivals,
            };
            state.waiting.insert(position, Waiter { request, sender });
            position
        });
        let _place = Place { queue: self, position };
        receiver.await.expect("a waiting call leaves the queue only with an answer")
    }

    /// Looks at the queue whenever a pause, a rest or a rate limit ends. It never returns.
    pub async fn run_timer(self: Arc<Self>) {
        loop {
            let alarm = self.lock().alarm;
            match alarm {
                None => self.alarm_moved.notified().await,
                Some(at) => {
                    if tokio::time::timeout_at(at, self.alarm_moved.notified()).await.is_err() {
                        self.update(|state, _| state.alarm = None);
                    }
                }
            }
        }
    }
}

/// Takes a cancelled call out of the queue when it is dropped.
struct Place<'a> {
    queue: &'a Queue,
    position: Position,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.queue.state.lock().waiting.remove(&self.position);
    }
}

/// The right to have one request in flight.
pub struct Permit {
    queue: Arc<Queue>,
    pub endpoint: EndpointId,
    calls: u32,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.queue.update(|state, _| state.endpoints[self.endpoint].limiter.end(self.calls));
    }
}
