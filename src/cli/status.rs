//! `chaintap status`, for people.

use anyhow::Result;

use super::operate::existing;
use super::reconcile::for_people;
use super::say;
use crate::config::StoreChoice;
use crate::model::Log;
use crate::model::describe;
use crate::pool::EndpointStatus;
use crate::status::{
    BooksStatus, ChainStatus, Diagnosis, Incident, Reconciliation, Status, Verdict, WorkerState, WorkerStatus,
};

const MOST_SHOWN: usize = 10;

/// For people, or as the JSON that the API gives too.
pub async fn status(store: StoreChoice, as_json: bool) -> Result<()> {
    let status = existing(&store).await?.status().await?;
    if as_json {
        return Ok(say!("{}", serde_json::to_string(&status)?)?);
    }
    print_verdict(&status)?;
    for chain in status.chains.iter().chain(&status.exports) {
        print_chain(chain, status.now)?;
    }
    for relay in &status.relays {
        let assignee = relay.assignee.as_ref().map_or("not running".to_owned(), |worker| format!("run by {worker}"));
        say!(
            "relay {}: delivered up to {} {}, {} behind, {assignee}",
            relay.name,
            Log::of_relay(&relay.name),
            relay.cursor,
            relay.behind
        )?;
        relay.waiting_since.iter().try_for_each(|at| say!("  oldest      committed {}", ago(*at, status.now)))?;
        relay.error.iter().try_for_each(|error| say!("  error       {error}"))?;
        print_incidents(&relay.incidents, status.now)?;
    }
    let pruned = if status.pruned > 0 { format!(", of which {} are pruned", status.pruned) } else { String::new() };
    Ok(say!("{} events{pruned}", status.last_seq)?)
}

/// In the words of the status page.
fn print_verdict(status: &Status) -> Result<()> {
    let verdict = match status.verdict {
        Verdict::Well => "All well",
        Verdict::Warning => "Warning",
        Verdict::Failing => "Failing",
    };
    say!("{verdict}")?;
    for (heading, found) in [("PROBLEM", &status.problems), ("warning", &status.warnings)] {
        for Diagnosis { subject, problem, cause, next_step } in found {
            say!("  {heading:<11} {subject}: {problem}\n  cause       {cause}\n  next step   {next_step}")?;
        }
    }
    Ok(say!("")?)
}

fn number(height: Option<u64>) -> String {
    height.map_or("none".to_owned(), |height| height.to_string())
}

fn ranges(ranges: &[[u64; 2]]) -> String {
    let range = |[first, last]: &[u64; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let more = (ranges.len() > MOST_SHOWN).then(|| format!("and {} more", ranges.len() - MOST_SHOWN));
    ranges.iter().take(MOST_SHOWN).map(range).chain(more).collect::<Vec<_>>().join(", ")
}

fn ago(then: i64, now: i64) -> String {
    let seconds = (now - then).max(0) as u64 / 1000;
    format!("{} ago", humantime::format_duration(std::time::Duration::from_secs(seconds)))
}

fn print_chain(chain: &ChainStatus, now: i64) -> Result<()> {
    let [head, finalized, checkpoint] = [chain.head, chain.finalized, chain.checkpoint].map(number);
    say!("{}: head {head}, finalized {finalized}, checkpoint {checkpoint}", chain.chain)?;
    chain.dialect.iter().try_for_each(|dialect| say!("  dialect     {dialect}"))?;
    match (chain.retired, &chain.halt) {
        (true, _) => say!("  retired     health leaves it out")?,
        (false, Some(_)) => say!("  HALTED      nothing is committed until a rewind")?,
        (false, None) => {}
    }
    for (name, list) in [("held", &chain.covered), ("waiting", &chain.waiting), ("skipped", &chain.skipped)] {
        if !list.is_empty() {
            say!("  {name:<11} {}", ranges(list))?;
        }
    }
    if let Some(height) = chain.blind_through {
        say!("  by hand     payments from taproot coins up to block {height} may be change, and are not creditable")?;
    }
    print_books(&chain.books, now)?;
    for failed in chain.failed.iter().take(MOST_SHOWN) {
        say!(
            "  failed      {} ({} tries): {}",
            describe(&(failed.block..=failed.last_block)),
            failed.attempts,
            failed.error
        )?;
    }
    if chain.failed.len() > MOST_SHOWN {
        say!("  failed      {} more, which --json lists", chain.failed.len() - MOST_SHOWN)?;
    }
    chain.workers.iter().try_for_each(|worker| print_worker(worker, now))?;
    if chain.reassignments > 0 {
        say!("  reassignments: {}", chain.reassignments)?;
    }
    print_incidents(&chain.incidents, now)
}

fn print_books(BooksStatus { last_run, differences, differing }: &BooksStatus, now: i64) -> Result<()> {
    if let Some(Reconciliation { at, balances, unknown, .. }) = last_run {
        say!(
            "  books       {balances} balances, {differences} differ, {unknown} unknown; reconciled {}",
            ago(*at, now)
        )?;
    }
    let lines: String = differing.iter().map(for_people).collect();
    Ok(lines.lines().try_for_each(|line| say!("    {line}"))?)
}

fn print_worker(worker: &WorkerStatus, now: i64) -> Result<()> {
    let tip = if worker.follows_tip { ", follows the tip" } else { "" };
    let spans = if worker.spans.is_empty() { String::new() } else { format!(", reads {}", ranges(&worker.spans)) };
    let (name, heard) = (&worker.name, ago(worker.last_beat, now));
    say!("  worker      {name}: {}, {} blocks, last heartbeat {heard}{tip}{spans}", worker.state, worker.blocks)?;
    for endpoint in worker.report.endpoints.iter().filter(|_| worker.state == WorkerState::Live) {
        let EndpointStatus { label, state, latency_ms, calls, faults, .. } = endpoint;
        say!("    endpoint  {label}: {state}, {latency_ms:.0} ms, {calls} calls, {faults} faults")?;
        let calls: Vec<_> = endpoint.calls_by_method.iter().map(|(name, calls)| format!("{name} {calls}")).collect();
        say!("      calls   {}", calls.join(", "))?;
    }
    Ok(())
}

fn print_incidents(incidents: &[Incident], now: i64) -> Result<()> {
    Ok(incidents.iter().take(MOST_SHOWN).try_for_each(|i| say!("  {:<11} {}, {}", i.kind, i.detail, ago(i.at, now)))?)
}
