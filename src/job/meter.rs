//! A job's speed, and its progress as a bar or as log lines.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanCount, HumanDuration, ProgressFinish};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Source;
use super::worker::Worker;
use crate::status::Report;
use crate::store::Progress;
use crate::terminal;

const MEMORY: Duration = Duration::from_secs(10);
const BAR_PACE: Duration = Duration::from_millis(250);
const LOG_PACE: Duration = Duration::from_secs(10);

/// Counts the final blocks that this process has committed.
pub struct Meter {
    started: Instant,
    /// When the count of blocks reached each value. It is never empty.
    counts: Mutex<VecDeque<(Instant, u64)>>,
}

impl Meter {
    /// Time counts from now.
    pub fn new() -> Self {
        Self { started: Instant::now(), counts: Mutex::new([(Instant::now(), 0)].into()) }
    }

    /// So many more are committed.
    pub fn add(&self, blocks: u64) {
        let mut counts = self.counts.lock();
        let total = counts.back().map_or(0, |(_, count)| *count) + blocks;
        counts.push_back((Instant::now(), total));
        while counts.get(1).is_some_and(|(at, _)| at.elapsed() > MEMORY) {
            counts.pop_front();
        }
    }

    fn blocks(&self) -> u64 {
        self.counts.lock().back().map_or(0, |(_, count)| *count)
    }

    fn rate(&self) -> f64 {
        self.add(0);
        let (since, before) = self.counts.lock()[0];
        (self.blocks() - before) as f64 / since.elapsed().as_secs_f64().max(0.1)
    }

    /// What a scan and an export both report.
    pub fn report(&self, source: &Source) -> Report {
        let (endpoints, warnings) = (source.heads.pool.status(), source.heads.chain.warnings());
        Report { blocks_per_second: self.rate(), endpoints, warnings, ..Report::default() }
    }

    /// Runs for ever.
    pub async fn show(&self, source: &Source, worker: &Worker) -> Result<()> {
        let bar = terminal::progress_bar(&source.name).map(|bar| bar.with_finish(ProgressFinish::AndClear));
        let mut shown = String::new();
        loop {
            sleep(if bar.is_some() { BAR_PACE } else { LOG_PACE }).await;
            let progress = worker.context.store.progress(&worker.member.job, source.bounds()).await?;
            let (done, left, text) = (self.blocks(), progress.left, self.describe(&progress, source));
            match &bar {
                Some(bar) => {
                    bar.set_length(done + left);
                    bar.set_position(done);
                    bar.set_message(text);
                }
                None if text != shown => {
                    tracing::info!("{text}");
                    shown = text;
                }
                None => {}
            }
        }
    }

    fn describe(&self, &Progress { checkpoint, left }: &Progress, source: &Source) -> String {
        let checkpoint = checkpoint.map_or("no checkpoint yet".to_owned(), |at| format!("checkpoint {at}"));
        let rate = self.rate();
        match source.heads.quorum_head.get() {
            _ if left > 0 && rate > 0.0 => {
                let time = HumanDuration(Duration::from_secs_f64((left as f64 / rate).min(1e9)));
                format!("{checkpoint}, {rate:.0} blocks/s, {} blocks and {time} left", HumanCount(left))
            }
            _ if left > 0 => format!("{checkpoint}, {} blocks left", HumanCount(left)),
            Some(now) => format!("{checkpoint}, head {}, waiting for final blocks", now.head),
            None => checkpoint,
        }
    }

    /// The closing line, without what the destination adds.
    pub fn summary(&self, source: &Source) -> String {
        let (blocks, seconds) = (self.blocks(), self.started.elapsed().as_secs_f64());
        let endpoints = source.heads.pool.status();
        let sum = |part: fn(&crate::pool::EndpointStatus) -> u64| endpoints.iter().map(part).sum::<u64>();
        format!(
            "{} blocks in {seconds:.1} s ({:.0} blocks/s); {} calls, {} faults of which {} false replies, {} hedged",
            HumanCount(blocks),
            blocks as f64 / seconds.max(0.001),
            HumanCount(sum(|e| e.calls)),
            sum(|e| e.faults + e.throttled),
            sum(|e| e.lies),
            sum(|e| e.hedges),
        )
    }
}
