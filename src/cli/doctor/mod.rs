//! `chaintap doctor`: tries everything that the settings name, and says what to change.

mod endpoint;

use std::io::ErrorKind;
use std::net::SocketAddr;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::args::DoctorArgs;
use super::say;
use crate::api::Api;
use crate::chain::Finding;
use crate::config::advice::explain;
use crate::engine::{ChainSetup, Starter};
use crate::error::{BadInput, bad_input};
use crate::files;
use crate::job;
use crate::relay::Relay;
use crate::runtime::Runtime;
use crate::status::ChainStatus;
use crate::store::{Location, Store};

/// What was found about one endpoint, store, relay or folder.
struct Section {
    title: String,
    findings: Vec<Finding>,
}

impl Section {
    fn problems(&self) -> usize {
        self.findings.iter().filter(|(_, finding)| finding.is_err()).count()
    }
}

/// All that has been found so far.
#[derive(Default)]
struct Report {
    sections: Vec<Section>,
    /// The problems that are the settings' own, for which `run` ends with status 2.
    refusals: usize,
}

/// It changes nothing, and fails as `run` would if it finds a problem.
pub async fn doctor(args: DoctorArgs) -> Result<()> {
    let out = args.out.clone();
    let (config, location) = args.settings()?;
    let (setup, mut report) = (config.setup()?, Report::default());
    let store = report.store(&location).await?;
    let is_in_use = store.status().await?.chains.iter().any(ChainStatus::is_scanned);
    let starter = Starter::new(&setup, store, Runtime::real(), CancellationToken::new());
    let mut has_all_chains = true;
    for (number, chain) in (1..).zip(&setup.chains) {
        has_all_chains &= report.chain(&starter, number, chain).await;
    }
    for relay in &setup.relays {
        report.relay(&starter, relay, has_all_chains).await;
    }
    if let Some(address) = setup.listen {
        report.api(address, is_in_use).await;
    }
    if let Some(out) = out {
        report.output(&out).await;
    }
    report.print()
}

impl Report {
    fn add(&mut self, title: String, findings: Vec<Finding>) {
        self.sections.push(Section { title, findings });
    }

    /// The outcome of a step that `run` takes too.
    fn start(&mut self, outcome: Result<String>) -> Finding {
        self.refusals += usize::from(outcome.as_ref().is_err_and(|error| error.is::<BadInput>()));
        ("start", outcome.map_err(|error| explain(&error)))
    }

    /// Returns a stand-in for the store, since trying a start must not change the real one.
    async fn store(&mut self, location: &Location) -> Result<Store> {
        let (found, stand_in) = match examine_store(location).await {
            Ok((found, stand_in)) => (Ok(found), stand_in),
            Err(error) => (Err(explain(&error)), Store::open_to_operate(&Location::Memory).await?),
        };
        self.add(format!("store {location}"), vec![("access", found)]);
        Ok(stand_in)
    }

    /// Returns whether the chain starts.
    async fn chain(&mut self, starter: &Starter, number: u64, chain: &ChainSetup) -> bool {
        let endpoints = endpoint::sections(&chain.source).await;
        let has_answer = endpoints.iter().any(|section| matches!(section.findings.first(), Some((_, Ok(_)))));
        self.sections.extend(endpoints);
        if !has_answer {
            return false;
        }
        let rehearsal = async { starter.rehearse(number, &starter.admit(chain).await?).await }.await;
        let (has_started, finding) = (rehearsal.is_ok(), self.start(rehearsal));
        self.add(format!("chain {number}"), vec![finding]);
        has_started
    }

    /// A chain that has not started may be the one that the relay names.
    async fn relay(&mut self, starter: &Starter, relay: &Relay, has_all_chains: bool) {
        let admitted = async {
            if has_all_chains {
                relay.check_chains(&starter.chain_names().await?)?;
            }
            job::admit_relay(starter.context.clone(), relay).await?;
            Ok(format!("its filter is {}", relay.filter))
        };
        let findings = vec![("access", relay.destination.probe().await), self.start(admitted.await)];
        self.add(format!("relay {}", relay.name), findings);
    }

    async fn api(&mut self, address: SocketAddr, is_store_in_use: bool) {
        let is_taken = |error: &anyhow::Error| {
            error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::AddrInUse)
        };
        let bound = match Api::bind(address).await {
            Err(error) if is_store_in_use && is_taken(&error) => Ok("in use, as it is while a scan runs".to_owned()),
            outcome => outcome.map(|_| "it can be served".to_owned()),
        };
        let finding = self.start(bound);
        self.add(format!("API {address}"), vec![finding]);
    }

    async fn output(&mut self, out: &str) {
        let examined = async {
            let objects = files::object_store(out, true, Runtime::real())?;
            let entries = objects.list("").await?.len();
            anyhow::Ok((format!("it can be listed, and has {entries} entries"), objects.probe().await))
        };
        let findings = match examined.await {
            Ok((listing, writing)) => vec![("access", Ok(listing)), ("writing", writing)],
            Err(error) => vec![("access", Err(error))],
        };
        let worded = |(topic, found): (_, Result<_>)| (topic, found.map_err(|error| explain(&error)));
        self.add(format!("output {out}"), findings.into_iter().map(worded).collect());
    }

    fn print(self) -> Result<()> {
        let problems: usize = self.sections.iter().map(Section::problems).sum();
        for Section { title, findings } in self.sections {
            say!("{title}")?;
            for (topic, finding) in findings {
                say!("  {topic:<13} {}", finding.unwrap_or_else(|problem| format!("PROBLEM: {problem}")))?;
            }
        }
        match problems {
            0 => Ok(say!("No problems.")?),
            _ if problems == self.refusals => {
                Err(bad_input!("{problems} of the checks found a mistake in the settings"))
            }
            _ => bail!("{problems} of the checks found a problem"),
        }
    }
}

async fn examine_store(location: &Location) -> Result<(String, Store)> {
    if let Location::File(path) = location
        && !path.exists()
    {
        tempfile::tempfile_in(path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref()))?;
        return Ok((
            "not there yet; the first scan creates it".to_owned(),
            Store::open_to_operate(&Location::Memory).await?,
        ));
    }
    let store = Store::open_to_operate(location).await?;
    let status = store.status().await?;
    Ok((format!("it holds {} chains and {} events", status.chains.len(), status.last_seq), store.scratch_copy().await?))
}
