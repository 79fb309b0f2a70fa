//! Finds out at start which chain the endpoints serve.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::{FAMILIES, Family};
use crate::error::{BadInput, NodesNotReady};
use crate::model::Identity;
use crate::pool::{EndpointId, Fault, FaultKind, Pool};

const PATIENCE: Duration = Duration::from_secs(10);
/// Once enough endpoints have answered, the others get this long to show that one of them is on the wrong chain.
const GRACE: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// How often all families are tried on an endpoint before it counts as none of theirs.
const ROUNDS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(20);

/// Finds one endpoint's family and chain.
///
/// Every family gets one call before any gets a second. So a sound node costs one call for each family that is tried,
/// however it turns the others away, and a flaky one is found in a later round.
pub async fn identify(pool: &Pool, endpoint: EndpointId) -> Result<(&'static dyn Family, Identity), Fault> {
    let mut faults = vec![None; FAMILIES.len()];
    let mut round = 1;
    loop {
        let fault = match try_each_family(pool, endpoint, &mut faults).await {
            Ok(found) => {
                // That it has turned away the calls of other families is no fault.
                pool.acquit(endpoint);
                return Ok(found);
            }
            Err(fault) => fault,
        };
        // The pool has waited long enough for these.
        if round == ROUNDS || matches!(fault.kind, FaultKind::TimedOut | FaultKind::Throttled) {
            return Err(fault);
        }
        sleep(pool.runtime().backoff(round, FIRST_BACKOFF, RETRY_AFTER)).await;
        round += 1;
    }
}

/// One round. `faults` keeps each family's latest, and one that was refused is not tried again.
///
/// A refusal does not end the round, since a proxy may let only one family's calls through.
async fn try_each_family(
    pool: &Pool,
    endpoint: EndpointId,
    faults: &mut [Option<Fault>],
) -> Result<(&'static dyn Family, Identity), Fault> {
    use FaultKind::{Absent, Refused, Unknown, Unsupported};

    for (family, latest) in FAMILIES.iter().zip(&mut *faults) {
        if latest.as_ref().is_some_and(|fault| fault.kind == Refused) {
            continue;
        }
        match family.identify(pool, endpoint).await {
            Ok(identity) => return Ok((*family, identity)),
            Err(fault) if matches!(fault.kind, Unsupported | Unknown | Absent | Refused) => *latest = Some(fault),
            Err(fault) => return Err(fault),
        }
    }
    if let Some(refusal) = faults.iter().flatten().find(|fault| fault.kind == Refused) {
        return Err(refusal.clone());
    }
    let first = faults[0].clone().expect("every family has failed");
    Err(Fault { message: format!("{first} (it does not answer as a node of any known kind)"), ..first })
}

/// Fails if an endpoint only mimics the family that it has answered for. It says what to use instead.
pub async fn refuse_guise(pool: &Pool, endpoint: EndpointId, identity: &Identity) -> Result<(), String> {
    for family in FAMILIES.iter().filter(|family| family.name() != identity.family) {
        family.refuse_guise(pool, endpoint, identity).await?;
    }
    Ok(())
}

/// An endpoint that has named its chain.
struct Identified {
    endpoint: EndpointId,
    family: &'static dyn Family,
    identity: Identity,
}

/// The asking of all endpoints at once.
struct Inquiry<'a> {
    pool: &'a Pool,
    /// Each endpoint's latest.
    faults: Mutex<Vec<Option<Fault>>>,
}

impl Inquiry<'_> {
    /// Asks until it answers. `None` if it refuses, which no retry mends.
    async fn ask(&self, endpoint: EndpointId) -> Option<Identified> {
        loop {
            let fault = match identify(self.pool, endpoint).await {
                Ok((family, identity)) => return Some(Identified { endpoint, family, identity }),
                Err(fault) => fault,
            };
            let is_first = self.faults.lock()[endpoint].replace(fault.clone()).is_none();
            if is_first && fault.kind == FaultKind::WarmingUp {
                tracing::info!("waiting for {fault}");
            }
            if fault.kind == FaultKind::Refused {
                return None;
            }
            sleep(RETRY_AFTER).await;
        }
    }

    /// Those that come in time, in the order of the endpoints. One that is coming is waited for if it is needed.
    async fn answers(&self, needed: usize) -> Vec<Identified> {
        let mut asking: FuturesUnordered<_> = (0..self.pool.len()).map(|endpoint| self.ask(endpoint)).collect();
        let mut answers = Vec::new();
        let mut deadline = Instant::now() + PATIENCE;
        loop {
            match timeout_at(deadline, asking.next()).await {
                Ok(Some(answer)) => answers.extend(answer),
                Err(_) if answers.len() < needed && self.is_any_coming() => deadline += PATIENCE,
                Ok(None) | Err(_) => break,
            }
            if answers.len() >= needed {
                deadline = deadline.min(Instant::now() + GRACE);
            }
        }
        answers.sort_by_key(|answer| answer.endpoint);
        answers
    }

    /// Whether a node is warming up, or has suspended us.
    fn is_any_coming(&self) -> bool {
        let is_warming_up = self.faults.lock().iter().flatten().any(|fault| fault.kind == FaultKind::WarmingUp);
        is_warming_up || self.pool.is_start_delayed(PATIENCE)
    }

    /// Why an endpoint has not answered.
    fn complaint(&self, endpoint: EndpointId) -> String {
        if let Some(fault) = &self.faults.lock()[endpoint] {
            return fault.to_string();
        }
        let last_error = self.pool.status().swap_remove(endpoint).last_error;
        format!("endpoint {}: {}", self.pool.label(endpoint), last_error.as_deref().unwrap_or("no answer"))
    }
}

/// Waits until `needed` endpoints have named their chain. Returns each one's answer, if it gave one.
pub async fn discover(pool: &Pool, needed: usize) -> Result<(&'static dyn Family, Vec<Option<Identity>>)> {
    let inquiry = Inquiry { pool, faults: Mutex::new(vec![None; pool.len()]) };
    let answers = inquiry.answers(needed).await;
    let mut identities = vec![None; pool.len()];
    for Identified { endpoint, identity, .. } in &answers {
        let unfit = |cause| BadInput::UnfitChain { cause: format!("endpoint {}: {cause}", pool.label(*endpoint)) };
        refuse_guise(pool, *endpoint, identity).await.map_err(unfit)?;
        identities[*endpoint] = Some(identity.clone());
    }
    let silent = (0..pool.len()).filter(|endpoint| identities[*endpoint].is_none());
    let causes = silent.map(|endpoint| inquiry.complaint(endpoint)).collect();

    let Some(first) = answers.first() else {
        return Err(NodesNotReady::NoEndpoint { causes }.into());
    };
    if let Some(other) = answers.iter().find(|other| !other.identity.same_id(&first.identity)) {
        return Err(BadInput::EndpointsDiffer {
            endpoint: pool.label(first.endpoint).to_owned(),
            served: first.identity.clone(),
            other: pool.label(other.endpoint).to_owned(),
            other_served: other.identity.clone(),
        }
        .into());
    }
    if answers.len() < needed {
        return Err(NodesNotReady::BelowQuorum { needed, usable: answers.len(), causes }.into());
    }
    Ok((first.family, identities))
}
