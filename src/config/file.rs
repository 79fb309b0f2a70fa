//! Reads the config file. No message quotes it, since it may hold secrets.

use std::path::Path;

use anyhow::Result;

use super::{ChainSettings, Config};
use crate::error::bad_input;
use crate::redact::without_values;
use crate::store::Location;
use crate::{secret, textfile};

const MOST_MEGABYTES: u64 = 1;

/// Where a config's text has come from.
struct Origin<'a> {
    /// For messages.
    name: String,
    /// Its relative paths start there.
    folder: &'a Path,
}

impl<'a> Origin<'a> {
    fn file(path: &'a Path) -> Self {
        Self { name: path.display().to_string(), folder: path.parent().unwrap_or(Path::new("")) }
    }

    fn parse(&self, text: &str) -> Result<Config> {
        toml::from_str(text).map_err(|error| {
            let place = textfile::place(text, error.span().map_or(0, |span| span.start));
            bad_input!("{}, {place}: {}", self.name, without_values(error.message()))
        })
    }

    fn filled_in(&self, mut config: Config) -> Result<Config> {
        config.fill_in(self.folder).map_err(|cause| bad_input!("{}: {cause}", self.name))?;
        Ok(config)
    }

    fn config(&self, text: &str) -> Result<Config> {
        match self.parse(text)? {
            config if config.chains.is_empty() => Err(bad_input!("{}: there is no [[chain]]", self.name)),
            config => self.filled_in(config),
        }
    }
}

fn read(path: &Path) -> Result<String> {
    textfile::read(path, "a config file", MOST_MEGABYTES)
}

/// The file's `store`. An operator's shell need not have the variables that its other keys name.
pub(super) fn store_of(path: &Path) -> Result<Option<String>> {
    let origin = Origin::file(path);
    let only_store = Config { store: origin.parse(&read(path)?)?.store, ..Config::default() };
    Ok(origin.filled_in(only_store)?.store)
}

impl Config {
    /// Has at least one chain. Variables are expanded, and paths are taken from the file's folder.
    pub fn from_file(path: &Path) -> Result<Self> {
        Origin::file(path).config(&read(path)?)
    }

    /// The same from a text, whose paths are taken from the current folder.
    pub fn from_toml(text: &str) -> Result<Self> {
        Origin { name: "the settings".to_owned(), folder: Path::new("") }.config(text)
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
    let value = secret::variable(name).map_err(|error| error.to_string())?;
    let value = value.ok_or_else(|| format!("the environment variable {name} is not set"))?;
    Ok(format!("{before}{value}{}", expand(after)?))
}
