//! The store and the nodes of a command that holds the one against the other.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;

use super::args::NodeChoice;
use super::operate::existing;
use crate::books::Books;
use crate::config::{ChainSettings, Config, DEFAULT_CONFIG};
use crate::error::{BadInput, bad_input};
use crate::job::Source;
use crate::runtime::Runtime;
use crate::store::{Location, Store};

/// The chains that a command means.
pub struct Opened {
    pub store: Store,
    pub books: Vec<Books>,
    /// Why each of the others could not be opened.
    pub failures: Vec<anyhow::Error>,
    _sources: Vec<Source>,
}

/// Without a node, the chains and the store are those of the config file.
async fn settings(NodeChoice { chain, store }: NodeChoice) -> Result<(Vec<ChainSettings>, Store)> {
    let chain = chain.with_secrets()?;
    if !chain.rpc.is_empty() {
        if chain.has_scan_settings() {
            tracing::warn!(
                "only the flags that reach and check a node count here; the rest is as the scan has recorded it"
            );
        }
        return Ok((vec![chain], existing(&store).await?));
    }
    let path = store.config.unwrap_or_else(|| DEFAULT_CONFIG.into());
    if !path.exists() {
        return Err(bad_input!(
            "no node is given, and there is no {}; pass --rpc URL or --config FILE",
            path.display()
        ));
    }
    if chain != ChainSettings::default() {
        tracing::warn!("every setting of a chain comes from {}, so their flags do nothing", path.display());
    }
    let config = Config::from_file(&path)?;
    let location = store.store.as_deref().map_or_else(|| config.location(), Location::parse)?;
    Ok((config.chains, Store::open_to_operate(&location.existing()?).await?))
}

/// Endpoints that were given together may be of several chains.
async fn connect(settings: ChainSettings, store: &Store) -> Vec<Result<Source>> {
    let connect = async |settings: &ChainSettings| Source::look_in(settings.source()?, store, Runtime::real()).await;
    match connect(&settings).await {
        Err(error) if matches!(error.downcast_ref(), Some(BadInput::EndpointsDiffer { .. })) => {
            let with = |rpc: Vec<String>| ChainSettings { rpc, ..settings.clone() };
            let (mut by_chain, mut outcomes) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
            for url in &settings.rpc {
                match connect(&with(vec![url.clone()])).await {
                    Ok(source) => by_chain.entry(source.name).or_default().push(url.clone()),
                    failure => outcomes.push(failure),
                }
            }
            for urls in by_chain.into_values() {
                outcomes.push(connect(&with(urls)).await);
            }
            outcomes
        }
        outcome => vec![outcome],
    }
}

/// With `only`, the chain of that name. It fails if no chain opens.
pub async fn opened(choice: NodeChoice, only: Option<&str>) -> Result<Opened> {
    let (mut chains, store) = settings(choice).await?;
    let known: Vec<_> = store.chains().await?.into_iter().map(|stored| stored.name).collect();
    match only {
        _ if known.is_empty() => return Err(BadInput::NoChain.into()),
        Some(name) if !known.iter().any(|known| known == name) => {
            return Err(BadInput::UnknownChain { name: name.to_owned(), known }.into());
        }
        _ => chains.retain(|chain| only.zip(chain.name.as_deref()).is_none_or(|(wanted, name)| wanted == name)),
    }

    let (mut sources, mut failures) = (Vec::new(), Vec::new());
    for outcome in join_all(chains.into_iter().map(|chain| connect(chain, &store))).await.into_iter().flatten() {
        match outcome {
            Ok(source) if only.is_some_and(|name| name != source.name) => {}
            Ok(source) => sources.push(source),
            Err(error) => failures.push(error),
        }
    }
    if sources.is_empty() {
        return Err(failures.pop().unwrap_or_else(|| bad_input!("none of the nodes serves that chain")));
    }
    failures.retain(|_| only.is_none());
    let books = sources.iter().map(|source| source.books(&store)).collect();
    Ok(Opened { store, books, failures, _sources: sources })
}
