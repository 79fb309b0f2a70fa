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
            Ok(found) => return Ok(found),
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

/// Waits until `needed` endpoints have named their chain. Returns each one's answer, if it gave one.
pub async fn discover(pool: &Pool, needed: usize) -> Result<(&'static dyn Family, Vec<Option<Identity>>)> {
    let faults = Mutex::new(vec![None::<Fault>; pool.len()]);
    let faults = &faults;
    let ask = |endpoint| async move {
        loop {
            let fault = match identify(pool, endpoint).await {
                Ok(answer) => return Some((endpoint, answer)),
                Err(fault) => fault,
            };
            if faults.lock()[endpoint].replace(fault.clone()).is_none() && fault.kind == FaultKind::WarmingUp {
                tracing::info!("waiting for {fault}");
            }
            if fault.kind == FaultKind::Refused {
                return None;
            }
            sleep(RETRY_AFTER).await;
        }
    };
    let mut asking: FuturesUnordered<_> = (0..pool.len()).map(ask).collect();
    let mut answers = Vec::new();
    let mut deadline = Instant::now() + PATIENCE;
    let is_warming_up = || faults.lock().iter().flatten().any(|fault| fault.kind == FaultKind::WarmingUp);
    loop {
        match timeout_at(deadline, asking.next()).await {
            Ok(Some(answer)) => answers.extend(answer),
            Err(_) if answers.len() < needed && is_warming_up() => deadline += PATIENCE,
            Ok(None) | Err(_) => break,
        }
        if answers.len() >= needed {
            deadline = deadline.min(Instant::now() + GRACE);
        }
    }
    answers.sort_by_key(|(endpoint, _)| *endpoint);
    let identity_of = |id| answers.iter().find(|(endpoint, _)| *endpoint == id).map(|(_, (_, found))| found.clone());
    let statuses = pool.status();
    let complaint = |id: EndpointId| match (&faults.lock()[id], &statuses[id].last_error) {
        (Some(fault), _) => fault.to_string(),
        (None, error) => format!("endpoint {}: {}", pool.label(id), error.as_deref().unwrap_or("no answer")),
    };
    let silent: Vec<_> = (0..pool.len()).filter(|id| identity_of(*id).is_none()).map(complaint).collect();
    let Some((first, (family, identity))) = answers.first() else {
        return Err(NodesNotReady::NoEndpoint { causes: silent }.into());
    };
    if let Some((other, (_, found))) = answers.iter().find(|(_, (_, found))| !found.same_id(identity)) {
        let (endpoint, other) = (pool.label(*first).to_owned(), pool.label(*other).to_owned());
        return Err(BadInput::EndpointsDiffer {
            endpoint,
            served: identity.clone(),
            other,
            other_served: found.clone(),
        }
        .into());
    }
    if answers.len() < needed {
        return Err(NodesNotReady::BelowQuorum { needed, usable: answers.len(), causes: silent }.into());
    }
    Ok((*family, (0..pool.len()).map(identity_of).collect()))
}
