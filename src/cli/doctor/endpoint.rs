//! What one node serves and offers.

use std::sync::Arc;

use futures::future::join_all;
use tokio::time::Instant;

use super::Section;
use crate::chain::{self, Chain, Finding, Lookup};
use crate::job::SourceSpec;
use crate::mention::Setting;
use crate::model::{ChainHead, Height, Identity};
use crate::pool::{FaultKind, Needs, Node, Pool, Route, Urgency};
use crate::runtime::Runtime;

/// One section for each of a chain's endpoints.
pub async fn sections(spec: &SourceSpec) -> Vec<Section> {
    let examined = join_all(spec.nodes.iter().map(|node| endpoint(node, spec))).await;
    let first = examined.iter().find_map(|(identity, _)| identity.clone());
    let mut sections = Vec::new();
    for (node, (identity, mut findings)) in spec.nodes.iter().zip(examined) {
        if let Some((ours, first)) = identity.zip(first.as_ref()).filter(|(ours, first)| !ours.may_be(first)) {
            findings.push(("agreement", Err(format!("it serves {ours}, but another serves {first}; remove one"))));
        }
        sections.push(Section { title: format!("endpoint {}", node.label), findings });
    }
    sections
}

async fn endpoint(node: &Node, spec: &SourceSpec) -> (Option<Identity>, Vec<Finding>) {
    let pool = Pool::new(vec![node.clone()], spec.request_timeout, Runtime::real());
    let (family, identity) = match chain::identify(&pool, 0).await {
        Ok(found) => found,
        Err(fault) if fault.kind == FaultKind::Refused => return (None, vec![("chain", Err(fault.message))]),
        Err(fault) => return (None, vec![("chain", Err(format!("{fault}; check the URL and the credentials")))]),
    };
    if let Err(problem) = chain::refuse_guise(&pool, 0, &identity).await {
        return (None, vec![("chain", Err(problem))]);
    }
    let mut findings = vec![("chain", Ok(format!("{}: {identity}", family.chain_name(&identity.id))))];
    let examined = async {
        examine(&pool, &family.open(&identity.id, pool.clone(), spec.options.clone())?, spec, &mut findings).await
    };
    if let Err(problem) = examined.await {
        findings.push(("head", Err(problem)));
    }
    (Some(identity), findings)
}

async fn examine(
    pool: &Pool,
    chain: &Arc<dyn Chain>,
    spec: &SourceSpec,
    findings: &mut Vec<Finding>,
) -> Result<(), String> {
    let chain_head = chain.with_finality(0, chain.chain_head(0).await.map_err(|fault| fault.message)?).await;
    pool.report(0, Some(chain_head.clone()));
    let started = Instant::now();
    chain.chain_head(0).await.map_err(|fault| fault.message)?;
    findings.push(("latency", Ok(format!("{} ms", started.elapsed().as_millis()))));
    if chain_head.is_syncing {
        let problem = format!("it is still syncing, at block {}; wait for it, or use another", chain_head.head);
        findings.push(("sync", Err(problem)));
    }
    findings.push(("finality", finality(&**chain, &chain_head)));
    findings.extend(chain.examine(0, &chain_head).await);
    let recent = chain_head.finalized.unwrap_or(chain_head.head);
    findings.push(("verification", verification(&**chain, recent).await));
    let oldest = oldest_block(&**chain, recent).await;
    let history = match spec.from.filter(|from| *from < oldest) {
        Some(from) => Err(format!("{oldest}, above the first block {from}; add an archive node")),
        None => Ok(oldest.to_string()),
    };
    findings.push(("oldest block", history));
    Ok(())
}

fn finality(chain: &dyn Chain, &ChainHead { head, finalized, .. }: &ChainHead) -> Result<String, String> {
    match (chain.params().confirmations, finalized) {
        (Some(count), _) => Ok(format!("{count} confirmations; the head is {head}")),
        (None, Some(finalized)) => Ok(format!("block {finalized} is final, {} below the head", head - finalized)),
        (None, None) => Err(format!("it does not say which block is final; {}", Setting::Confirmations.give())),
    }
}

fn route(height: Height) -> Route {
    Route::new(Needs::Head(height), Urgency::Tip).only(0).attempts(3)
}

async fn verification(chain: &dyn Chain, height: Height) -> Result<String, String> {
    match chain.block(height, route(height)).await {
        Ok(Lookup::Found(_)) => Ok(format!("block {height} passes")),
        Ok(Lookup::Skipped(_)) => Ok(format!("not tried, since height {height} has no block")),
        Err(fault) => Err(format!("block {height}: {fault}")),
    }
}

/// Found by halving, below a height that the node holds.
async fn oldest_block(chain: &dyn Chain, mut held: Height) -> Height {
    let mut oldest: Height = 0;
    while oldest < held {
        // Most nodes hold everything, so the first block is tried first.
        let probe = if oldest == 0 { 1.min(held - 1) } else { oldest.midpoint(held) };
        match chain.block(probe, route(probe)).await {
            Err(fault) if fault.kind == FaultKind::Absent => oldest = probe + 1,
            _ => held = probe,
        }
    }
    oldest
}
