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

/// Tries each family on one endpoint. A refusal ends nothing, since a proxy may let only one family's calls through.
pub async fn identify(pool: &Pool, endpoint: EndpointId) -> Result<(&'static dyn Family, Identity), Fault> {
    let mut faults = Vec::new();
    for family in FAMILIES {
        match family.identify(pool, endpoint).await {
            Ok(identity) => return Ok((*family, identity)),
            Err(fault) => match fault.kind {
                FaultKind::Unsupported | FaultKind::Unknown | FaultKind::Absent | FaultKind::Refused => {
                    faults.push(fault)
                }
                _ => return Err(fault),
            },
        }
    }
    let fault = faults.swap_remove(faults.iter().position(|fault| fault.kind == FaultKind::Refused).unwrap_or(0));
    match fault.kind {
        FaultKind::Refused => Err(fault),
        _ => Err(Fault { message: format!("{fault} (it does not answer as a node of any known kind)"), ..fault }),
    }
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
