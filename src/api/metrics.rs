//! The status in Prometheus's terms.

use std::fmt::Result;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::reply::Problem;
use crate::channel::Counters;
use crate::pool::EndpointStatus;
use crate::status::{ChainStatus, Status};
use crate::store::Store;

/// Metrics for Prometheus. Every worker gives those of the whole cluster.
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
pub async fn metrics(State(store): State<Store>) -> std::result::Result<impl IntoResponse, Problem> {
    let (mut registry, mut text) = (Registry::with_prefix("chaintap"), String::new());
    let mut status = store.status().await?;
    // No alert is to fire for them.
    status.chains.retain(|chain| !chain.retired);
    registry.register_collector(Box::new(Snapshot(status)));
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(anyhow::Error::from)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

/// The status that one scrape reports.
#[derive(Debug)]
struct Snapshot(Status);

/// A name, its type, its help, and how to read it from one row.
type Metric<'a, T> = (&'a str, MetricType, &'a str, &'a dyn Fn(&T) -> Option<f64>);
/// Each name with its value.
type Labels<'a> = Vec<(&'a str, &'a str)>;

fn encode<T>(encoder: &mut DescriptorEncoder, rows: &[(Labels, &T)], metrics: &[Metric<T>]) -> Result {
    for (name, kind, help, read) in metrics {
        let mut metric = encoder.encode_descriptor(name, help, None, *kind)?;
        for (labels, value) in rows.iter().filter_map(|(labels, row)| Some((labels, read(row)?))) {
            let mut series = metric.encode_family(labels)?;
            match kind {
                Counter => series.encode_counter::<Labels, _, f64>(&value, None)?,
                _ => series.encode_gauge(&value)?,
            }
        }
    }
    Ok(())
}

fn number(value: impl Into<Option<u64>>) -> Option<f64> {
    value.into().map(|value| value as f64)
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> Result {
        self.whole(&mut encoder)?;
        self.chains(&mut encoder)?;
        self.workers(&mut encoder)?;
        self.relays(&mut encoder)
    }
}

#[rustfmt::skip]
impl Snapshot {
    fn seconds_since(&self, then: i64) -> f64 {
        (self.0.now - then) as f64 / 1000.0
    }

    /// 0 where nothing waits.
    fn wait(&self, since: Option<i64>) -> Option<f64> {
        Some(since.map_or(0.0, |then| self.seconds_since(then)))
    }

    fn whole(&self, encoder: &mut DescriptorEncoder) -> Result {
        encode::<Status>(encoder, &[(Vec::new(), &self.0)], &[
            ("events", Counter, "Events in the log.", &|status| number(status.last_seq)),
            ("problems", Gauge, "What makes /healthz fail.", &|status| number(status.problems.len() as u64)),
            ("warnings", Gauge, "What needs attention beside that.", &|status| number(status.warnings.len() as u64)),
        ])
    }

    fn chains(&self, encoder: &mut DescriptorEncoder) -> Result {
        let rows: Vec<_> = self.0.chains.iter().map(|chain| (vec![("chain", &*chain.chain)], chain)).collect();
        let failed = |c: &ChainStatus| number(c.failed.iter().map(|f| f.last_block - f.block + 1).sum::<u64>());
        let skipped = |c: &ChainStatus| number(c.skipped.iter().map(|[first, last]| last - first + 1).sum::<u64>());
        let workers = |c: &ChainStatus| Some(c.live_workers().count() as f64);
        let head_age = |c: &ChainStatus| c.head_moved_at.map(|then| self.seconds_since(then));
        let unknown = |c: &ChainStatus| number(c.books.last_run.as_ref()?.unknown);
        let reconcile_age = |c: &ChainStatus| Some(self.seconds_since(c.books.last_run.as_ref()?.at));
        encode::<ChainStatus>(encoder, &rows, &[
            ("head", Gauge, "The chain's highest block.", &|c| number(c.head)),
            ("finalized", Gauge, "The highest final block.", &|c| number(c.finalized)),
            ("checkpoint", Gauge, "The highest block with no gap below it.", &|c| number(c.checkpoint)),
            ("backlog_blocks", Gauge, "Final blocks that are still to be read.", &|c| number(c.backlog)),
            ("failed_blocks", Gauge, "Blocks that fail and are retried.", &failed),
            ("skipped_blocks", Gauge, "Blocks that an operator has skipped.", &skipped),
            ("blocks_per_second", Gauge, "The speed of all workers together.", &|c| Some(c.blocks_per_second)),
            ("head_age_seconds", Gauge, "The time since the head last moved.", &head_age),
            ("unfinalized_seconds", Gauge, "How long only the head has moved.", &|c| self.wait(c.unfinalized_since)),
            ("halted", Gauge, "1 while the chain waits for a rewind.", &|c| Some(c.halted.is_some().into())),
            ("healthy", Gauge, "0 while the chain makes /healthz fail.", &|c| Some(c.problem.is_none().into())),
            ("balance_differences", Gauge, "Balances that differ from the books.", &|c| number(c.books.differences)),
            ("balances_unknown", Gauge, "Balances that the last run could not compare.", &unknown),
            ("reconcile_age_seconds", Gauge, "The time since the last run over all balances.", &reconcile_age),
            ("live_workers", Gauge, "Workers whose heartbeat is within their lease.", &workers),
            ("reassignments", Counter, "Leases that passed on for being stale.", &|c| number(c.reassignments)),
        ])
    }

