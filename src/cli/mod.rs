//! Parses the command line, runs the command, and turns its end into an exit status.

mod args;
mod demo;
mod doctor;
mod events;
mod explain;
mod nodes;
mod operate;
mod reconcile;
mod serve;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::args::{ChainCommand, Cli, Command, LogFormat};
use crate::error::Unfinished;
use crate::library::{Error, ErrorKind, Settings};
use crate::redact::{BEFORE_SECRETS, without_urls};
use crate::runtime::STACK_BYTES;
use crate::watch::{masked, may_be_secret};
use crate::{mention, terminal};

/// The exit status is 0, or 2 for a wrong call or input, or 3 for books that differ, or 1 for any other failure.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() => error.exit(),
        // The parser quotes what it did not expect, which may be a URL with a key, or a private key.
        Err(error) => {
            let text = error.render().to_string();
            let is_quoted_url = |arg: &str| BEFORE_SECRETS.iter().any(|mark| arg.contains(mark)) && text.contains(arg);
            let quotes_url = std::env::args_os().any(|arg| arg.to_str().is_some_and(is_quoted_url));
            let line: Vec<_> = std::env::args_os().map(|arg| arg.to_string_lossy().into_owned()).collect();
            let text = if may_be_secret(&line.join(" ")) { masked(&text) } else { text };
            let _ = write!(std::io::stderr(), "{}", if quotes_url { without_urls(&text) } else { text });
            return ExitCode::from(2);
        }
    };
    terminal::start_logging(cli.log_level, cli.log_format == LogFormat::Json);
    mention::install(cli.command.settings_given());
    let Err(error) = start(cli.command) else { return ExitCode::SUCCESS };
    // A reader such as `head` has had enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let books_differ = matches!(error.downcast_ref(), Some(Unfinished::BooksDiffer { .. }));
    let error = Error::new(error);
    match cli.log_format {
        LogFormat::Json => tracing::error!("{error}"),
        LogFormat::Text => drop(writeln!(std::io::stderr(), "error: {error}")),
    }
    ExitCode::from(match error.kind() {
        _ if books_differ => 3,
        ErrorKind::BadInput => 2,
        _ => 1,
    })
}

fn start(command: Command) -> Result<()> {
    // Every call in flight is a socket, and the usual limit is 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(most.unwrap_or(10_240).min(65_536)), maximum: most });
    let executor = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let outcome = executor.block_on(run(command));
    // A write that is still under way is rolled back, as after a kill.
    executor.shutdown_background();
    outcome
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Demo(args) => demo::demo(args).await,
        #[cfg(feature = "test-node")]
        Command::DemoNode(args) => demo::node(args).await,
        Command::Scan(args) => {
            serve::scan(|| args.clone().settings().map(|(config, location)| Settings::new(config, location))).await
        }
        Command::Run { config } => serve::scan(|| Ok(Settings::from_file(&config)?)).await,
        Command::Export(args) => serve::export(args).await,
        Command::Doctor(args) => doctor::doctor(args).await,
        Command::Events(args) => events::events(args).await,
        Command::Notices(args) => events::notices(args).await,
        Command::Reconcile(args) => reconcile::reconcile(args).await,
        Command::Explain(args) => explain::explain(args).await,
        Command::Status { store, json } => status::status(store, json).await,
        Command::Watch { target, command } => watch::watch(target, command).await,
        Command::Rescan { target, from, to } => operate::rescan(target, from, to).await,
        Command::Rewind { target, to } => operate::rewind(target, to).await,
        Command::Skip { target, block, to } => operate::skip(target, block, to).await,
        Command::Relay { store, command } => operate::relay(store, command).await,
        Command::Chain { store, command: ChainCommand::Retire { name } } => operate::retire(store, name).await,
        Command::Store { store, command } => store::store(store, command).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "chaintap", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}

/// As `println!`, but a closed pipe is an error rather than a panic.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stdout(), $($text)*)
    }};
}
use say;
