//! Reads the config file. No message quotes it, since it may hold secrets.

use std::path::Path;

use anyhow::Result;

use super::{ChainSettings, Config};
use crate::error::bad_input;
use crate::redact::without_values;
use crate::store::Location;
use crate::textfile;

const MOST_MEGABYTES: u64 = 1;

fn wrong(path: &Path, cause: impl std::fmt::Display) -> anyhow::Error {
    bad_input!("{}: {cause}", path.display())
}

fn parse(path: &Path) -> Result<Config> {
    let text = textfile::read(path, "a config file", MOST_MEGABYTES)?;
    toml::from_str(&text).map_err(|error| {
        let place = textfile::place(&text, error.span().map_or(0, |span| span.start));
        bad_input!("{}, {place}: {}", path.display(), without_values(error.message()))
    })
}

/// The file's `store`. An operator's shell need not have the variables that its other keys name.
pub(super) fn store_of(path: &Path) -> Result<Option<String>> {
    let only_store = Config { store: parse(path)?.store, ..Config::default() };
    Ok(only_store.filled_in(path)?.store)
}

impl Config {
    /// Has at least one chain. Variables are expanded, and paths are taken from the file's folder.
    pub fn from_file(path: &Path) -> Result<Self> {
        let config = parse(path)?;
        if config.chains.is_empty() {
            return Err(wrong(path, "there is no [[chain]]"));
        }
        config.filled_in(path)
    }

    fn filled_in(mut self, path: &Path) -> Result<Self> {
        self.fill_in(path.parent().unwrap_or(Path::new(""))).map_err(|cause| wrong(path, cause))?;
        Ok(self)
    }

    /// Replaces `${NAME}` from the environment, and makes paths relative to the file.
    fn fill_in(&mut self, folder: &Path) -> Result<(), String> {
        self.expand_variables()?;
        self.resolve_paths(folder)
    }

    fn expand_variables(&mut self) -> Result<(), String> {
        let mut texts: Vec<&mut String> = Vec::new();
        texts.extend(&mut self.store);
        texts.extend(&mut self.listen);
        texts.extend(&mut self.worker);
        for chain in &mut self.chains {
            texts.extend(&mut chain.rpc);
            texts.extend(&mut chain.header);
        }
        for relay in &mut self.relays {
            texts.extend(&mut relay.webhook);
            texts.extend(&mut relay.kafka);
            texts.extend(relay.secret.iter_mut().flatten());
            texts.extend(&mut relay.kafka_option);
        }
        for text in texts {
            *text = expand(text)?;
        }
        Ok(())
    }

    fn resolve_paths(&mut self, folder: &Path) -> Result<(), String> {
        for path in self.chains.iter_mut().flat_map(ChainSettings::paths) {
            if path.as_os_str().is_empty() {
                return Err(
                    "`watch`, `assets`, `abi` or `cookie` is empty; name a file, or leave the key out".to_owned()
                );
            }
            *path = folder.join(&*path);
        }
        if let Some(store) = &mut self.store
            && let Location::File(path) = Location::parse_in(folder, store).map_err(|error| error.to_string())?
        {
            *store = path.to_string_lossy().into_owned();
        }
        Ok(())
    }
}

fn expand(text: &str) -> Result<String, String> {
    let Some((before, rest)) = text.split_once("${") else { return Ok(text.to_owned()) };
    let parts = rest.split_once('}').filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    let (name, after) = parts.ok_or("a variable is written as ${NAME}")?;
    let value = std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))?;
    Ok(format!("{before}{value}{}", expand(after)?))
}