    fn workers(&self, encoder: &mut DescriptorEncoder) -> Result {
        let live = || self.0.chains.iter().flat_map(|c| c.live_workers().map(move |w| {
            (vec![("chain", &*c.chain), ("worker", &*w.name)], &w.report)
        }));
        let rows: Vec<_> = live().map(|(labels, report)| (labels, &report.channel)).collect();
        encode::<Counters>(encoder, &rows, &[
            ("channel_put_attempts", Counter, "Puts that were tried.", &|c| number(c.put_attempts)),
            ("channel_put_successes", Counter, "Puts that were committed.", &|c| number(c.put_successes)),
            ("channel_take_attempts", Counter, "Takes that were tried.", &|c| number(c.take_attempts)),
            ("channel_take_successes", Counter, "Takes that were committed.", &|c| number(c.take_successes)),
        ])?;
        let rows: Vec<_> = live().flat_map(|(labels, report)| report.endpoints.iter().map(move |e| {
            ([&labels[..], &[("endpoint", &*e.label)]].concat(), e)
        })).collect();
        encode::<EndpointStatus>(encoder, &rows, &[
            ("endpoint_up", Gauge, "0 while it is down or set aside.", &|e| Some(e.is_usable().into())),
            ("endpoint_latency_seconds", Gauge, "The mean time of a call.", &|e| Some(e.latency_ms / 1000.0)),
            ("endpoint_concurrency", Gauge, "The learnt number of calls at once.", &|e| Some(e.concurrency.into())),
            ("endpoint_calls", Counter, "Calls that were sent.", &|e| number(e.calls)),
            ("endpoint_faults", Counter, "Calls that failed.", &|e| number(e.faults)),
            ("endpoint_throttled", Counter, "Calls that were told to slow down.", &|e| number(e.throttled)),
            ("endpoint_lies", Counter, "Replies that failed a check.", &|e| number(e.lies)),
        ])?;
        let rows: Vec<_> = rows.iter().flat_map(|(labels, e)| e.calls_by_method.iter().map(move |(method, calls)| {
            ([&labels[..], &[("method", &**method)]].concat(), calls)
        })).collect();
        encode::<u64>(encoder, &rows, &[
            ("endpoint_method_calls", Counter, "Calls that were sent, by method.", &|calls| number(*calls)),
        ])
    }

    fn relays(&self, encoder: &mut DescriptorEncoder) -> Result {
        let rows: Vec<_> = self.0.relays.iter().map(|relay| (vec![("relay", &*relay.name)], relay)).collect();
        encode(encoder, &rows, &[
            ("relay_behind_events", Gauge, "Events that are still to be delivered.", &|r| number(r.behind)),
            ("relay_failing", Gauge, "1 while its last delivery has failed.", &|r| Some(r.error.is_some().into())),
            ("relay_wait_seconds", Gauge, "How long its oldest event has waited.", &|r| self.wait(r.waiting_since)),
            ("relay_cursor", Gauge, "The seq up to which it has delivered.", &|r| number(r.cursor)),
        ])
    }
}
