//! Standard error, which log lines and progress bars share.

use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Hides the progress bars while `print` runs, so that they do not draw over its lines.
pub fn above_bars<T>(print: impl FnOnce() -> T) -> T {
    match BARS.get() {
        Some(bars) => bars.suspend(print),
        None => print(),
    }
}

/// The log's writer. It never fails.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        // A closed terminal is no reason to stop a scan.
        let _ = above_bars(|| std::io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Panics if called twice. Bars are drawn only after this, and only on a terminal without JSON.
pub fn start_logging(level: Level, as_json: bool) {
    // Libraries' own logs may quote URLs.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines = tracing_subscriber::fmt::layer().with_writer(|| AboveBars).with_target(false);
    if as_json {
        registry.with(lines.json().flatten_event(true).with_span_list(false)).init();
    } else if std::io::stderr().is_terminal() {
        BARS.get_or_init(MultiProgress::new);
        registry.with(lines.without_time()).init();
    } else {
        registry.with(lines.with_ansi(false)).init();
    }
}

/// `None` where progress goes to the log instead.
pub fn progress_bar(name: &str) -> Option<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix:.bold} {bar:24.cyan/blue} {wide_msg}").expect("a valid template");
    Some(BARS.get()?.add(ProgressBar::new(1).with_style(style).with_prefix(name.to_owned())))
}
