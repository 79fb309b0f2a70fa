//! `chaintap reconcile`.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indicatif::{HumanCount, ProgressBar, ProgressFinish};

use super::args::ReconcileArgs;
use super::nodes::{Opened, opened};
use super::say;
use crate::books::{Books, Request, Tally};
use crate::config::advice;
use crate::error::{BadInput, Unfinished, bad_input};
use crate::statement::assets_named;
use crate::status::{Agreement, Comparison};
use crate::terminal;

const LOG_PACE: Duration = Duration::from_secs(5);
/// People get no more lines than these of balances that could not be compared, which mostly have one cause.
const MOST_UNKNOWN_SHOWN: u64 = 10;

/// It fails if a balance differs, or else if one could not be compared.
pub async fn reconcile(args: ReconcileArgs) -> Result<()> {
    let mut opened = opened(args.nodes.clone(), args.chain.as_deref()).await?;
    if args.at.is_some() && opened.books.len() > 1 {
        return Err(
            BadInput::ChainNotNamed { known: opened.books.iter().map(|books| books.chain.clone()).collect() }.into()
        );
    }
    let requests = requests(&args, &opened).await?;
    let (books, mut failures) = (&opened.books, std::mem::take(&mut opened.failures));
    let mut differing = 0;
    for (books, request) in books.iter().zip(requests) {
        match run(books, &request, &args).await {
            Ok(tally) => {
                differing += tally.differing;
                let unknown = |cause| {
                    anyhow!("{} of the balances on {} could not be compared: {cause}", tally.unknown, books.chain)
                };
                failures.extend(tally.error.as_ref().map(unknown));
            }
            Err(error) => failures.push(error),
        }
    }
    let end = if differing > 0 { Some(Unfinished::BooksDiffer { count: differing }.into()) } else { failures.pop() };
    failures.iter().for_each(|failure| tracing::error!("{}", advice::explain(failure)));
    end.map_or(Ok(()), Err)
}

/// One for each chain. An address or an asset that none of them has is refused, since its run would find nothing wrong.
async fn requests(args: &ReconcileArgs, Opened { store, books, .. }: &Opened) -> Result<Vec<Request>> {
    let mut chains = store.chains().await?;
    chains.retain(|stored| books.iter().any(|books| books.chain == stored.name));
    let mut assets = None;
    if let Some(text) = &args.asset {
        let named = assets_named(store, &chains, text).await?;
        if !books.iter().any(|books| named.iter().any(|asset| books.heads.chain.params().assets.lists(asset))) {
            return Err(bad_input!("that token is not listed, so it has no books"));
        }
        assets = Some(named);
    }
    let request = |_| Request {
        at: args.at,
        addresses: (!args.address.is_empty()).then(Vec::new),
        assets: assets.clone(),
        accepts: args.accept,
    };
    let mut requests: Vec<_> = books.iter().map(request).collect();
    let any_format =
        crate::chain::address_format(&chains.into_iter().map(|stored| stored.identity).collect::<Vec<_>>());
    for text in args.address.iter().map(|text| text.trim()) {
        let spelt = any_format(text).map_err(|cause| bad_input!("an address is not valid: {cause}"))?.text;
        let mut is_watched = false;
        for (books, request) in books.iter().zip(&mut requests) {
            let Ok(address) = books.format()(text) else { continue };
            let watchers = store.watchers(&books.chain, books.format(), vec![address.key.clone()]).await?;
            is_watched |= watchers.values().any(|watcher| !watcher.removed);
            request.addresses.get_or_insert_default().push(address);
        }
        if !is_watched {
            return Err(bad_input!("{spelt} is not watched, so it has no books"));
        }
    }
    Ok(requests)
}

async fn run(books: &Books, request: &Request, args: &ReconcileArgs) -> Result<Tally> {
    if books.heads.chain.params().assets.reports_all() && books.heads.chain.seeder().is_none() {
        tracing::warn!("the scan of {} has no assets file, so only its coin is compared", books.chain);
    }
    let mut progress = Progress {
        bar: terminal::progress_bar(&books.chain).map(|bar| bar.with_finish(ProgressFinish::AndClear)),
        logged_at: None,
    };
    let mut unknown = 0;
    let mut report = |lines: &[Comparison], tally: &Tally| {
        let mut text = String::new();
        for line in lines {
            unknown += u64::from(line.outcome == Agreement::Unknown);
            let is_worth_a_line = match line.outcome {
                Agreement::Differs | Agreement::Accepted => true,
                Agreement::Unknown => unknown <= MOST_UNKNOWN_SHOWN,
                Agreement::Agrees | Agreement::Opened => request.addresses.is_some(),
            };
            match args.json {
                true => text += &(serde_json::to_string(line)? + "\n"),
                false if is_worth_a_line => text += &for_people(line),
                false => {}
            }
        }
        // A closed pipe must not pass for books that agree.
        terminal::above_bars(|| std::io::stdout().write_all(text.as_bytes()))
            .map_err(|error| anyhow!("cannot print: {error}"))?;
        progress.show(&books.chain, tally);
        Ok(())
    };
    let tally = books.reconcile(request, &mut report).await?;
    drop(progress);
    if tally.done() == 0 && request.addresses.is_none() && request.assets.is_none() {
        tracing::warn!("no address of {} is watched, so nothing was compared", books.chain);
    }
    match args.json {
        true => tracing::info!("{}: {tally}", books.chain),
        false => drop(say!("{}: {tally}", books.chain)),
    }
    Ok(tally)
}

/// A bar on a terminal, and else a line of the log now and then.
struct Progress {
    bar: Option<ProgressBar>,
    logged_at: Option<Instant>,
}

impl Progress {
    fn show(&mut self, chain: &str, tally: &Tally) {
        let (done, all) = (tally.done(), tally.expected.max(tally.done()));
        let text = format!("{} of {} balances, {} differ", HumanCount(done), HumanCount(all), tally.differing);
        if let Some(bar) = &self.bar {
            bar.set_length(all);
            bar.set_position(done);
            bar.set_message(text);
        } else if done < all && self.logged_at.is_none_or(|at| at.elapsed() >= LOG_PACE) {
            tracing::info!("{chain}: {text}");
            self.logged_at = Some(Instant::now());
        }
    }
}

/// One line, and more for a cause and a cure.
pub fn for_people(line: &Comparison) -> String {
    let Comparison { address, asset, block, outcome, .. } = line;
    let mut text = format!("{outcome:<8} {address}, {asset}, block {block}");
    if let Some(actual) = &line.actual {
        text += &format!(": the chain has {actual}{}", if line.verified { " (proved)" } else { "" });
    }
    if let Some((expected, difference)) =
        line.expected.as_ref().zip(line.difference.as_ref()).filter(|(_, by)| *by != "0")
    {
        text += &format!(", the books {expected}, a difference of {difference}");
    }
    if let Some(first) = line.first_difference {
        text += &format!(", first in block {first}");
    }
    for (heading, part) in [("cause", &line.cause), ("cure", &line.advice)] {
        part.iter().for_each(|part| text += &format!("\n  {heading:<6} {part}"));
    }
    text + "\n"
}
